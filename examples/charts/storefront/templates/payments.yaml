apiVersion: v1
kind: Secret
metadata:
  name: payments
stringData:
  apiKey: {{ .Values.payments.apiKey | quote }}
