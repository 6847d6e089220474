{{- $limits := .Values.rbac.namespaces }}
{{- if and $limits .Values.modules.namespace (not (has .Values.modules.namespace $limits)) }}
{{- fail "modules.namespace must be one of rbac.namespaces." }}
{{- end }}
{{- if and .Values.rbac.create (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) }}
{{- fail "Set serviceAccount.name, or every pod on the default account would get Quarterdeck's rights." }}
{{- end }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "quarterdeck.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- end }}
{{- if .Values.rbac.create }}
{{- /* With the namespace in it, since another Quarterdeck may have the same name elsewhere. */}}
{{- $name := printf "%s.%s" (include "quarterdeck.name" .) .Release.Namespace }}
{{- $namespaced := include "quarterdeck.namespacedRules" . }}
{{- range $limits }}
{{- include "quarterdeck.grant" (dict "root" $ "name" $name "namespace" . "rules" $namespaced) }}
{{- end }}
{{- with print (ternary $namespaced "" (empty $limits)) (include "quarterdeck.clusterRules" .) }}
{{- include "quarterdeck.grant" (dict "root" $ "name" $name "rules" .) }}
{{- end }}
{{- end }}
