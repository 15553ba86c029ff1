{{- /* A job is a client of its own sidecar. It may list its namespace's three kinds, and write one ConfigMap. */ -}}
{{- $values := .Values.optimize | default dict -}}
{{- /* A CronJob's name may have only 52 characters. */ -}}
{{- $name := printf "%s-optimize" (include "shunter.fullname" . | trunc 43 | trimSuffix "-") -}}
{{- $proposal := printf "%s-proposal" (include "shunter.fullname" .) -}}
{{- /* A backend that is named may be behind its owner's gateway, with no workflow to bring the sidecar a token. */ -}}
{{- $owners := list -}}
{{- range append ($values.backends | default list) ($values.judge | default "") -}}
{{- if contains "/" . }}{{ $owners = append $owners (dir .) }}{{ end -}}
{{- end -}}
{{- range $namespace := $values.namespaces }}
{{- if not (and (include "shunter.collectorUrl" $) $.Values.injector.enabled) }}
{{- fail "optimize.namespaces needs collector.enabled and injector.enabled" }}
{{- end }}
{{- if has $namespace (list "kube-system" $.Release.Namespace) }}
{{- fail (printf "optimize.namespaces cannot hold %s, where no sidecar is injected" $namespace) }}
{{- end }}
{{- if and $.Values.watchNamespace (ne $namespace $.Values.watchNamespace) }}
{{- fail (printf "optimize.namespaces: %s is not the watchNamespace, so its job would get no sidecar" $namespace) }}
{{- end }}
{{- if not (float64 $values.maxCost) }}
{{- fail "optimize.namespaces needs optimize.maxCost, the most that one job may spend on measuring" }}
{{- end }}
{{- /* Projected by hand, so that the sidecar does not get these rights too. */}}
{{- $credentials := list
  (dict "serviceAccountToken" (dict "path" "token" "expirationSeconds" 3600))
  (dict "configMap" (dict "name" "kube-root-ca.crt")) }}
{{- $work := dict "emptyDir" (dict "sizeLimit" "1Gi") }}
{{- $this := dict "root" $ "component" "optimize" "namespace" $namespace "files" $credentials "data" $work }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
automountServiceAccountToken: false
---
# It is made here because a right to create cannot be limited to one name. Each job fills it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $proposal }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "shunter.labels" $this | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
rules:
  - apiGroups: [shunter.dev]
    resources: [agentworkflows, modelbackends, profiles]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $proposal }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "shunter.name" $this }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "shunter.name" $this }}, namespace: {{ $namespace | quote }}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "shunter.labels" $this | nindent 4 }}
spec:
  schedule: {{ $values.schedule | quote }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A second try would spend maxCost again.
      backoffLimit: 0
      activeDeadlineSeconds: {{ int64 $values.maxSeconds }}
      template:
        metadata:
          labels:
            {{- include "shunter.labels" $this | nindent 12 }}
            shunter.dev/inject: "true"
          {{- with $owners }}
          annotations:
            shunter.dev/gateways: {{ uniq . | join "," | quote }}
          {{- end }}
        spec:
          restartPolicy: Never
          {{- include "shunter.pod" $this | nindent 10 }}
          containers:
            - name: optimize
              image: {{ include "shunter.image" $ | quote }}
              imagePullPolicy: {{ $.Values.image.pullPolicy }}
              workingDir: /var/lib/shunter
              args:
                - optimize
                - --cluster
                - --namespace={{ $namespace }}
                - --config-map={{ $proposal }}
                - --out=proposal
                - --max-cost={{ $values.maxCost }}
                - --max-disagreement={{ $values.maxDisagreement }}
                - --confidence={{ $values.confidence }}
                - --percent={{ $values.percent }}
                - --samples={{ int64 $values.samples }}
                - --since={{ $values.since }}
                {{- with $values.judge }}
                - {{ printf "--judge=%s" . | quote }}
                {{- end }}
                {{- range $values.backends }}
                - {{ printf "--backend=%s" . | quote }}
                {{- end }}
              env:
                - {name: SHUNTER_LOG_LEVEL, value: {{ $.Values.logLevel }}}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: data, mountPath: /var/lib/shunter}
                - {name: files, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
              {{- with $values.resources }}
              resources:
                {{- toYaml . | nindent 16 }}
              {{- end }}
{{- end }}
