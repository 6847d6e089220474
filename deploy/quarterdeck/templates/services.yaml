apiVersion: v1
kind: Service
metadata:
  name: {{ include "quarterdeck.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "quarterdeck.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ include "quarterdeck.web" . }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
{{- if has "installations" .Values.controllers }}
---
# ClickHouse servers admit Quarterdeck's user from the addresses behind this name.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "quarterdeck.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  publishNotReadyAddresses: true
  selector: {{- include "quarterdeck.selector" . | nindent 4 }}
{{- end }}
{{- if .Values.shellHooks.webhooks }}
{{- range list "admission" "conversion" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "quarterdeck.name" $ }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" $ | nindent 4 }}
spec:
  selector: {{- include "quarterdeck.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ include "quarterdeck.web" $ }}
  ports:
    - {name: https, port: 443, targetPort: {{ . }}}
{{- end }}
{{- end }}
