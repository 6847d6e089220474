"""Many Helm releases, made quickly: Helm installs one, and the others are copies of its record under other names."""

import base64
import gzip
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from project.common.trees import Tree, merge
from project.kube.client import KubeClient, resource_path
from releases_app.helm import manifests, records
from tests.support.cluster import Cluster

CHARTS = ("billing", "catalog", "checkout", "gateway", "inventory", "mailer", "reports", "search", "session", "ledger")
THREADS = 8

# The original's names. Nothing else in its record looks like them.
_CHART, _NAME, _NAMESPACE, _TAG = "seedchart", "seedrelease", "seedspace", "seedtag"

Key = tuple[str, str]  # namespace and name


def seed_releases(cluster: Cluster, count: int, revisions: int = 5, per_namespace: int = 25) -> list[Key]:
    """Each has the chart that `helm create` writes, and its Deployment, scaled to zero."""
    keys = [(f"team-{number // per_namespace}", _name(number)) for number in range(count)]
    original = _original(cluster)
    for namespace in dict.fromkeys(namespace for namespace, _ in keys):
        cluster.api.create(resource_path("v1", "namespaces"), {"metadata": {"name": namespace}})
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(partial(_copy, cluster.api, original, revisions), keys, range(count)))
    return keys


def _name(number: int) -> str:
    return f"{CHARTS[number % len(CHARTS)]}-{number}"


def _original(cluster: Cluster) -> str:
    """The JSON of a record that Helm has really written."""
    with tempfile.TemporaryDirectory() as folder:
        chart = str(Path(folder, _CHART))
        cluster.helm("create", chart)
        values = f"--set=replicaCount=0,image.tag={_TAG}"
        cluster.helm("install", _NAME, chart, "--namespace", _NAMESPACE, "--create-namespace", values)
    (secret,) = cluster.api.items(resource_path("v1", "secrets", _NAMESPACE), records.SELECTORS)
    cluster.helm("uninstall", _NAME, "--namespace", _NAMESPACE)
    return json.dumps(records.decode(secret).payload, separators=(",", ":"))


def _copy(api: KubeClient, original: str, revisions: int, key: Key, number: int) -> None:
    namespace, name = key
    renamed = original.replace(_NAME, name).replace(_NAMESPACE, namespace).replace(_CHART, name.partition("-")[0])
    for revision in range(1, revisions + 1):
        payload = json.loads(renamed.replace(_TAG, f"1.{revision}.0"))
        deployed_at = datetime.now(UTC) - timedelta(days=revisions - revision, minutes=number)
        payload["version"] = revision
        payload["info"] |= {
            "status": "deployed" if revision == revisions else "superseded",
            "description": "Install complete" if revision == 1 else "Upgrade complete",
            "last_deployed": deployed_at.isoformat(),
        }
        api.create(resource_path("v1", "secrets", namespace), secret_of(payload))
    (deployment,) = (item.body for item in manifests.parse(payload["manifest"], namespace) if item.kind == "Deployment")
    marks = {"annotations": dict(zip(manifests.RELEASE_ANNOTATIONS, key, strict=True))}
    api.create(resource_path("apps/v1", "deployments", namespace), merge(deployment, {"metadata": marks}))


def secret_of(payload: Tree) -> Tree:
    name, revision = payload["name"], payload["version"]
    packed = gzip.compress(json.dumps(payload, separators=(",", ":")).encode(), 6)
    labels = {"owner": "helm", "name": name, "status": payload["info"]["status"], "version": str(revision)}
    return {
        "metadata": {"name": f"sh.helm.release.v1.{name}.v{revision}", "labels": labels},
        "type": "helm.sh/release.v1",
        "data": {"release": base64.b64encode(base64.b64encode(packed)).decode()},
    }
