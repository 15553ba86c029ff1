# Installs Shunter from a GitRepository named shunter. Set the image to yours.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: shunter, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: shunter}
  path: ./deploy/plain
  images:
    - {name: shunter, newName: registry.example/shunter}
  interval: 10m
  prune: true
  wait: true
