{{- define "shunter.controllerRules" -}}
- apiGroups: [shunter.dev]
  resources: [agentworkflows, modelbackends, modelgrants, profiles]
  verbs: [get, list, watch]
- apiGroups: [shunter.dev]
  resources: [agentworkflows/status, modelbackends/status, modelgrants/status, profiles/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete] # delete: to restore an owner reference
{{- if not .Values.watchNamespace }}
- apiGroups: [""]
  resources: [namespaces] # their labels, which grants select by
  verbs: [list, watch]
{{- end }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale, statefulsets/scale]
  verbs: [update]
{{- range (.Values.scaling | default dict).otherKinds }}
- apiGroups: [{{ quote .apiGroup }}]
  resources: [{{ quote .resource }}]
  verbs: [get]
- apiGroups: [{{ quote .apiGroup }}]
  resources: [{{ printf "%s/scale" .resource | quote }}]
  verbs: [get, update]
{{- end }}
- apiGroups: [""]
  resources: [pods] # which are ready, unschedulable or still terminating
  verbs: [list]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers] # to leave their workloads alone
  verbs: [list]
- apiGroups: [""]
  resources: [services] # with their endpoints, to find the pods behind a backend's URL
  verbs: [get]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
{{- end -}}

{{- define "shunter.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create] # which cannot be limited to one name
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "shunter.name" . }}]
  verbs: [get, update]
{{- end -}}

{{- $this := dict "root" . "component" "controller" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
  {{- with .Values.controller.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{ include "shunter.role" (merge (dict "namespace" .Values.watchNamespace "rules" (include "shunter.controllerRules" .)) $this) }}
{{ include "shunter.role" (merge (dict "suffix" "-reviews" "rules" (include "shunter.reviewRules" .)) $this) }}
{{ include "shunter.role" (merge (dict "suffix" "-lease" "namespace" .Release.Namespace "rules" (include "shunter.leaseRules" $this)) $this) }}
