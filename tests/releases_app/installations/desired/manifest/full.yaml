apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallationTemplate
metadata:
  name: base
  namespace: shop
  labels: {tier: gold}
spec:
  templating:
    policy: manual
    chiSelector: {team: data}
  defaults:
    templates: {podTemplate: server}
  configuration:
    settings: {logger/level: warning}
    zookeeper:
      nodes: [{host: zk-0}]
  templates:
    podTemplates:
      - name: server
        spec:
          containers:
            - name: clickhouse
              image: clickhouse/clickhouse-server:24.8
              env: [{name: TZ, value: UTC}]
---
apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata:
  name: demo
  namespace: shop
  labels: {team: data}
  annotations: {example.org/owner: Zoë}
spec:
  taskID: first
  stop: no
  suspend: "Off"
  troubleshoot: disabled
  restart: RollingUpdate
  namespaceDomainPattern: "%s.svc.example.org"
  useTemplates: [{name: base, namespace: shop, useType: merge}]
  reconcile:
    configMapPropagationTimeout: 3
    runtime: {reconcileShardsThreadsNumber: 8, reconcileShardsMaxConcurrencyPercent: 25}
    cleanup:
      unknownObjects: {pvc: Retain, service: Delete}
    host:
      wait:
        exclude: no
        queries: no
        replicas: {delay: 30}
        probes: {startup: yes}
      drop:
        replicas: {onDelete: no, onLostVolume: no}
    macros:
      sections:
        settings: {enabled: yes}
        files: {enabled: no}
  defaults:
    replicasUseFQDN: yes
    distributedDDL: {profile: ddl}
    storageManagement: {provisioner: Operator, reclaimPolicy: Retain}
    templates:
      dataVolumeClaimTemplate: data
      serviceTemplate: public
      serviceTemplates: [inner]
      clusterServiceTemplate: plain
      shardServiceTemplate: plain
  configuration:
    zookeeper:
      nodes: [{host: zk-1, port: 2281, secure: yes, availabilityZone: a}]
      root: /demo
      session_timeout_ms: 30000
    users:
      alice/k8s_secret_password: logins/alice
      alice/networks/ip: [10.0.0.0/8, "::1"]
      bob/password:
        valueFrom:
          secretKeyRef: {name: logins, key: bob}
    profiles: {default/max_threads: 4}
    quotas: {default/interval/duration: 3600}
    settings: {max_concurrent_queries: 200}
    files:
      config.d/extra.xml: |
        <clickhouse/>
    clusters:
      - name: main
        secret: {auto: yes}
        pdbMaxUnavailable: 2
        schemaPolicy: {replica: None, shard: DistributedTablesOnly}
        reconcile:
          runtime: {reconcileShardsThreadsNumber: 2}
        layout:
          shards:
            - name: east
              weight: 3
              internalReplication: no
              settings: {display_name: "{host}"}
              replicas:
                - name: first
                  tcpPort: 9100
                  templates: {logVolumeClaimTemplate: logs}
                - files:
                    key.pem:
                      valueFrom:
                        secretKeyRef: {name: tls, key: key.pem}
            - replicasCount: 2
      - name: edge
        secure: yes
        insecure: no
        pdbManaged: no
        secret:
          valueFrom:
            secretKeyRef: {name: edge, key: secret}
        templates: {hostTemplate: numbered}
        layout:
          shardsCount: 2
          replicas: [{name: a, shards: [{httpsPort: 443}]}]
  templates:
    hostTemplates:
      - name: numbered
        portDistribution: [{type: ClusterScopeIndex}]
        spec: {tlsPort: 7000}
    podTemplates:
      - name: server
        zone: {key: example.org/rack, values: [r1]}
        podDistribution: [{type: ShardAntiAffinity, scope: Cluster, topologyKey: kubernetes.io/hostname}]
        metadata:
          labels: {place: "{shard}-{replica}"}
          annotations: {note: "{chi}"}
        spec:
          nodeSelector: {disk: fast}
          volumes: [{name: scratch, emptyDir: {}}]
          containers:
            - env: [{name: MODE, value: fast}]
              volumeMounts: [{name: scratch, mountPath: /scratch}]
    volumeClaimTemplates:
      - name: data
        metadata:
          labels: {backup: daily}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 10Gi}
      - name: logs
        provisioner: StatefulSet
        reclaimPolicy: Delete
        spec:
          resources:
            requests: {storage: 1Gi}
    serviceTemplates:
      - name: public
        generateName: "sql-{chi}"
        spec:
          type: LoadBalancer
          ports: [{name: http, port: 8123}]
      - name: inner
        spec:
          ports: [{name: tcp, port: 9000}]
      - name: plain
        spec:
          ports: [{name: tcp, port: 9000}]
