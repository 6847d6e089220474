# Two shards of two replicas. Raise `replicasCount` or the storage, or add a setting, and watch the rollout.
apiVersion: v1
kind: Secret
metadata:
  name: analyst
  namespace: analytics
stringData:
  password: example-password
---
apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata:
  name: visits
  namespace: analytics
spec:
  defaults:
    templates:
      podTemplate: server
      dataVolumeClaimTemplate: data
      replicaServiceTemplate: lasting
  configuration:
    zookeeper:
      nodes:
        - host: zookeeper.analytics.svc.cluster.local
    users:
      analyst/k8s_secret_password: analyst/password
      analyst/networks/ip: 10.0.0.0/8
    settings:
      logger/level: information
    clusters:
      - name: main
        layout:
          shardsCount: 2
          replicasCount: 2
  templates:
    podTemplates:
      - name: server
        spec:
          # Started before ZooKeeper, as when the demo is run again, 18.16 may come up without its replicated tables.
          initContainers:
            - name: await-zookeeper
              image: sandbox.test/clickhouse-server:18.16.1
              # A ZooKeeper that is starting may accept a connection and never answer, and `nc -w` does not end that.
              command: [sh, -c, "until echo srvr | timeout 2 nc zookeeper 2181 | grep Mode; do sleep 1; done"]
          containers:
            - name: clickhouse
              image: sandbox.test/clickhouse-server:18.16.1
              readinessProbe:
                httpGet: {path: /ping, port: http}
                periodSeconds: 2
    volumeClaimTemplates:
      - name: data
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 1Gi}
    serviceTemplates:
      # ClickHouse 18.16 goes on fetching parts from the address that a replica first had.
      - name: lasting
        spec:
          type: ClusterIP
          publishNotReadyAddresses: true
          ports:
            - {name: http, port: 8123}
            - {name: tcp, port: 9000}
            - {name: interserver, port: 9009}
