# What the fuzzer starts from. For a parser of streams, each entry is a list of documents.
values:
  shop: {replicas: 1, ports: [80, 443], tls: {names: [{host: a}], key: text}}
values-patch:
  - - {op: add, path: /shop/ports/-, value: 8080}
    - [{op: replace, path: /shop/tls/names/0/host, value: b}, {op: test, path: /shop/replicas, value: 1}]
    - {op: copy, from: /shop/tls, path: /shop/spare}
    - {op: move, from: /shop/ports/0, path: /shop/port}
    - {op: remove, path: /shop/tls/key}
object-patch:
  - - {operation: Create, object: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: a-, namespace: data}}}
    - {operation: CreateOrUpdate, object: '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}'}
    - {operation: Delete, kind: Pod, namespace: data, name: a}
  - - {operation: MergePatch, kind: Pod, name: a, subresource: /status, ignoreHookError: true, mergePatch: "a: 1"}
    - {operation: JSONPatch, kind: Pod, name: a, jsonPatch: [{op: move, from: /a, path: /b}, {op: add, path: /a, value: 1}]}
    - {operation: JQPatch, apiVersion: apps/v1, kind: Deployment, name: a, jqFilter: .a = 1}
hook-metrics:
  - - {name: runs_total, add: 1, labels: {kind: a}}
    - {name: seconds, action: observe, value: 0.5, buckets: [1, 2.5]}
    - {group: pods, action: expire}
hook-config:
  - - configVersion: v1
      beforeHelm: 10
      settings: {executionMinInterval: 1m30s, executionBurst: 2}
      schedule: [{name: nightly, crontab: "0 3 * * 1-5", includeSnapshotsFrom: [pods], queue: slow}]
      kubernetes:
        - name: pods
          apiVersion: v1
          kind: Pod
          executeHookOnEvent: [Added]
          jqFilter: .metadata.name
          labelSelector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: In, values: [a]}]}
          fieldSelector: {matchExpressions: [{field: status.phase, operator: Equals, value: Running}]}
          namespace: {nameSelector: {matchNames: [data]}}
  - - configVersion: v1
      kubernetesValidating:
        - name: images.example.com
          timeoutSeconds: 5
          rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
      kubernetesCustomResourceConversion:
        - {name: up, crdName: a.example.com, conversions: [{fromVersion: v1, toVersion: v2}]}
  - - onStartup: 1
      schedule: [{crontab: "@every 5m", allowFailure: true}]
      onKubernetesEvent:
        - {kind: pod, event: [add], objectName: a, selector: {matchLabels: {a: b}}, namespaceSelector: {matchNames: [a]}}
cron: ["*/5 0-30/2 2 1,15 JAN-jun ?", "TZ=Europe/Berlin 30 2 * * 0", "0 0 L 2 5#2", "0 0 LW * 5L", "@every 1h30m", "@daily"]
dogu-version: ["2.4.48-3", "1", "1.2.3.4-5"]
dogu-constraint: [">=2.4.48-3", "==1.0", "<3"]
dogu-descriptor:
  - - Name: official/shop
      Version: 1.0.0-1
      Image: registry.example:5000/official/shop
      Dependencies: [{type: dogu, name: db, version: ">=12.1-3"}, {type: client, name: k8s-dogu-operator, version: ">1"}]
      OptionalDependencies: [nginx]
      ExposedCommands: [{Name: pre-upgrade, Command: /pre.sh}]
      ExposedPorts: [{Type: tcp, Container: 22}]
      ServiceAccounts: [{Type: db, Params: [rw]}]
      HealthChecks: [{Type: tcp, Port: 8080}, {Type: state, State: ready}]
      Configuration: [{Name: container_config/memory_limit, Default: 1g}]
      Security: {Capabilities: {Add: [NET_RAW], Drop: [ALL]}, RunAsNonRoot: true}
      Volumes:
        - {Name: data, Path: /data, Owner: "1000", Group: "1000", NeedsBackup: false}
        - {Name: menu, Path: /menu, Clients: [{Name: k8s-dogu-operator, Params: {Type: configmap, Content: {Name: menu}}}]}
semver: ["1.2.3", "v2.0", "1.0.0-rc.1+build.5"]
semver-range: [">=1.2.0 <2.0.0", "^0.2.x || ~1.2-0", "1.2 - 1.4.5, !=1.3.*"]
guard:
  - - dependencies: [{name: db, namespace: data, version: ">=15.2 <17", optional: true}]
      preUpgrade: {script: pre.sh, workload: "StatefulSet/{release}-db", timeout: 10m}
      postUpgrade: {command: /migrate, container: app}
      gate: {timeout: 300, stableFor: 30s, onFailure: hold}
helm-manifest:
  - - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, annotations: {helm.sh/resource-policy: keep}}
      spec: {template: {spec: {containers: [{args: [--password, sesame-1], env: [{name: TOKEN, value: sesame-2}]}]}}}
    - {apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: c2VzYW1lLTM=}, stringData: {url: "https://a:b@c"}}
    - {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: other}}]}
    - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install, test"}}}
chart-index:
  - - apiVersion: v1
      entries:
        shop:
          - {version: 1.10.0, appVersion: "2", urls: [shop-1.10.0.tgz], description: A shop, keywords: [a], created: "2024"}
          - version: 2.0.0-rc.1
            urls: ["https://charts.example/shop.tgz"]
            deprecated: true
            digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
