apiVersion: v1
kind: ConfigMap
metadata:
  name: tides
data:
  harbour: {{ .Values.tides.harbour | quote }}
  high: "10:05"
