"""A server whose controller runs on simulated pods, for the tests of the API and the pages."""

from contextlib import contextmanager

from releases_app.installations import crd
from tests.support.waiting import eventually

PASSWORD = "correct<horse&staple"
MANIFEST = """\
apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata:
  name: {name}
spec:
  configuration:
    users:
      reader/password: {password}
    settings:
      kafka/sasl_password: {password}-too
    clusters:
      - name: main
        layout: {{shardsCount: {shards}, replicasCount: 2}}
  reconcile: {{configMapPropagationTimeout: 1}}
  defaults:
    templates: {{podTemplate: server, dataVolumeClaimTemplate: data}}
  templates:
    podTemplates:
      - name: server
        metadata:
          annotations: {{sandbox.quarterdeck.io/start-seconds: "0"}}
        spec:
          containers:
            - {{name: clickhouse, image: "clickhouse:1"}}
    volumeClaimTemplates:
      - name: data
        spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}
"""


def manifest(name, shards=1):
    return MANIFEST.format(name=name, shards=shards, password=PASSWORD)


@contextmanager
def serving(cluster, serve, namespace):
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    environment = {"QUARTERDECK_CONTROLLERS": "installations", "QUARTERDECK_CLICKHOUSE_SQL": "off"}
    server = serve(**cluster.environment, **environment, QUARTERDECK_NAMESPACES=namespace)
    eventually(lambda: crd.is_served(cluster.api))
    yield server
    server.stop()
    for each in cluster.api.items(crd.path(namespace)):
        cluster.api.patch(crd.path(namespace, each["metadata"]["name"]), {"metadata": {"finalizers": None}})
    cluster.api.delete(f"/api/v1/namespaces/{namespace}")
