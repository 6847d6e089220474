{{/* Short enough for the longest ending, "-maintenance". */}}
{{- define "quarterdeck.name" -}}
{{ ternary .Release.Name (printf "%s-quarterdeck" .Release.Name) (contains "quarterdeck" .Release.Name) | trunc 51 | trimSuffix "-" }}
{{- end }}

{{- define "quarterdeck.account" -}}
{{ .Values.serviceAccount.name | default (ternary (include "quarterdeck.name" .) "default" .Values.serviceAccount.create) }}
{{- end }}

{{- define "quarterdeck.keySecret" -}}
{{ .Values.secretKey.existingSecret | default (printf "%s-key" (include "quarterdeck.name" .)) }}
{{- end }}

{{- define "quarterdeck.adminSecret" -}}
{{ .Values.admin.existingSecret | default (printf "%s-admin" (include "quarterdeck.name" .)) }}
{{- end }}

{{- define "quarterdeck.prefix" -}}
{{ (urlParse .Values.publicUrl).path | trimSuffix "/" }}
{{- end }}

{{/* The component whose pods answer requests. */}}
{{- define "quarterdeck.web" -}}
{{ ternary "all" "web" (empty .Values.database.existingSecret) }}
{{- end }}

{{- define "quarterdeck.selector" -}}
app.kubernetes.io/name: quarterdeck
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quarterdeck.labels" -}}
{{ include "quarterdeck.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
