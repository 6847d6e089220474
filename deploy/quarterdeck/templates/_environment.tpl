{{- define "quarterdeck.environment" -}}
{{- $name := include "quarterdeck.name" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- /* Prometheus asks by the pod's address, which is in brackets if it is IPv6. */}}
{{- $hosts := list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) "$(POD_IP)" "[$(POD_IP)]" }}
{{- $plain := dict
  "HOME" "/tmp"
  "QUARTERDECK_DATA_DIR" "/data/quarterdeck"
  "QUARTERDECK_ALLOWED_HOSTS" (join "," $hosts)
  "QUARTERDECK_PUBLIC_URL" .Values.publicUrl
  "QUARTERDECK_BEHIND_TLS_PROXY" (not (hasPrefix "http://" .Values.publicUrl))
  "QUARTERDECK_HSTS_SECONDS" (int .Values.hstsSeconds)
  "QUARTERDECK_PUBLIC_METRICS" .Values.publicMetrics
  "QUARTERDECK_OBSERVE" .Values.observe
  "QUARTERDECK_NAMESPACES" (join "," .Values.rbac.namespaces)
  "QUARTERDECK_CONTROLLERS" (join "," .Values.controllers)
  "QUARTERDECK_PODS_DNS_NAME" (and (has "installations" .Values.controllers) (printf "%s-pods.%s.svc" $name .Release.Namespace))
  "ADDON_OPERATOR_NAMESPACE" .Values.modules.namespace
  "ADDON_OPERATOR_CONFIG_MAP" .Values.modules.configMap
  "MODULES_DIR" (and .Values.modules.volume "/modules")
  "GLOBAL_HOOKS_DIR" (and .Values.globalHooks.volume "/global-hooks")
  "SHELL_OPERATOR_HOOKS_DIR" (and .Values.shellHooks.volume "/hooks")
}}
{{- if .Values.shellHooks.webhooks }}
{{- $_ := set $plain "VALIDATING_WEBHOOK_SERVICE_NAME" (printf "%s-admission" $name) }}
{{- $_ := set $plain "CONVERSION_WEBHOOK_SERVICE_NAME" (printf "%s-conversion" $name) }}
{{- end }}
{{- $secret := dict
  "QUARTERDECK_SECRET_KEY" (list (include "quarterdeck.keySecret" .) "secret-key")
  "QUARTERDECK_OLD_SECRET_KEY" (list (and .Values.maintenance .Values.secretKey.oldSecret) "secret-key")
  "QUARTERDECK_ADMIN_PASSWORD" (list (include "quarterdeck.adminSecret" .) "password")
  "DATABASE_URL" (list .Values.database.existingSecret .Values.database.key)
  "REDIS_URL" (list .Values.redis.existingSecret .Values.redis.key)
}}
{{- if .Values.authorities.volume }}
{{- /* requests, and with it many a hook, does not read the system's bundle unless told to. */}}
{{- range list "SSL_CERT_FILE" "REQUESTS_CA_BUNDLE" }}
{{- $_ := set $plain . "/etc/ssl/certs/ca-certificates.crt" }}
{{- end }}
{{- end }}
{{- with .Values.proxy }}
{{- if contains "@" .url }}
{{- fail "proxy.url would show its login to whoever reads the pod. Put the URL into a Secret, and name it in proxy.existingSecret." }}
{{- else if and .url .existingSecret }}
{{- fail "Set proxy.url or proxy.existingSecret, not both." }}
{{- else if and .url (not (regexMatch "^(https?|socks5)://[^/\\s]+/?$" .url)) }}
{{- fail "proxy.url must look like http://proxy.example.com:3128." }}
{{- else if or .url .existingSecret }}
{{- /* Some programs read only the one spelling, and some only the other. */}}
{{- range $variable := list "HTTP_PROXY" "HTTPS_PROXY" "http_proxy" "https_proxy" }}
{{- $_ := set $plain $variable $.Values.proxy.url }}
{{- $_ := set $secret $variable (list $.Values.proxy.existingSecret $.Values.proxy.key) }}
{{- end }}
{{- $direct := concat (list "localhost" "127.0.0.1" "::1" "$(KUBERNETES_SERVICE_HOST)" ".svc" ".cluster.local") .noProxy }}
{{- range list "NO_PROXY" "no_proxy" }}
{{- $_ := set $plain . (join "," $direct) }}
{{- end }}
{{- end }}
{{- end }}
{{- /* Server-side apply refuses a name that comes twice. */}}
{{- range .Values.extraEnv }}
{{- $_ := unset $plain .name }}
{{- $_ := unset $secret .name }}
{{- end -}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- range $variable, $value := $plain }}
{{- if $value }}
- name: {{ $variable }}
  value: {{ quote $value }}
{{- end }}
{{- end }}
{{- range $variable, $source := $secret }}
{{- if first $source }}
- name: {{ $variable }}
  valueFrom: {secretKeyRef: {name: {{ first $source | quote }}, key: {{ last $source | quote }}}}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
