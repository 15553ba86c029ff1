# What the platform team applies. The URLs and all figures are invented for this example.
apiVersion: shunter.dev/v1alpha1
kind: ModelBackend
metadata: {name: large, namespace: models}
spec:
  url: http://large.models:8000/v1
  model: Qwen/Qwen2.5-72B-Instruct
  cost: {inputPerMillionTokens: 0.6, outputPerMillionTokens: 2.4}
---
apiVersion: shunter.dev/v1alpha1
kind: ModelBackend
metadata: {name: small, namespace: models}
spec:
  url: http://small.models:8000/v1
  model: Qwen/Qwen2.5-7B-Instruct
  cost: {inputPerMillionTokens: 0.05, outputPerMillionTokens: 0.2}
---
apiVersion: shunter.dev/v1alpha1
kind: Profile
metadata: {name: large, namespace: models}
spec:
  backend: large
  speed: {firstTokenSeconds: 0.4, tokensPerSecond: 40}
  skills:
    - {skill: classify, accuracy: 0.96, samples: 400, inputTokens: 300, outputTokens: 5}
    - {skill: write, accuracy: 0.93, samples: 400, inputTokens: 600, outputTokens: 250}
---
apiVersion: shunter.dev/v1alpha1
kind: Profile
metadata: {name: small, namespace: models}
spec:
  backend: small
  speed: {firstTokenSeconds: 0.1, tokensPerSecond: 90}
  skills:
    - {skill: classify, accuracy: 0.95, samples: 400, inputTokens: 300, outputTokens: 5}
    - {skill: write, accuracy: 0.78, samples: 400, inputTokens: 600, outputTokens: 250}
---
# Every product team may use the small model.
apiVersion: shunter.dev/v1alpha1
kind: ModelGrant
metadata: {name: product-teams, namespace: models}
spec:
  backends: [small]
  to: {namespaceSelector: {matchLabels: {example.com/tier: product}}}
  limits: {maxPriority: 20}
---
# One team may use both. A grant that names a namespace comes before one that selects it.
apiVersion: shunter.dev/v1alpha1
kind: ModelGrant
metadata: {name: support-team, namespace: models}
spec:
  backends: [large, small]
  to: {namespaces: [support]}
  limits: {maxPriority: 50}
