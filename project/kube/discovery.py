"""Which URL serves a kind."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from project.common.errors import Invalid, Problem, Unavailable
from project.common.trees import digest
from project.kube.client import KubeClient, Object, resource_path
from project.kube.errors import ApiError, Unreachable

# A hit can go stale too: a CRD may drop a version, or come back with another scope.
CACHE_SECONDS = 60.0

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")


class UnknownKind(Problem):
    code = "unknown-kind"
    title = "The cluster does not serve this kind"
    transient = True  # its CRD may be on the way


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        namespace = namespace if self.namespaced else ""
        # The transport resolves these, so that a request for an object would reach its namespace instead.
        if {namespace, name, subresource} & {".", ".."}:
            raise Invalid("`.` and `..` are not names in Kubernetes.")
        path = resource_path(self.api_version, self.plural, namespace, name)
        return f"{path}/{quote(subresource, safe='')}" if subresource else path


class _Catalogue:
    """What one server has said so far. Entries are only ever added whole, so threads and forks need no lock."""

    def __init__(self) -> None:
        self.expires = time.monotonic() + CACHE_SECONDS
        self.resolved: dict[tuple[str, str], Resource] = {}
        self._documents: dict[str, Object] = {}

    def search(self, client: KubeClient, kind: str, api_version: str) -> Resource:
        wanted = kind.lower()
        abbreviated = None
        broken: dict[str, Problem] = {}
        for version in [api_version] if api_version else self._versions(client):
            try:
                entries = self._entries(client, version)
            except (ApiError, Unreachable) as error:
                if version == "v1" or (api_version and isinstance(error, Unreachable)):
                    raise
                broken[version] = error
                continue
            for entry in entries:
                resource = Resource(version, entry["kind"], entry["name"], bool(entry.get("namespaced")))
                if wanted in (resource.kind.lower(), resource.plural, entry.get("singularName") or resource.plural):
                    return resource
                if wanted in (entry.get("shortNames") or ()):
                    abbreviated = abbreviated or resource  # counts only if nothing has this as its full name
        if abbreviated:
            return abbreviated
        if broken:
            raise Unavailable(
                f"Cannot tell whether the cluster serves the kind {kind}, because {', '.join(broken)} "
                f"cannot be read. {next(iter(broken.values()))}"
            )
        raise UnknownKind(f"The cluster serves no kind {kind}{f' in {api_version}' if api_version else ''}.")

    def everything(self, client: KubeClient) -> set[str]:
        found = set()
        for version in self._versions(client):
            found.add(version)
            with suppress(ApiError):  # an aggregated API that is down
                found |= {f"{version}/{entry['kind']}" for entry in self._entries(client, version)}
        return found

    def _versions(self, client: KubeClient) -> Iterator[str]:
        """In the server's order of priority. A kind may be absent from its group's preferred version."""
        yield "v1"
        if "/apis" not in self._documents:
            self._documents["/apis"] = client.get("/apis")
        for group in self._documents["/apis"].get("groups") or []:
            versions = [group.get("preferredVersion"), *(group.get("versions") or [])]
            yield from dict.fromkeys(version["groupVersion"] for version in versions if version)

    def _entries(self, client: KubeClient, version: str) -> list[Object]:
        path = "/api/v1" if version == "v1" else f"/apis/{version}"
        if path not in self._documents:
            self._documents[path] = client.find(path) or {}
        return [entry for entry in self._documents[path].get("resources") or [] if "/" not in entry["name"]]


_catalogues: dict[str, _Catalogue] = {}


def resolve(client: KubeClient, kind: str, api_version: str = "") -> Resource:
    """`kind` may also be a plural, singular or short name, in any letter case."""
    if api_version and not _API_VERSION.fullmatch(api_version):
        raise UnknownKind(f"{api_version!r} is not an API version such as v1 or apps/v1.")
    key = (kind.lower(), api_version)
    catalogue = _catalogues.get(client.server)
    if catalogue and time.monotonic() < catalogue.expires:
        try:
            if key not in catalogue.resolved:
                catalogue.resolved[key] = catalogue.search(client, kind, api_version)
            return catalogue.resolved[key]
        except Unreachable:
            raise
        except (UnknownKind, Unavailable):
            pass  # it may have appeared since
    catalogue = _Catalogue()
    catalogue.resolved[key] = catalogue.search(client, kind, api_version)
    _catalogues[client.server] = catalogue
    return catalogue.resolved[key]


def api_versions(client: KubeClient) -> set[str]:
    """What a chart's `.Capabilities.APIVersions` holds: each `group/version`, and each `group/version/Kind`."""
    return _Catalogue().everything(client)


def fingerprint(client: KubeClient) -> str:
    """Of the server's version and all that it serves, in two requests. Empty before Kubernetes 1.30."""
    served = client.get("/apis", accept="application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,*/*")
    return digest(client.version(), served) if served.get("kind") == "APIGroupDiscoveryList" else ""


def forget(client: KubeClient) -> None:
    """For a caller that has just changed what the server serves."""
    _catalogues.pop(client.server, None)
