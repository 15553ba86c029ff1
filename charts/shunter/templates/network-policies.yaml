{{- /* Ingress only: where the API server, models and tools are is yours to say. */ -}}
{{- if .Values.networkPolicies.enabled }}
{{- $namespaces := dict }}
{{- with .Values.watchNamespace }}
{{- $namespaces = dict "matchLabels" (dict "kubernetes.io/metadata.name" .) }}
{{- end }}
{{- $shared := include "shunter.selectorLabels" (dict "root" . "component" "router") | fromYaml }}
{{- $gateways := include "shunter.selectorLabels" (dict "root" . "component" "gateway") | fromYaml }}
{{- $peers := .Values.networkPolicies.extraPeers }}
{{- $routers := list }}
{{- range $labels := list (dict "shunter.dev/inject" "true") $shared $gateways }}
{{- $routers = append $routers (dict "namespaceSelector" $namespaces "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
{{- $fromRouters := list (dict "from" (concat $routers $peers) "ports" (list (dict "port" 8080))) }}
{{- $standbys := dict "podSelector" (dict "matchLabels" (include "shunter.selectorLabels" (dict "root" . "component" "controller") | fromYaml)) }}
{{- $rules := dict "controller" (append $fromRouters (dict "from" (list $standbys) "ports" (list (dict "port" 8080)))) }}
{{- if include "shunter.collectorUrl" . }}
{{- $_ := set $rules "collector" $fromRouters }}
{{- end }}
{{- if .Values.injector.enabled }}
{{- /* No selector can name the API server, so the webhook's port is open to all. */}}
{{- $_ := set $rules "injector" (list (dict "ports" (list (dict "port" 9443)))) }}
{{- end }}
{{- range $component, $ingress := $rules }}
{{- $this := dict "root" $ "component" $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "shunter.selectorLabels" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- toYaml $ingress | nindent 4 }}
{{- end }}
{{- end }}
