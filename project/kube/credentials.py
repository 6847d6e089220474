"""Finding the kubeconfig or the pod's service account. A kubeconfig of `None` means the usual places."""

import base64
import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from kubernetes import config
from kubernetes.client import Configuration

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, at, mappings_at
from project.kube.errors import Unreachable

POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@cache
def _in_memory(content: bytes | str) -> str:
    descriptor = os.memfd_create("credential")
    os.write(descriptor, content.encode() if isinstance(content, str) else content)
    return f"/proc/self/fd/{descriptor}"


# The library puts a kubeconfig's keys into /tmp and removes them at exit, which a fork or a killed process skips.
config.kube_config._create_temp_file_with_content = lambda content, *_, **__: _in_memory(content)


def location(kubeconfig: str | None) -> str:
    """One or more absolute paths, separated as in `KUBECONFIG`."""
    parts = (kubeconfig or "~/.kube/config").split(os.pathsep)
    return os.pathsep.join(str(Path(part).expanduser().absolute()) for part in parts if part)


def current_context(kubeconfig: str | None) -> str:
    """Empty inside a pod that has no kubeconfig. As for kubectl, the first file to name a context wins."""
    files = [path for part in location(kubeconfig).split(os.pathsep) if (path := Path(part)).is_file()]
    if not files and not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
        return ""
    if not files:
        raise Unreachable(
            f"No cluster is configured: there is no kubeconfig at {location(kubeconfig)}. "
            "Set KUBECONFIG, or start with --sandbox for a local cluster."
        )
    try:
        named = [yaml.load_mapping(path.read_bytes(), str(path)).get("current-context") for path in files]
    except (Invalid, OSError) as error:
        raise Unreachable(f"The kubeconfig cannot be read: {error}") from None
    if not any(named):
        raise Unreachable(f"The kubeconfig {location(kubeconfig)} has no current context.")
    return str(next(filter(None, named)))


def of_pod() -> Tree:
    """The pod's service account as a kubeconfig. It names the token's file, which the kubelet renews."""
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    parts = {
        "cluster": {"server": server, "certificate-authority": str(POD_ACCOUNT / "ca.crt")},
        "user": {"tokenFile": str(POD_ACCOUNT / "token")},
        "context": {"cluster": "pod", "user": "pod"},
    }
    lists = {f"{kind}s": [{"name": "pod", kind: fields}] for kind, fields in parts.items()}
    return {"apiVersion": "v1", "kind": "Config", "current-context": "pod", **lists}


def load(kubeconfig: str | Tree | None, context: str = "") -> Configuration:
    """`kubeconfig` is a location, or a document that `project.clusters.kubeconfigs` has rebuilt."""
    configuration = Configuration()
    if isinstance(kubeconfig, dict):
        config.load_kube_config_from_dict(kubeconfig, client_configuration=configuration, persist_config=False)
        return configuration
    current = current_context(kubeconfig)
    try:
        if current:
            config.load_kube_config(location(kubeconfig), context or current, configuration, persist_config=False)
        else:
            config.load_incluster_config(client_configuration=configuration)
    except Exception as error:  # the loader lets type, decoding and OS errors through
        source = f"The kubeconfig {location(kubeconfig)}" if current else "The pod's service account"
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise Unreachable(f"{source} cannot be used: {reason}") from None
    return configuration


def home_namespaces(kubeconfig: str | Tree | None, context: str = "") -> list[str]:
    """Where credentials that are refused elsewhere are likely to work, best guess first."""
    token = load(kubeconfig, context).api_key.get("BearerToken", "")
    found = [_context_namespace(kubeconfig, context), _account_namespace(token), "default"]
    return list(dict.fromkeys(filter(None, found)))


def _context_namespace(kubeconfig: str | Tree | None, context: str) -> str:
    if isinstance(kubeconfig, dict):
        return str(at(mappings_at(kubeconfig, "contexts")[0], "context", "namespace") or "")
    with suppress(OSError, config.ConfigException):
        if not context:
            return (POD_ACCOUNT / "namespace").read_text().strip()
        for entry in config.list_kube_config_contexts(location(kubeconfig))[0]:
            if entry.get("name") == context:
                return str(at(entry, "context", "namespace") or "")
    return ""


def _account_namespace(token: str) -> str:
    """A service account's token is a JWT whose subject is `system:serviceaccount:NAMESPACE:NAME`."""
    with suppress(ValueError, IndexError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        match str(at(claims, "sub")).split(":"):
            case ["system", "serviceaccount", namespace, _]:
                return namespace
    return ""
