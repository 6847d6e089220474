"""Handing a registered cluster's kubeconfig to Helm without putting it on disk."""

import json
import os
import threading

from project.common.trees import Tree

# Each of these would override the kubeconfig, or stand in for it. Helm takes an empty one for unset.
_AMBIENT = (
    *("HELM_KUBEAPISERVER", "HELM_KUBEASGROUPS", "HELM_KUBEASUSER", "HELM_KUBECAFILE", "HELM_KUBETOKEN"),
    *("HELM_KUBETLS_SERVER_NAME", "HELM_NAMESPACE"),
    *("KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"),
)


class _Files:
    """One descriptor for each cluster, never closed: a path in a child's hands must not come to mean another."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._descriptors: dict[str, int] = {}

    def path(self, cluster: str, content: bytes) -> str:
        with self._lock, os.fdopen(os.memfd_create("kubeconfig"), "wb") as draft:
            os.fchmod(draft.fileno(), 0o600)
            draft.write(content)
            draft.flush()
            if cluster in self._descriptors:
                os.dup2(draft.fileno(), self._descriptors[cluster], inheritable=False)
            else:
                self._descriptors[cluster] = os.dup(draft.fileno())
            return f"/proc/{os.getpid()}/fd/{self._descriptors[cluster]}"


_files = _Files()
os.register_at_fork(after_in_child=_files.forget)


def environment(cluster: str, kubeconfig: Tree) -> dict[str, str]:
    """Good for as long as this process lives."""
    return {
        **dict.fromkeys(_AMBIENT, ""),
        "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": "false",
        "HELM_KUBECONTEXT": kubeconfig["current-context"],
        "KUBECONFIG": _files.path(cluster, json.dumps(kubeconfig).encode()),
    }
