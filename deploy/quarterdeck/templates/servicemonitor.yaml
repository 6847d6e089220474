{{- /* `helm upgrade --reuse-values` from an earlier chart has no such key. */}}
{{- if (.Values.serviceMonitor).enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- if not (or $monitor.tokenSecret .Values.publicMetrics) }}
{{- fail "serviceMonitor needs serviceMonitor.tokenSecret, or publicMetrics: without either, every scrape is refused." }}
{{- end }}
{{- $name := include "quarterdeck.name" . }}
{{- $paths := dict "metrics" "/metrics" "hooks" "/metrics/hooks" }}
{{- if has "installations" .Values.controllers }}
{{- $_ := set $paths "clickhouse" "/metrics/clickhouse" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "quarterdeck.labels" . | fromYaml) $monitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "quarterdeck.selector" . | nindent 6 }}
  endpoints:
    {{- range $endpoint, $path := $paths }}
    {{- $isClickhouse := eq $endpoint "clickhouse" }}
    - port: http
      path: {{ $path }}
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      honorLabels: {{ or (not $isClickhouse) $monitor.clickhouse.honorLabels }}
      {{- with $monitor.tokenSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      relabelings:
        # Every web pod serves the same series. With one address and the same labels, they are one target.
        - {action: replace, targetLabel: __address__, replacement: "{{ $name }}.{{ $.Release.Namespace }}.svc:{{ $.Values.service.port }}"}
        - {action: labeldrop, regex: pod|container|node}
        - {action: replace, targetLabel: endpoint, replacement: {{ $endpoint }}}
        {{- if $isClickhouse }}
        {{- range $label, $value := $monitor.clickhouse.targetLabels }}
        - {action: replace, targetLabel: {{ quote $label }}, replacement: {{ $value | replace "$" "$$" | quote }}}
        {{- end }}
        {{- end }}
      {{- if and $isClickhouse $monitor.clickhouse.metricRelabelings }}
      metricRelabelings: {{- toYaml $monitor.clickhouse.metricRelabelings | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
