{{/* The prefix of every name, short enough to leave room for a component's. */}}
{{- define "shunter.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-shunter" .Release.Name) (contains "shunter" .Release.Name) -}}
{{- $name | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "shunter.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- /* A values file gives a tag of digits as a float, which would print with an exponent. */ -}}
{{- .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) -}}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* Each is empty unless it is set. */}}
{{- define "shunter.tlsSecret" -}}
{{- get (.Values.tls | default dict) "secret" -}}
{{- end -}}

{{- define "shunter.ca" -}}
{{- get (.Values.tls | default dict) "ca" -}}
{{- end -}}

{{- define "shunter.scheme" -}}
http{{ if include "shunter.tlsSecret" . }}s{{ end }}
{{- end -}}

{{- define "shunter.controllerUrl" -}}
{{ include "shunter.scheme" . }}://{{ include "shunter.fullname" . }}-controller.{{ .Release.Namespace }}.svc:8080
{{- end -}}

{{/* Empty if there is no collector. */}}
{{- define "shunter.collectorUrl" -}}
{{- if get (.Values.collector | default dict) "enabled" -}}
{{ include "shunter.scheme" . }}://{{ include "shunter.fullname" . }}-collector.{{ .Release.Namespace }}.svc:8080
{{- end -}}
{{- end -}}

{{/* The templates below take (dict "root" $ "component" NAME), and may be given "files" to project into /etc/shunter,
"data", the source of a volume for /var/lib/shunter, more "env", and the "tls" Secret to serve with. */}}

{{- define "shunter.name" -}}
{{ include "shunter.fullname" .root }}-{{ .component }}
{{- end -}}

{{- define "shunter.selectorLabels" -}}
app.kubernetes.io/name: shunter
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end -}}

{{- define "shunter.labels" -}}
{{ include "shunter.selectorLabels" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end -}}

{{- define "shunter.clusterMetadata" -}}
name: {{ include "shunter.name" . }}
labels:
  {{- include "shunter.labels" . | nindent 2 }}
{{- end -}}

{{- define "shunter.metadata" -}}
{{ include "shunter.clusterMetadata" . }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
{{- end -}}

{{/* A role and its binding. With "namespace" they hold there alone; "rules" is YAML. */}}
{{- define "shunter.role" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $name := printf "%s%s" (include "shunter.name" .) (.suffix | default "") -}}
{{- $metadata := include (empty .namespace | ternary "shunter.clusterMetadata" "shunter.metadata") . | fromYaml -}}
{{- $_ := set $metadata "name" $name -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  {{- include "shunter.subjects" . | nindent 2 }}
{{- end -}}

{{/* Reviewing a token is a right that cannot be given in one namespace. */}}
{{- define "shunter.reviewRules" -}}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
{{- end -}}

{{- define "shunter.spread" -}}
{{- $values := .values | default (get .root.Values .component) -}}
{{- $usual := list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway") -}}
{{- $own := dict "labelSelector" (dict "matchLabels" (include "shunter.selectorLabels" . | fromYaml)) -}}
topologySpreadConstraints:
  {{- range $values.topologySpreadConstraints | default $usual }}
  - {{ (hasKey . "labelSelector" | ternary . (merge (dict) . $own)) | toJson }}
  {{- end }}
{{- end -}}

{{/* A pod's metadata. A shared router gives its "values". */}}
{{- define "shunter.podMetadata" -}}
{{- $values := .values | default (get .root.Values .component) -}}
labels:
  {{- merge (include "shunter.labels" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end -}}

{{/* A Service's metadata and the first of its spec, for one whose type can be chosen. */}}
{{- define "shunter.serviceHead" -}}
{{- $service := (.values | default (get .root.Values .component)).service | default dict -}}
metadata:
  {{- include "shunter.metadata" . | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
{{- end -}}

{{- define "shunter.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "shunter.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "shunter.selectorLabels" . | nindent 6 }}
{{- end -}}

{{- define "shunter.subjects" -}}
- kind: ServiceAccount
  name: {{ include "shunter.name" . }}
  namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{/* No runAsUser: the image's is numeric and not root, and OpenShift assigns its own. */}}
{{- define "shunter.pod" -}}
{{- $values := get .root.Values .component -}}
serviceAccountName: {{ include "shunter.name" . }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- if and .data $values.fsGroup }}
  fsGroup: {{ int64 $values.fsGroup }}
  {{- end }}
volumes:
  {{- with .data }}
  - {{ merge (dict "name" "data") . | toJson }}
  {{- end }}
  - name: tmp
    emptyDir: {medium: Memory, sizeLimit: 64Mi}
  {{- with .tls }}
  - {name: tls, secret: {secretName: {{ quote . }}}}
  {{- end }}
  {{- with .files }}
  - name: files
    projected:
      sources: {{ toJson . }}
  {{- end }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The container must name its probe port `http`. */}}
{{- define "shunter.container" -}}
name: {{ .component }}
image: {{ include "shunter.image" .root | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
env:
  - {name: SHUNTER_LOG_LEVEL, value: {{ .root.Values.logLevel }}}
  {{- with and .tls (include "shunter.ca" .root) }}
  - {name: SHUNTER_CA, value: {{ toJson . }}}
  {{- end }}
  {{- range .env }}
  - {{ toJson . }}
  {{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if .data }}
  - {name: data, mountPath: /var/lib/shunter}
  {{- end }}
  {{- if .tls }}
  - {name: tls, mountPath: /var/run/shunter/tls, readOnly: true}
  {{- end }}
  {{- if .files }}
  - {name: files, mountPath: /etc/shunter, readOnly: true}
  {{- end }}
startupProbe:
  httpGet: {path: /healthz, port: http{{ if .tls }}, scheme: HTTPS{{ end }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: http{{ if .tls }}, scheme: HTTPS{{ end }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
readinessProbe:
  httpGet: {path: /readyz, port: http{{ if .tls }}, scheme: HTTPS{{ end }}}
  periodSeconds: 3
  timeoutSeconds: 3
{{- with (get .root.Values .component).resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
