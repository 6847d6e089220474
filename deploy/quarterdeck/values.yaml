# docs/guides/deploying.md leads through these.

image:
  repository: quarterdeck # build it from the Dockerfile, and push it where the cluster can pull
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# Where people reach it, such as https://ops.example.com/quarterdeck. The Ingress takes its host and path from here.
# Cookies are for TLS only, unless this starts with http://.
publicUrl: ""
hstsSeconds: 31536000

ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecret: "" # empty where the controller has a default certificate, or TLS ends before it

ipv6: false # for pods that have no IPv4 address

service:
  type: ClusterIP
  port: 80
  annotations: {}

secretKey:
  existingSecret: "" # with the entry `secret-key`. Without one, a key is made once and kept
  oldSecret: "" # likewise, with the key before a rotation or that of a backup

admin:
  existingSecret: "" # with the entry `password`. Without one, a password is made. Read at the first start only

# Without a Secret here, one pod runs all roles, with SQLite on a volume.
database:
  existingSecret: "" # with a postgres:// URL
  key: url

redis:
  existingSecret: "" # with a redis:// URL. Optional, and only with `database`
  key: url

persistence: # for SQLite
  existingClaim: ""
  storageClass: ""
  size: 5Gi

# With `database`, each role has a Deployment. A role's `resources` replace the common ones.
roles:
  web: {replicas: 2, resources: {}}
  worker: {replicas: 2, resources: {}}
  controller: {replicas: 2, resources: {}}

podDisruptionBudget: # for each role that has more than one replica
  enabled: true
  maxUnavailable: 1

# Stops Quarterdeck, and runs an idle pod with its settings and volume instead, for `restore` and `rotate_key`.
maintenance: false

serviceAccount:
  create: true
  name: ""
  annotations: {}

rbac:
  create: true
  namespaces: [] # empty for the whole cluster
  # What charts and hooks may do, beyond Quarterdeck's own needs. Over the whole cluster, the default is cluster-admin.
  rules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}

observe: false # plans everything and writes nothing
controllers: [] # installations, dogus
publicMetrics: false

serviceMonitor: # for the Prometheus operator; docs/guides/monitoring.md has the rest
  enabled: false
  tokenSecret: "" # with a viewer's token in the entry `token`. Needed unless `publicMetrics` is on
  labels: {} # those by which your Prometheus selects it
  interval: "" # Prometheus's own
  clickhouse: # as the Altinity operator is scraped, so that its alerts and dashboards still match
    targetLabels: {app: clickhouse-operator}
    honorLabels: false # an installation's namespace then arrives as `exported_namespace`
    metricRelabelings: []

# Each `volume` is a volume source, such as {persistentVolumeClaim: {claimName: modules}}.
modules:
  namespace: "" # of the ConfigMap and the modules' releases. Without it no module runs
  configMap: addon-operator
  volume: {} # at /modules
globalHooks:
  volume: {} # at /global-hooks
shellHooks:
  volume: {} # at /hooks
  webhooks: false # the Services and rights for admission and conversion hooks

# A volume source whose files are certificate authorities, such as {configMap: {name: company-ca}}. They are trusted
# beside the image's own.
authorities:
  volume: {}

proxy: # for all that leaves the cluster
  url: "" # such as http://proxy.example.com:3128
  existingSecret: "" # with the URL instead, if it has a login
  key: url
  noProxy: [] # hosts, domains and networks. The cluster's API server and Services are always reached directly

extraEnv: [] # as a container's `env`
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
initContainers: [] # may fill the volumes `modules`, `global-hooks` and `hooks`

resources:
  requests: {cpu: 200m, memory: 768Mi}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
terminationGracePeriodSeconds: 45

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
