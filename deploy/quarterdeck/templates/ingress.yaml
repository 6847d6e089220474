{{- if .Values.ingress.enabled }}
{{- $host := (required "ingress.enabled needs publicUrl, for the host and the path." .Values.publicUrl | urlParse).hostname | lower }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "quarterdeck.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.ingress.annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - hosts: [{{ quote $host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ include "quarterdeck.prefix" . | default "/" | quote }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "quarterdeck.name" . }}
                port: {name: http}
{{- end }}
