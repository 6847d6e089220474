apiVersion: v1
kind: Secret
metadata:
  name: session-signing
stringData:
  key: {{ .Values.credentials.signingKey | quote }}
