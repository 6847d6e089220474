apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata:
  name: shop
  namespace: data
  uid: 0b6f5a52-7f0c-4c53-9d4b-0d1c6a1f3c11
  labels: {team: sales}
  annotations: {example.test/owner: "{chi}"}
spec:
  reconcile:
    host: {wait: {probes: {startup: "yes"}}}
  defaults:
    replicasUseFQDN: "yes"
    distributedDDL: {profile: default}
    templates:
      podTemplate: spread
      dataVolumeClaimTemplate: data
      logVolumeClaimTemplate: logs
      serviceTemplate: public
      clusterServiceTemplate: inner
      shardServiceTemplate: inner
  configuration:
    zookeeper:
      nodes: [{host: keeper, secure: "no", availabilityZone: a}]
      root: /shop
      session_timeout_ms: 30000
    users:
      ann/password: {valueFrom: {secretKeyRef: {name: logins, key: ann}}}
      bob/k8s_secret_env_password_sha256_hex: logins/bob
    profiles: {readers/readonly: 1}
    quotas: {hourly/interval/duration: 3600}
    settings:
      s3/main/secret_access_key: {valueFrom: {secretKeyRef: {name: s3, key: key}}}
    files:
      server.crt: {valueFrom: {secretKeyRef: {name: tls, key: tls.crt}}}
      ca.crt: {valueFrom: {secretKeyRef: {name: tls, key: ca.crt}}}
      config.d/extra.xml: <clickhouse><mark_cache_size>1</mark_cache_size></clickhouse>
    clusters:
      - name: main
        secure: "yes"
        secret: {auto: "true"}
        layout: {shardsCount: 2, replicasCount: 2}
      - name: edge
        pdbManaged: "no"
        templates: {podTemplate: bare, replicaServiceTemplate: inner}
  templates:
    podTemplates:
      - name: spread
        metadata:
          labels: {shard: "s{shard}"}
        zone: {values: [a, b]}
        podDistribution:
          - {type: ShardAntiAffinity}
          - {type: ClickHouseAntiAffinity, scope: Namespace, topologyKey: topology.kubernetes.io/zone}
          - {type: ReplicaAntiAffinity, scope: Global}
          - {type: AnotherNamespaceAntiAffinity}
          - {type: AnotherClickHouseInstallationAntiAffinity}
          - {type: AnotherClusterAntiAffinity}
          - {type: ShardAffinity}
          - {type: ReplicaAffinity}
          - {type: CircularReplication}
        spec:
          hostAliases: [{ip: 192.0.2.1, hostnames: [legacy]}]
          containers:
            - {name: backup, image: "backup:1"}
            - name: clickhouse
              image: clickhouse/clickhouse-server:25.3
              env: [{name: TZ, value: UTC}]
              ports: [{name: http, containerPort: 80, hostPort: 80}, {name: metrics, containerPort: 9363}]
              volumeMounts: [{name: cold, mountPath: /cold}]
      - name: bare
        spec: {hostNetwork: true}
    volumeClaimTemplates:
      - name: data
        reclaimPolicy: Retain
        metadata: {labels: {tier: hot}}
        spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      - {name: logs, spec: *claim}
      - {name: cold, provisioner: Operator, spec: *claim}
    serviceTemplates:
      - name: public
        generateName: "sql-{chi}"
        metadata: {annotations: {example.test/balancer: internal}}
        spec: {type: NodePort, ports: [{name: https, port: 8443}]}
      - name: inner
        spec: {ports: [{name: tcp, port: 9000}]}
