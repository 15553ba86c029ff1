# Applies workflows, backends and their application once the CRDs and the webhook are there.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: workflows, namespace: flux-system}
spec:
  dependsOn: [{name: shunter}]
  sourceRef: {kind: GitRepository, name: shunter}
  path: ./examples/support
  targetNamespace: default
  interval: 10m
  prune: true
  wait: true
