{{- $isSqlite := empty .Values.database.existingSecret }}
{{- if and $isSqlite .Values.redis.existingSecret }}
{{- fail "redis.existingSecret needs database.existingSecret: one pod on SQLite has no use for a broker." }}
{{- end }}
{{- $components := ternary (dict "all" (dict "replicas" 1)) .Values.roles $isSqlite }}
{{- if .Values.maintenance }}
{{- $components = dict "maintenance" (dict "replicas" 1) }}
{{- end }}
{{- $folders := dict "modules" .Values.modules.volume "global-hooks" .Values.globalHooks.volume "hooks" .Values.shellHooks.volume }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- range $component, $own := $components }}
{{- $name := printf "%s-%s" (include "quarterdeck.name" $) $component | trimSuffix "-all" }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "quarterdeck.selector" $) $component }}
{{- $servesPages := has $component (list "all" "web") }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    type: {{ ternary "Recreate" "RollingUpdate" $isSqlite }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "quarterdeck.account" . | quote }}
      enableServiceLinks: false # a Service named quarterdeck would set QUARTERDECK_ variables
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if gt (int $own.replicas) 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      {{- end }}
      {{- if or .Values.authorities.volume .Values.initContainers }}
      initContainers:
        {{- if .Values.authorities.volume }}
        - name: authorities
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/opt/quarterdeck/bin/python, -m, project.runtime.authorities, /authorities, /trusted/bundle.crt]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- $own.resources | default .Values.resources | toYaml | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: authorities, mountPath: /authorities, readOnly: true}
            - {name: trusted, mountPath: /trusted}
        {{- end }}
        {{- with .Values.initContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
      containers:
        - name: quarterdeck
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if eq $component "maintenance" }}
          command: [sh, -c, "trap exit TERM; while :; do sleep 3600 & wait; done"]
          {{- else }}
          args:
            - serve
            - --{{ ternary "bind" "probes" $servesPages }}={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:8000
            {{- if ne $component "all" }}
            - --role={{ $component }}
            {{- end }}
          {{- end }}
          env: {{- include "quarterdeck.environment" . | nindent 12 }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if ne $component "maintenance" }}
          {{- $port := ternary "http" "probes" $servesPages }}
          ports:
            - {name: {{ $port }}, containerPort: 8000}
            {{- if and $servesPages .Values.shellHooks.webhooks }}
            - {name: admission, containerPort: 9680}
            - {name: conversion, containerPort: 9681}
            {{- end }}
          startupProbe: # migrations come first, and may take minutes
            httpGet: {path: /healthz, port: {{ $port }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $port }}}
            periodSeconds: 5
            timeoutSeconds: 8
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $port }}}
            periodSeconds: 10
            timeoutSeconds: 8
            failureThreshold: 6
          {{- end }}
          resources: {{- $own.resources | default .Values.resources | toYaml | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.authorities.volume }}
            - {name: trusted, subPath: bundle.crt, mountPath: /etc/ssl/certs/ca-certificates.crt, readOnly: true}
            {{- end }}
            {{- range $folder, $source := $folders }}
            {{- if $source }}
            - {name: {{ $folder }}, mountPath: /{{ $folder }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          {{- if $isSqlite }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "quarterdeck.name" .) | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.authorities.volume }}
        - name: authorities
          {{- toYaml . | nindent 10 }}
        - name: trusted
          emptyDir: {}
        {{- end }}
        {{- range $folder, $source := $folders }}
        {{- if $source }}
        - name: {{ $folder }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int $own.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quarterdeck.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
