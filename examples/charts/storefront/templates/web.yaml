{{- $page := .Values.banner }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
data:
  index.html: {{ $page | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
spec:
  selector:
    app: storefront
  ports:
    - port: 80
      targetPort: 8080
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: storefront
  template:
    metadata:
      labels:
        app: storefront
      annotations:
        checksum/page: {{ $page | sha256sum | trunc 12 | quote }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: {{ .Values.image }}
          command: [httpd, -f, -p, "8080", -h, /www]
          volumeMounts:
            - name: page
              mountPath: /www
      volumes:
        - name: page
          configMap:
            name: storefront
