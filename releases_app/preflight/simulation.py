"""Renders a chart for a cluster that does not exist yet. Helm gets no way to reach the real one."""

import re
from collections.abc import Collection

from project.common import yaml
from project.common.trees import Tree
from releases_app.helm import manifests, offline
from releases_app.helm.charts import Chart
from releases_app.helm.manifests import Rendered
from releases_app.helm.store import ReleaseRef
from releases_app.preflight.findings import Platform

HELM_SECONDS = 20

_VERSION = re.compile(rb"(?<![\w.$)])[$\w.]*\.Capabilities\.KubeVersion\.(Git)?Version\b")
_QUESTION = re.compile(rb'(?<![\w.$)])[$\w.]*\.APIVersions\.Has\b(?=\s+"([\w./-]+)"|)')


def render(release: ReleaseRef, chart: Chart, values: Tree, platform: Platform, *, is_upgrade: bool) -> list[Rendered]:
    """With its hooks and its CRDs, and whatever its `kubeVersion` says."""
    served = platform.served.capabilities
    files = _answered(chart, served, platform.version.full).files | {
        "Chart.yaml": yaml.dump({**chart.metadata, "kubeVersion": ""}).encode()
    }
    flags = [f"--kube-version={platform.version.full}", *(f"--api-versions={each}" for each in sorted(served))]
    flags += ["--is-upgrade"] * is_upgrade
    text = offline.render(
        release.name, release.namespace, Chart(files), values, with_crds=True, flags=flags, limit=HELM_SECONDS
    )
    return manifests.parse(text, release.namespace)


def asks_otherwise(chart: Chart) -> bool:
    """Whether it reads the list of APIs in a way that gets Helm's answer, and not the cluster's."""
    return _answered(chart, (), "").mentions(b".APIVersions")


def _answered(chart: Chart, served: Collection[str], version: str) -> Chart:
    """With our answers in its templates.

    Without a cluster, Helm claims every API that Kubernetes ever had, and Helm 3 drops a vendor's suffix.
    """

    def answer(question: re.Match[bytes]) -> bytes:
        names = {question[1].decode()} & set(served) if question[1] else served
        return f"hasKey (dict{''.join(f' `{name}` 1' for name in sorted(names))})".encode()

    def edited(text: bytes) -> bytes:
        return _VERSION.sub(f"`{version}`".encode(), _QUESTION.sub(answer, text))

    files = chart.unfolded.files.items()
    return Chart({name: edited(text) if "templates/" in name else text for name, text in files})
