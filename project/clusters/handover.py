"""Handing a registered cluster's credentials to Helm and the Python client without putting them on disk."""

import base64
import copy
import json
import os
import threading
from collections.abc import Mapping

from project.common.trees import Tree

# Each of these would override the kubeconfig, or stand in for it. Helm takes an empty one for unset.
_AMBIENT = (
    *("HELM_KUBEAPISERVER", "HELM_KUBEASGROUPS", "HELM_KUBEASUSER", "HELM_KUBECAFILE", "HELM_KUBETOKEN"),
    *("HELM_KUBETLS_SERVER_NAME", "HELM_NAMESPACE"),
    *("KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"),
)
_KUBECONFIG = "kubeconfig"
# The Python client takes these only as files.
_AS_FILES = {"cluster": ("certificate-authority",), "user": ("client-certificate", "client-key")}


class _Files:
    """A descriptor is emptied and never closed: a path in another's hands must not come to mean another cluster."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._descriptors: dict[str, dict[str, int]] = {}
        self.filled: frozenset[str] = frozenset()

    def fill(self, cluster: str, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Returns their paths. The cluster's other files are emptied."""
        with self._lock:
            descriptors = self._descriptors.setdefault(cluster, {})
            for name in descriptors.keys() | contents.keys():
                with os.fdopen(os.memfd_create(name), "wb") as draft:
                    os.fchmod(draft.fileno(), 0o600)
                    draft.write(contents.get(name, b""))
                    draft.flush()
                    if name in descriptors:
                        os.dup2(draft.fileno(), descriptors[name], inheritable=False)
                    else:
                        descriptors[name] = os.dup(draft.fileno())
            self.filled = self.filled | {cluster} if contents else self.filled - {cluster}
            return {name: f"/proc/{os.getpid()}/fd/{descriptors[name]}" for name in contents}


_files = _Files()
os.register_at_fork(after_in_child=_files.forget)


def environment(cluster: str, kubeconfig: Tree) -> dict[str, str]:
    """Good until the cluster is removed, or this process ends."""
    return {
        **dict.fromkeys(_AMBIENT, ""),
        "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": "false",
        "HELM_KUBECONTEXT": kubeconfig["current-context"],
        "KUBECONFIG": _fill(cluster, kubeconfig)[_KUBECONFIG],
    }


def for_client(cluster: str, kubeconfig: Tree) -> Tree:
    """With paths for its certificates and key. The client would make files of its own, and keep them for ever."""
    paths, result = _fill(cluster, kubeconfig), copy.deepcopy(kubeconfig)
    for fields, name in _inline(result):
        del fields[f"{name}-data"]
        fields[name] = paths[name]
    return result


def held() -> frozenset[str]:
    """The clusters whose credentials this process has in files."""
    return _files.filled


def wipe(cluster: str) -> None:
    _files.fill(cluster, {})


def _fill(cluster: str, kubeconfig: Tree) -> dict[str, str]:
    parts = {name: base64.b64decode(fields[f"{name}-data"]) for fields, name in _inline(kubeconfig)}
    return _files.fill(cluster, {_KUBECONFIG: json.dumps(kubeconfig).encode(), **parts})


def _inline(kubeconfig: Tree) -> list[tuple[Tree, str]]:
    """A registered kubeconfig has one cluster and one user."""
    sections = [(kubeconfig[f"{kind}s"][0][kind], names) for kind, names in _AS_FILES.items()]
    return [(fields, name) for fields, names in sections for name in names if f"{name}-data" in fields]
