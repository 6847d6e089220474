{{- $page := printf "%s, %s. Routes: %s" .Values.gateway.greeting .Values.global.domain (join " " .Values.gateway.internal.routes) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gateway
data:
  index.html: {{ $page | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector:
    app: gateway
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: {{ .Values.gateway.replicas }}
  selector:
    matchLabels:
      app: gateway
  template:
    metadata:
      labels:
        app: gateway
      annotations:
        checksum/page: {{ $page | sha256sum | trunc 12 | quote }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: {{ .Values.global.image }}
          command: [httpd, -f, -p, "8080", -h, /www]
          env:
            - name: LOG_LEVEL
              value: {{ .Values.gateway.logging.level | quote }}
            - name: ACCESS_LOG
              value: {{ .Values.gateway.logging.access | quote }}
          volumeMounts:
            - name: page
              mountPath: /www
      volumes:
        - name: page
          configMap:
            name: gateway
