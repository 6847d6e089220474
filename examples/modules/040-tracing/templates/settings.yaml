apiVersion: v1
kind: ConfigMap
metadata:
  name: tracing
data:
  sampleRate: {{ .Values.tracing.sampleRate | quote }}
