"""Handing a cluster's credentials to Helm without putting them on disk."""

import json
import os
import threading

from project.common.trees import Tree

# With one of these, Helm would go elsewhere than our client, or as someone else. It takes an empty one for unset.
NO_OVERRIDES = {
    **dict.fromkeys(("HELM_KUBEAPISERVER", "HELM_KUBEASGROUPS", "HELM_KUBEASUSER", "HELM_KUBECAFILE"), ""),
    **dict.fromkeys(("HELM_KUBECONTEXT", "HELM_KUBETLS_SERVER_NAME", "HELM_KUBETOKEN"), ""),
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": "false",
}
# These would stand in for what a kubeconfig leaves out.
_AMBIENT = ("HELM_NAMESPACE", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")


class _Files:
    """A descriptor is emptied and never closed: a path in another's hands must not come to mean another cluster."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._descriptors: dict[str, dict[bool, int]] = {}
        self.filled: frozenset[str] = frozenset()

    def fill(self, cluster: str, is_limited: bool, content: bytes) -> str:
        """Returns the path. Limited people's runs have their own, since another's Helm may be about to read."""
        with self._lock:
            self.filled |= {cluster}
            return f"/proc/{os.getpid()}/fd/{self._write(cluster, is_limited, content)}"

    def wipe(self, cluster: str) -> None:
        with self._lock:
            for is_limited in self._descriptors.get(cluster, {}):
                self._write(cluster, is_limited, b"")
            self.filled -= {cluster}

    def _write(self, cluster: str, is_limited: bool, content: bytes) -> int:
        descriptors = self._descriptors.setdefault(cluster, {})
        with os.fdopen(os.memfd_create("kubeconfig"), "wb") as draft:
            os.fchmod(draft.fileno(), 0o600)
            draft.write(content)
            draft.flush()
            if is_limited in descriptors:
                os.dup2(draft.fileno(), descriptors[is_limited], inheritable=False)
            else:
                descriptors[is_limited] = os.dup(draft.fileno())
        return descriptors[is_limited]


_files = _Files()
os.register_at_fork(after_in_child=_files.forget)


def environment(cluster: str, kubeconfig: Tree, *, is_limited: bool = False) -> dict[str, str]:
    """Good until the cluster is removed, or this process ends."""
    return {
        **NO_OVERRIDES,
        **dict.fromkeys(_AMBIENT, ""),
        "HELM_KUBECONTEXT": kubeconfig["current-context"],
        "KUBECONFIG": _files.fill(cluster, is_limited, json.dumps(kubeconfig).encode()),
    }


def held() -> frozenset[str]:
    """The clusters whose credentials this process has in files."""
    return _files.filled


def wipe(cluster: str) -> None:
    _files.wipe(cluster)
