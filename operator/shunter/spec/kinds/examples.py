"""The example that opens each kind's reference page. Together they are one working set of manifests."""

EXAMPLES = {
    "AgentWorkflow": """\
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: support
spec:
  backends: [small]
  objective: {deadline: 20s, maxCost: 0.002}
  steps:
    - name: topic
      llm: {skill: classify, prompt: "shipping, billing or other? {{ inputs.message }}"}
    - name: order
      when: steps.topic.output == "shipping"
      http:
        url: http://orders/lookup
        method: POST
        body: {id: "{{ inputs.order_id }}"}
        readOnly: true
    - name: reply
      llm: {skill: write, prompt: "Answer {{ inputs.message }} using {{ steps.order.output }}"}
  outputs:
    - {name: topic, value: steps.topic.output}
    - {name: reply, value: steps.reply.output}
""",
    "ModelBackend": """\
apiVersion: shunter.dev/v1alpha1
kind: ModelBackend
metadata:
  name: small
spec:
  url: http://qwen-7b:8000/v1
  model: Qwen/Qwen2.5-7B-Instruct
  contextTokens: 32768
  cost: {inputPerMillionTokens: 0.05, outputPerMillionTokens: 0.20}
""",
    "Profile": """\
apiVersion: shunter.dev/v1alpha1
kind: Profile
metadata:
  name: small
spec:  # figures invented for this example
  backend: small
  speed: {firstTokenSeconds: 0.1, tokensPerSecond: 90}
  skills:
    - {skill: classify, accuracy: 0.93, samples: 400, inputTokens: 300, outputTokens: 5}
    - {skill: write, accuracy: 0.81, samples: 400, inputTokens: 600, outputTokens: 250}
    - {skill: write, language: ja, accuracy: 0.52, samples: 200, inputTokens: 800, outputTokens: 400}
""",
    "ModelGrant": """\
apiVersion: shunter.dev/v1alpha1
kind: ModelGrant
metadata:
  name: product-teams
spec:
  backends: [small]
  to: {namespaces: [team-a, team-b]}
  limits: {maxPriority: 50, tokensPerMinute: 200000, spend: {limit: 500, per: Month}}
""",
}
