{{- /* What a gateway needs beyond a shared router: its rights, and the policy that makes it the only way in. */ -}}
{{- $subjects := list }}
{{- range $router := .Values.routers }}
{{- if hasKey $router "gateway" }}
{{- $this := dict "root" $ "component" "gateway" "namespace" $router.namespace }}
{{- $subjects = append $subjects (dict "kind" "ServiceAccount" "name" (include "shunter.name" $this) "namespace" $router.namespace) }}
{{- with $router.gateway.modelServers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  podSelector: {{ toJson . }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "shunter.selectorLabels" $this | nindent 14 }}
        # A model that spans several pods.
        - podSelector: {{ toJson . }}
        {{- if $.Values.metrics.direct }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels:
              {{- include "shunter.selectorLabels" (dict "root" $ "component" "controller") | nindent 14 }}
        {{- end }}
        {{- range $router.gateway.extraPeers }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if $subjects }}
{{- $this := dict "root" . "component" "gateway" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "shunter.clusterMetadata" $this | nindent 2 }}
rules:
  {{- include "shunter.reviewRules" . | nindent 2 }}
  - apiGroups: [shunter.dev]
    resources: [costs] # the collector then charges its calls to the teams that made them
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "shunter.clusterMetadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "shunter.name" $this }}}
subjects: {{ toJson $subjects }}
{{- end }}
