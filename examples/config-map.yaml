apiVersion: v1
kind: Namespace
metadata:
  name: quarterdeck
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: addon-operator
  namespace: quarterdeck
data:
  global: |
    domain: harbour.test
  gateway: |
    replicas: 2
  backupsEnabled: "true"
