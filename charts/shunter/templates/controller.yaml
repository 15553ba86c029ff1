{{- $prometheus := .Values.prometheus -}}
{{- $files := list -}}
{{- with $prometheus.tokenSecret -}}
{{- $files = append $files (dict "secret" (dict "name" . "items" (list (dict "key" "token" "path" "token")))) -}}
{{- end -}}
{{- with $prometheus.caConfigMap -}}
{{- $files = append $files (dict "configMap" (dict "name" . "items" (list (dict "key" "ca.crt" "path" "ca.crt")))) -}}
{{- end -}}
{{- $env := list (dict "name" "SHUNTER_OWN_ADDRESS" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP"))) -}}
{{- $this := dict "root" . "component" "controller" "files" $files "env" $env "tls" (include "shunter.tlsSecret" .) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas | default 2 }}
  strategy:
    {{- if .Values.controller.rollingUpdate }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    type: Recreate # the first release's controller takes no Lease, so it must be gone before another starts
    {{- end }}
  selector:
    matchLabels:
      {{- include "shunter.selectorLabels" $this | nindent 6 }}
  template:
    metadata:
      {{- include "shunter.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "shunter.pod" $this | nindent 6 }}
      {{- include "shunter.spread" $this | nindent 6 }}
      containers:
        - args:
            - controller
            - --port=8080
            - --lease={{ .Release.Namespace }}/{{ include "shunter.name" $this }}
            {{- if $this.tls }}
            - --tls=/var/run/shunter/tls
            - --tls-name={{ include "shunter.name" $this }}.{{ .Release.Namespace }}.svc
            {{- end }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- range .Values.fleetOwners }}
            - --fleet-owner={{ . }}
            {{- end }}
            {{- range .Values.allowedHosts }}
            - {{ printf "--allow-host=%s" . | quote }}
            {{- end }}
            {{- if $prometheus.url }}
            - {{ printf "--prometheus-url=%s" $prometheus.url | quote }}
            {{- if $prometheus.tokenSecret }}
            - --prometheus-token-file=/etc/shunter/token
            {{- end }}
            {{- if $prometheus.caConfigMap }}
            - --prometheus-ca-file=/etc/shunter/ca.crt
            {{- end }}
            {{- if $prometheus.tenant }}
            - {{ printf "--prometheus-tenant=%s" $prometheus.tenant | quote }}
            - --prometheus-tenant-header={{ $prometheus.tenantHeader }}
            {{- end }}
            {{- end }}
            {{- if $prometheus.allowQueries }}
            - --allow-queries
            {{- end }}
            {{- if not .Values.metrics.direct }}
            - --no-direct-metrics
            {{- end }}
            {{- $budget := get (.Values.scaling | default dict) "gpuBudget" }}
            {{- if not (or (kindIs "invalid" $budget) (kindIs "string" $budget)) }}
            - --gpu-budget={{ int64 $budget }}
            {{- end }}
            {{- with get (.Values.scaling | default dict) "gpuHourPrice" }}
            - --gpu-hour-price={{ . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          {{- include "shunter.container" $this | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "shunter.selectorLabels" $this | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
{{ include "shunter.disruptionBudget" $this }}
