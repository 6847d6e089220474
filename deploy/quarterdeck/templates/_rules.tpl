{{/* What Quarterdeck needs in each namespace that it looks after. */}}
{{- define "quarterdeck.namespacedRules" -}}
{{- $read := "[get, list, watch]" }}
{{- $write := "[get, list, watch, create, update, patch, delete]" -}}
# Helm's records, the modules' ConfigMap and registries' pull secrets
- {apiGroups: [""], resources: [secrets, configmaps], verbs: {{ $write }}}
# Health, and what a release's pages show
- {apiGroups: [""], resources: [namespaces, pods, pods/log, services, endpoints, events, persistentvolumeclaims], verbs: {{ $read }}}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: {{ $read }}}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: {{ $read }}}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: {{ $read }}}
# Upgrade scripts
- {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
# Changes by people who are limited to namespaces
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get, impersonate]}
{{- if .Values.controllers }}
- {apiGroups: [""], resources: [pods, services, persistentvolumeclaims, events], verbs: {{ $write }}}
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: {{ $write }}}
{{- end }}
{{- if has "installations" .Values.controllers }}
- {apiGroups: [clickhouse.altinity.com], resources: ["*"], verbs: {{ $write }}}
# Only to name, at a takeover, the Keepers that are left unmanaged
- {apiGroups: [clickhouse-keeper.altinity.com], resources: [clickhousekeeperinstallations], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $write }}}
- {apiGroups: [""], resources: [pods/proxy], verbs: [get, create]}
{{- end }}
{{- if has "dogus" .Values.controllers }}
- {apiGroups: [k8s.cloudogu.com], resources: ["*"], verbs: {{ $write }}}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, create, delete]}
{{- end }}
{{- with .Values.rbac.rules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What belongs to no namespace. Empty unless a feature that needs it is on. */}}
{{- define "quarterdeck.clusterRules" -}}
{{- if .Values.controllers }}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, create]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list]}
{{- end }}
{{- if .Values.shellHooks.webhooks }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [get, list, create, update, delete]
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, update]}
{{- end }}
{{- end }}

{{/* A role and its binding. Takes `root`, `name`, `rules`, and `namespace` unless it is for the cluster. */}}
{{- define "quarterdeck.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "quarterdeck.labels" .root | nindent 4 }}
rules: {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "quarterdeck.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "quarterdeck.account" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
