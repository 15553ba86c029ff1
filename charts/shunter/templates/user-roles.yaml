{{- /* Kubernetes gives `edit` all that `view` has, and `admin` all that `edit` has. */ -}}
{{- define "shunter.userRules.view" -}}
- apiGroups: [shunter.dev]
  resources: [agentworkflows, modelbackends, modelgrants, profiles]
  verbs: [get, list, watch]
- apiGroups: [shunter.dev]
  resources: [runs, costs] # in the collector, with access reviews
  verbs: [get, list]
{{- end -}}

{{- define "shunter.userRules.edit" -}}
- apiGroups: [shunter.dev]
  resources: [agentworkflows, modelbackends, profiles]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [shunter.dev]
  resources: [runs]
  verbs: [update, delete]
- apiGroups: [shunter.dev]
  resources: [runs/content] # prompts and answers, which are kept from viewers as Secrets are
  verbs: [get]
{{- end -}}

{{- define "shunter.userRules.admin" -}}
- apiGroups: [shunter.dev]
  resources: [modelgrants] # one lets other namespaces in, as a RoleBinding does
  verbs: [create, update, patch, delete, deletecollection]
{{- end -}}

{{- if get (.Values.userRoles | default (dict "enabled" true)) "enabled" }}
{{- range $role := list "view" "edit" "admin" }}
{{- $this := dict "root" $ "component" $role }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "shunter.name" $this }}
  labels:
    {{- include "shunter.labels" $this | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  {{- include (printf "shunter.userRules.%s" $role) $ | nindent 2 }}
{{- end }}
{{- end }}
