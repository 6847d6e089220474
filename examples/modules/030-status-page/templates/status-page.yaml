{{- $page := printf "Kubernetes %s runs %s" .Values.global.kubernetesVersion (join ", " .Values.global.enabledModules) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: status-page
data:
  index.html: {{ $page | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: status-page
spec:
  selector:
    app: status-page
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: status-page
spec:
  replicas: {{ .Values.statusPage.replicas }}
  selector:
    matchLabels:
      app: status-page
  template:
    metadata:
      labels:
        app: status-page
      annotations:
        checksum/page: {{ $page | sha256sum | trunc 12 | quote }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: {{ .Values.global.image }}
          command: [httpd, -f, -p, "8080", -h, /www]
          volumeMounts:
            - name: page
              mountPath: /www
      volumes:
        - name: page
          configMap:
            name: status-page
