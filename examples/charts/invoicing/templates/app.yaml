apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      {{- if .Values.crash }}
      annotations:
        # A simulated pod cannot crash, but it can stay unready.
        sandbox.quarterdeck.io/start-seconds: "86400"
      {{- end }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: invoicing
          image: {{ .Values.image }}
          command:
            - sh
            - -c
            {{- if .Values.crash }}
            - echo "The books do not balance, so invoicing will not start."; exit 1
            {{- else }}
            - mkdir -p /books && echo open >/books/state && exec httpd -f -p 8080 -h /books
            {{- end }}
          env:
            - name: APP_VERSION
              value: {{ .Chart.Version | quote }}
          readinessProbe:
            tcpSocket:
              port: 8080
            periodSeconds: 1
