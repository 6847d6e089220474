"""Reads a kubeconfig as kubectl does, or finds the pod's service account. `None` means the usual places.

The library's loader is not used for this: it drops `as`, and carries on without credentials when a login fails.
"""

import base64
import copy
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

from project.common import yaml
from project.common.errors import Invalid
from project.common.masking import boundary, names, spotting
from project.common.trees import Tree, mapping_at, mappings_at, merge
from project.kube.errors import Unreachable

POD_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")

_MAX_BYTES = 32 << 20  # one file may hold hundreds of clusters
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_ENTRY = "quarterdeck"


@dataclass(frozen=True, repr=False)
class Context:
    """A context with its cluster and user. Their paths are absolute, and empty fields are left out."""

    source: str  # for messages
    cluster: Tree
    user: Tree
    namespace: str = ""
    name: str = _ENTRY
    files: str = ""

    @property
    def server(self) -> str:
        server = str(self.cluster["server"]).rstrip("/")
        return server if "://" in server else f"http://{server}"

    @property
    def is_secure(self) -> bool:
        return self.server.lower().startswith("https:")

    @property
    def impersonates(self) -> bool:
        return any(key in self.user for key in IMPERSONATION)

    def without_impersonation(self) -> "Context":
        return replace(self, user={key: value for key, value in self.user.items() if key not in IMPERSONATION})

    def as_kubeconfig(self) -> Tree:
        return with_one_context(_ENTRY, self.cluster, self.user)

    def pem(self, key: str) -> bytes:
        """A certificate or key, whether it is inline or in a file. Empty if there is none."""
        fields = self.cluster if key == "certificate-authority" else self.user
        if f"{key}-data" not in fields:
            return self.read(fields[key]) if key in fields else b""
        try:
            return base64.b64decode("".join(str(fields[f"{key}-data"]).split()), validate=True)
        except ValueError:
            raise self.unusable(f"`{key}-data` is not base64") from None

    def read(self, path: str) -> bytes:
        try:
            content = Path(path).read_bytes()
        except OSError as error:
            raise self.unusable(f"{path}: {error.strerror}") from None
        if not content.strip():
            raise self.unusable(f"{path} is empty")
        return content

    def unusable(self, reason: str) -> Unreachable:
        return _unusable(self.source, reason)


def with_one_context(name: str, cluster: Tree, user: Tree, **more: str) -> Tree:
    """A whole kubeconfig, in which all three entries have this name. `more` goes into the context."""
    parts = {"cluster": cluster, "user": user, "context": {"cluster": name, "user": name, **more}}
    lists = {f"{kind}s": [{"name": name, kind: fields}] for kind, fields in parts.items()}
    return {"apiVersion": "v1", "kind": "Config", "current-context": name, **lists}


def impersonated(user: Tree) -> dict[str, list[object]] | None:
    """The names that a user acts as, by the ending of their header. None if what must be a list or a mapping is not.

    Raises `ValueError` if they come without `as`.
    """
    if user.keys() & IMPERSONATION and "as" not in user:
        raise ValueError("`as-uid`, `as-groups` and `as-user-extra` need `as`")
    if not isinstance(extra := user.get("as-user-extra", {}), dict):
        return None
    lists = {header: [user[key]] for header, key in (("User", "as"), ("Uid", "as-uid")) if key in user}
    lists["Group"] = user.get("as-groups", [])
    lists |= {f"Extra-{quote(key, safe='')}": values for key, values in extra.items()}
    return lists if all(isinstance(values, list) for values in lists.values()) else None


def location(kubeconfig: str | None) -> str:
    """One or more absolute paths, separated as in `KUBECONFIG`."""
    parts = (kubeconfig or "~/.kube/config").split(os.pathsep)
    return os.pathsep.join(str(Path(part).expanduser().absolute()) for part in parts if part)


def current_context(kubeconfig: str | None) -> str:
    """Empty inside a pod that has no kubeconfig, or one without a current context."""
    return _current(_documents(kubeconfig), kubeconfig)


def load(kubeconfig: str | Tree | None, context: str = "") -> Context:
    """`kubeconfig` is a location, or a document that `project.clusters.kubeconfigs` has rebuilt."""
    if isinstance(kubeconfig, dict):
        return _chosen([(Path(), kubeconfig)], kubeconfig["current-context"], "The stored kubeconfig")
    documents, files = _documents(kubeconfig), location(kubeconfig)
    if not (name := context or _current(documents, kubeconfig)):
        return _of_pod()
    return replace(_chosen(documents, name, f"The kubeconfig {files}"), files=files)


def _unusable(source: str, reason: str) -> Unreachable:
    return Unreachable(f"{source} cannot be used: {reason.rstrip('.')}.")


def _documents(kubeconfig: str | None) -> list[tuple[Path, Tree]]:
    """Each with its folder. There are none only inside a pod."""
    files = [path for part in location(kubeconfig).split(os.pathsep) if (path := Path(part)).is_file()]
    if not files and (kubeconfig or not os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise Unreachable(
            f"No cluster is configured: there is no kubeconfig at {location(kubeconfig)}. "
            "Set KUBECONFIG, or start with --sandbox for a local cluster."
        )
    try:
        return [(path.parent, _parsed(path, path.read_bytes())) for path in files]
    except (Invalid, OSError) as error:
        raise Unreachable(f"The kubeconfig cannot be read: {error}") from None


@lru_cache(maxsize=8)
def _parsed(path: Path, content: bytes) -> Tree:
    """Every run of a hook or of Helm asks. The result is shared, so it must not be changed."""
    documents = yaml.load_all(content, str(path), _MAX_BYTES)
    if not all(isinstance(document, dict) for document in documents):
        raise Unreachable(f"The kubeconfig cannot be read: {path} is not a mapping of `key: value` lines.")
    boundary.hand_over(secret for document in documents for secret in _plugins_secrets(document))
    return merge(*documents)


def _plugins_secrets(document: Tree) -> Iterator[str]:
    """Helm and a hook's kubectl run the plugin too, and pass on what it says."""
    for entry in mappings_at(document, "users"):
        plugin = mapping_at(entry, "user", "exec")
        words = [str(word) for word in plugin["args"]] if isinstance(plugin.get("args"), list) else []
        yield from (word for previous, word in pairwise(words) if spotting.follows_a_secret_flag(previous, word))
        named = [word.lstrip("-").partition("=")[::2] for word in words]
        named += [(str(each.get("name")), str(each.get("value") or "")) for each in mappings_at(plugin, "env")]
        yield from (value for name, value in named if names.is_secret((name,), value))


def _current(documents: list[tuple[Path, Tree]], kubeconfig: str | None) -> str:
    """Here and in `_entry`, the first file to say it wins."""
    for _, document in documents:
        if name := document.get("current-context"):
            return str(name)
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        return ""
    raise Unreachable(f"The kubeconfig {location(kubeconfig)} has no current context.")


def _entry(documents: list[tuple[Path, Tree]], kind: str, name: object, source: str) -> Tree:
    for folder, document in documents:
        for entry in mappings_at(document, f"{kind}s"):
            if str(entry.get("name")) == str(name):
                return _anchored(mapping_at(entry, kind), folder)
    raise _unusable(source, f"it has no {kind} named {str(name or '')!r}")


def _anchored(given: Tree, folder: Path) -> Tree:
    """A relative path starts at the file that holds it."""
    fields = {key: copy.deepcopy(value) for key, value in given.items() if value not in (None, "", [], {})}
    fields |= {key: str(folder / str(fields[key])) for key in _PATHS if key in fields}
    if "/" in (command := str(mapping_at(fields, "exec").get("command"))):
        fields["exec"]["command"] = str(folder / command)
    return fields


def _chosen(documents: list[tuple[Path, Tree]], name: str, source: str) -> Context:
    context = _entry(documents, "context", name, source)
    cluster = _entry(documents, "cluster", context.get("cluster"), source)
    if "server" not in cluster:
        raise _unusable(source, f"the cluster {context['cluster']!r} has no `server`")
    chosen = Context(source, cluster, {}, str(context.get("namespace", "")), name)
    try:
        return replace(chosen, user=_entry(documents, "user", context.get("user"), source))
    except Unreachable:
        if "user" in context and chosen.is_secure:
            raise
        return chosen  # as for `kubectl proxy`, which brings the credentials


def _of_pod() -> Context:
    """It names the token's file, which the kubelet renews."""
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(POD_ACCOUNT / "ca.crt")}
    namespace = ""
    with suppress(OSError):
        namespace = (POD_ACCOUNT / "namespace").read_text().strip()
    return Context("The pod's service account", cluster, {"tokenFile": str(POD_ACCOUNT / "token")}, namespace)
