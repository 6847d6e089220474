apiVersion: batch/v1
kind: CronJob
metadata:
  name: backups
spec:
  schedule: {{ .Values.backups.schedule | quote }}
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: backup
              image: {{ .Values.global.image }}
              command: [echo, {{ printf "Backing up to %s" .Values.backups.internal.endpoint | quote }}]
