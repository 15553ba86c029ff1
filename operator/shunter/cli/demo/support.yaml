apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: support}
spec:
  backends: [large, small]
  objective: {maxCost: 0.00105}
  steps:
    - name: topic
      impact: 0.9
      outputSchema:
        type: object
        properties: {topic: {type: string, enum: [shipping, billing, other]}}
        required: [topic]
        additionalProperties: false
      llm:
        skill: classify
        temperature: 0
        prompt: |-
          Is this message about shipping, billing or other? Answer in JSON.
          Message: {{ inputs.message }}
    - name: order
      when: steps.topic.output.topic == "shipping"
      probability: 0.4
      http: {url: "http://orders/orders/{{ inputs.order_id }}"}
    - name: reply
      llm:
        skill: write
        temperature: 0
        maxTokens: 400
        prompt: |-
          Answer the customer in one short sentence.
          Customer: {{ inputs.message }}
          {% if steps.order.output %}Their order: {{ steps.order.output }}{% endif %}
    - name: summary
      impact: 0.5
      llm:
        skill: summarise
        temperature: 0
        maxTokens: 400
        prompt: "Summarise in five words: {{ inputs.message }}"
  outputs:
    - {name: topic, value: steps.topic.output.topic}
    - {name: reply, value: steps.reply.output}
    - {name: summary, value: steps.summary.output}
---
# The prices and Profiles are invented for the demo.
apiVersion: shunter.dev/v1alpha1
kind: ModelBackend
metadata: {name: large}
spec:
  url: http://large/v1
  model: large
  cost: {inputPerMillionTokens: 0.60, outputPerMillionTokens: 2.40}
---
apiVersion: shunter.dev/v1alpha1
kind: ModelBackend
metadata: {name: small}
spec:
  url: http://small/v1
  model: small
  cost: {inputPerMillionTokens: 0.05, outputPerMillionTokens: 0.20}
---
apiVersion: shunter.dev/v1alpha1
kind: Profile
metadata: {name: large}
spec:
  backend: large
  speed: {firstTokenSeconds: 0.3, tokensPerSecond: 250}
  skills:
    - {skill: classify, accuracy: 0.96, samples: 400, inputTokens: 300, outputTokens: 5}
    - {skill: write, accuracy: 0.95, samples: 400, inputTokens: 600, outputTokens: 250}
    - {skill: summarise, accuracy: 0.94, samples: 400, inputTokens: 300, outputTokens: 20}
---
apiVersion: shunter.dev/v1alpha1
kind: Profile
metadata: {name: small}
spec:
  backend: small
  speed: {firstTokenSeconds: 0.05, tokensPerSecond: 1000}
  skills:
    - {skill: classify, accuracy: 0.93, samples: 400, inputTokens: 300, outputTokens: 5}
    - {skill: write, accuracy: 0.81, samples: 400, inputTokens: 600, outputTokens: 250}
    - {skill: summarise, accuracy: 0.90, samples: 400, inputTokens: 300, outputTokens: 20}
