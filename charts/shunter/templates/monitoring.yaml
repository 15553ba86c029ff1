{{- $monitoring := .Values.monitoring | default dict -}}
{{- $labels := $monitoring.labels | default dict -}}
{{- define "shunter.monitoringMetadata" -}}
name: {{ include "shunter.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- merge (dict) .labels (include "shunter.labels" . | fromYaml) | toYaml | nindent 2 }}
{{- end -}}

{{/* A PodMonitor reads its authority from a Secret, so the TLS Secret must then have `ca.crt`. */}}
{{- define "shunter.scrapeOverTls" -}}
{{- with include "shunter.tlsSecret" .root -}}
{{- $config := dict "serverName" (printf "%s.%s.svc" (include "shunter.name" $) $.root.Release.Namespace) -}}
{{- if include "shunter.ca" $.root -}}
{{- $_ := set $config "ca" (dict "secret" (dict "name" . "key" "ca.crt")) -}}
{{- end -}}
, scheme: https, tlsConfig: {{ toJson $config }}
{{- end -}}
{{- end -}}

{{- if $monitoring.podMonitors }}
{{- $controller := dict "root" . "component" "controller" "labels" $labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "shunter.monitoringMetadata" $controller | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "shunter.selectorLabels" $controller | nindent 6 }}
  podMetricsEndpoints:
    # So that `namespace` stays the backend's, and does not become the controller's.
    - {port: http, honorLabels: true{{ include "shunter.scrapeOverTls" $controller }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "shunter.monitoringMetadata" (dict "root" . "component" "sidecars" "labels" $labels) | nindent 2 }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {shunter.dev/inject: "true"}
  podMetricsEndpoints:
    - {port: shunter-metrics}
{{- $components := dict }}
{{- range .Values.routers }}
{{- $_ := set $components (hasKey . "gateway" | ternary "gateway" "router") true }}
{{- end }}
{{- range $component, $_ := $components }}
{{- $router := dict "root" $ "component" $component "labels" $labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "shunter.monitoringMetadata" $router | nindent 2 }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      {{- include "shunter.selectorLabels" $router | nindent 6 }}
  podMetricsEndpoints:
    - {port: shunter-metrics}
{{- end }}
{{- if include "shunter.collectorUrl" . }}
{{- $collector := dict "root" . "component" "collector" "labels" $labels }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "shunter.monitoringMetadata" $collector | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "shunter.selectorLabels" $collector | nindent 6 }}
  podMetricsEndpoints:
    - {port: http{{ include "shunter.scrapeOverTls" $collector }}}
{{- end }}
{{- end }}

{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "shunter.monitoringMetadata" (dict "root" . "component" "alerts" "labels" $labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard }}
{{- $found := merge (dict) $labels (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "shunter.monitoringMetadata" (dict "root" . "component" "dashboard" "labels" $found) | nindent 2 }}
data:
  shunter.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
