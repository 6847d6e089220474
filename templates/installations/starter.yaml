apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata:
  name: analytics
spec:
  configuration:
    clusters:
      - name: main
        layout:
          shardsCount: 1
          replicasCount: 1 # replicas also need configuration.zookeeper
  defaults:
    templates:
      podTemplate: server
      dataVolumeClaimTemplate: data
  templates:
    podTemplates:
      - name: server
        spec:
          containers:
            - name: clickhouse
              image: clickhouse/clickhouse-server:25.8
    volumeClaimTemplates:
      - name: data
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests:
              storage: 10Gi
