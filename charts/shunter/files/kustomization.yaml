# The CRDs, for deploy/plain. It cannot be in crds/, which `kubectl apply -f` reads whole.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/agentworkflows.shunter.dev.yaml
  - crds/modelbackends.shunter.dev.yaml
  - crds/modelgrants.shunter.dev.yaml
  - crds/profiles.shunter.dev.yaml
# Pruning a CRD would delete every object of its kind.
commonAnnotations:
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
  kustomize.toolkit.fluxcd.io/prune: disabled
