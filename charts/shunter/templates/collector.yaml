{{- define "shunter.collectorRules" -}}
{{ include "shunter.reviewRules" . }}
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end -}}

{{- if include "shunter.collectorUrl" . }}
{{- $values := .Values.collector }}
{{- $secret := $values.postgresql.urlSecret }}
{{- $this := dict "root" . "component" "collector" "tls" (include "shunter.tlsSecret" .) }}
{{- $claim := and (not $secret) $values.persistence.enabled }}
{{- $proxy := $values.proxy | default dict }}
{{- if $proxy.secretName }}
{{- if not $values.accessReviews }}
{{- fail "collector.proxy needs collector.accessReviews" }}
{{- end }}
{{- $source := dict "name" $proxy.secretName "items" (list (dict "key" "secret" "path" "proxy-secret")) }}
{{- $_ := set $this "files" (append ($this.files | default list) (dict "secret" $source)) }}
{{- end }}
{{- if $secret }}
{{- $ref := dict "secretKeyRef" (dict "name" $secret "key" $values.postgresql.urlKey) }}
{{- $_ := set $this "env" (list (dict "name" "SHUNTER_DATABASE" "valueFrom" $ref)) }}
{{- else }}
{{- if gt (int $values.replicas) 1 }}
{{- fail "collector.replicas above 1 needs collector.postgresql.urlSecret: SQLite has one writer" }}
{{- end }}
{{- $name := $values.persistence.existingClaim | default (include "shunter.name" $this) }}
{{- $_ := set $this "data" (ternary (dict "persistentVolumeClaim" (dict "claimName" $name)) (dict "emptyDir" dict) $claim) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  {{- if $secret }}
  # Written out: Helm cannot remove the API server's default, which would bar a return to SQLite.
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- else }}
  # While no collector answers, routers keep trajectories in their spools.
  strategy: {type: Recreate}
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
            - collector
            - --port=8080
            {{- if $this.tls }}
            - --tls=/var/run/shunter/tls
            {{- end }}
            {{- if not $secret }}
            - --database=/var/lib/shunter/runs.sqlite
            {{- end }}
            - --retention-days={{ $values.retentionDays }}
            - --max-megabytes={{ int64 $values.maxMegabytes }}
            {{- with $values.costRetentionDays }}
            - --cost-retention-days={{ . }}
            {{- end }}
            {{- with $values.currency }}
            - {{ printf "--currency=%s" . | quote }}
            {{- end }}
            {{- if $values.accessReviews }}
            - --access-reviews
            {{- end }}
            {{- if $proxy.secretName }}
            - --proxy-secret=/etc/shunter/proxy-secret
            {{- range $flag, $value := dict "user-header" $proxy.userHeader "groups-header" $proxy.groupsHeader "prefix" $proxy.prefix }}
            {{- with $value }}
            - {{ printf "--proxy-%s=%s" $flag . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          {{- include "shunter.container" $this | nindent 10 }}
---
apiVersion: v1
kind: Service
{{ include "shunter.serviceHead" $this }}
  selector:
    {{- include "shunter.selectorLabels" $this | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if gt (int $values.replicas) 1 }}
---
{{ include "shunter.disruptionBudget" $this }}
{{- end }}
{{- if and $claim (not $values.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $values.persistence.size }}}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
{{ include "shunter.role" (merge (dict "suffix" "-reviews" "rules" (include "shunter.collectorRules" .)) $this) }}
{{- end }}
