# What two teams apply. Neither copies a backend or a Profile.
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: tickets, namespace: support}
spec:
  backends: [models/large, models/small]
  objective: {optimize: Cost, minQuality: 0.85, whenUnverified: Refuse}
  steps:
    - name: topic
      llm: {skill: classify, prompt: "shipping, billing or other? {{ inputs.message }}"}
    - name: reply
      llm: {skill: write, prompt: "Answer this {{ steps.topic.output }} question: {{ inputs.message }}"}
  outputs:
    - {name: reply, value: steps.reply.output}
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels: {example.com/tier: product}
---
apiVersion: shunter.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: intent, namespace: search}
spec:
  backends: [models/small]
  steps:
    - name: intent
      llm: {skill: classify, prompt: "buy, compare or learn? {{ inputs.query }}"}
  outputs:
    - {name: intent, value: steps.intent.output}
