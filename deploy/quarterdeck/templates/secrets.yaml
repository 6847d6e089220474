{{- /*
Made once, and read back at every upgrade. Where the chart is rendered without a cluster, as by Argo CD, each rendering
holds new ones; the API server then refuses the change, because the Secrets are immutable.
*/}}
{{- if not .Values.secretKey.existingSecret }}
{{- $name := include "quarterdeck.keySecret" . }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $seesCluster := lookup "v1" "ServiceAccount" .Release.Namespace "" }}
{{- if and .Release.IsUpgrade $seesCluster (not $found) }}
{{- fail (printf "The Secret %s is gone, and a new key could not read the database. Put the key into a Secret under secret-key, and name it in secretKey.existingSecret." $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
immutable: true
data:
  secret-key: {{ dig "data" "secret-key" (randAlphaNum 64 | b64enc) $found | quote }}
{{- end }}
{{- if not .Values.admin.existingSecret }}
{{- $name := include "quarterdeck.adminSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
immutable: true
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" (randAlphaNum 24 | b64enc) | quote }}
{{- end }}
