{{- if .Values.injector.enabled }}
{{- /* The sidecar's image is a variable, where Kustomize's `images` can reach it. */}}
{{- $env := list (dict "name" "SHUNTER_SIDECAR_IMAGE" "value" (include "shunter.image" .)) }}
{{- $this := dict "root" . "component" "injector" "env" $env -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  replicas: {{ .Values.injector.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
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
            - injector
            - --name={{ include "shunter.name" $this }}
            - --namespace={{ .Release.Namespace }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --controller-url={{ include "shunter.controllerUrl" . }}
            {{- with include "shunter.collectorUrl" . }}
            - --collector-url={{ . }}
            {{- end }}
            - {{ printf "--resources=%s" (.Values.sidecar.resources | default dict | toJson) | quote }}
            {{- with include "shunter.ca" . }}
            - {{ printf "--env=SHUNTER_CA=%s" . | toJson }}
            {{- end }}
            {{- range $name, $value := .Values.sidecar.env }}
            - {{ printf "--env=%s=%s" $name $value | quote }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: http, containerPort: 8080}
          # Keep answering until the API server has seen this pod leave the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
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
    - {name: webhook, port: 443, targetPort: webhook}
---
{{ include "shunter.disruptionBudget" $this }}
{{- end }}
