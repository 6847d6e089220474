"""Helm's commands that need no cluster."""

import os
from collections.abc import Sequence

from project.common import scratch
from project.common.trees import Tree
from releases_app.helm import charts
from releases_app.helm.process import PREVIEW_TIMEOUT, Command, finish

# Clients fall back on the pod's service account unless its variables are empty too.
NO_CLUSTER = {
    "KUBECONFIG": os.devnull,
    **dict.fromkeys(("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"), ""),
    **dict.fromkeys(("HELM_KUBEAPISERVER", "HELM_KUBECONTEXT", "HELM_KUBETOKEN"), ""),
}


def render(
    name: str,
    namespace: str,
    chart: charts.Chart,
    values: Tree,
    *,
    with_crds: bool = False,
    flags: Sequence[str] = (),
    limit: float = PREVIEW_TIMEOUT,
) -> str:
    """With Helm's built-in capabilities, and with `lookup` finding nothing. It needs no cluster and no database."""
    command = Command(NO_CLUSTER, flags, limit=limit)
    with scratch.folder() as folder:
        finish(command.template(name, chart.write_to(folder), values, namespace=namespace, include_crds=with_crds))
    return command.stdout.decode(errors="replace")


def pull(address: str, version: str, *, plain_http: bool = False) -> bytes:
    """The archive at a URL or an `oci://` address."""
    with scratch.folder() as folder:
        options = [
            f"--destination={folder}",
            f"--plain-http={plain_http}",
            *([f"--version={version}"] if version else []),
        ]
        finish(Command(NO_CLUSTER).run(["pull", *options, "--", address]))
        (archive,) = folder.iterdir()
        charts.require_size(archive.stat().st_size)
        return archive.read_bytes()
