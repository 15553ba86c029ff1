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
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale, statefulsets/scale]
  verbs: [update]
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

{{- $this := dict "root" . "component" "controller" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shunter.metadata" $this | nindent 2 }}
{{ include "shunter.role" (merge (dict "namespace" .Values.watchNamespace "rules" (include "shunter.controllerRules" .)) $this) }}
{{ include "shunter.role" (merge (dict "suffix" "-reviews" "rules" (include "shunter.reviewRules" .)) $this) }}
