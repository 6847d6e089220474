"""Reading one release's records from the cluster itself. Decisions never rest on the mirror, which may lag."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.utils import timezone

from project.clusters import access
from project.common.errors import Conflict, Invalid, NotFound
from project.common.trees import Tree
from project.kube.client import METADATA_LIST, resource_path
from releases_app.helm import manifests, records
from releases_app.helm.records import Header, Record

NAMES_PER_REQUEST = 50  # a record can be a megabyte


def headers_in(cluster: str, namespace: str, name: str = "") -> list[Header]:
    """Oldest revision first."""
    selectors = {**records.SELECTORS, **({"labelSelector": f"owner=helm,name={name}"} if name else {})}
    secrets = access.client(cluster).items(resource_path("v1", "secrets", namespace), selectors, METADATA_LIST)
    return _oldest_first(secrets)


def settled_in(cluster: str, namespace: str, names: Sequence[str]) -> Iterator[Record]:
    """The newest record of each of these releases, where that is deployed. It takes two requests for many."""
    client, path = access.client(cluster), resource_path("v1", "secrets", namespace)
    for start in range(0, len(names), NAMES_PER_REQUEST):
        named = f"owner=helm,name in ({','.join(names[start : start + NAMES_PER_REQUEST])})"
        listed = client.items(path, {**records.SELECTORS, "labelSelector": named}, METADATA_LIST)
        newest = {header.name: header for header in _oldest_first(listed)}
        for secret in client.items(path, {**records.SELECTORS, "labelSelector": f"{named},status=deployed"}):
            if (header := records.header(secret)) and header == newest.get(header.name):
                with suppress(records.Damaged):
                    yield records.decode(secret)


def _oldest_first(secrets: list[Tree]) -> list[Header]:
    return sorted(filter(None, map(records.header, secrets)), key=lambda header: header.revision)


def last_deployed(history: list[Header]) -> Header:
    """What Helm upgrades from: the last deployed revision, or the newest if there is none."""
    return next((header for header in reversed(history) if header.status == "deployed"), history[-1])


@dataclass(frozen=True)
class ReleaseRef:
    cluster: str
    namespace: str
    name: str

    def __post_init__(self) -> None:
        # These go into selectors, paths and command lines.
        if not all(len(part) <= 63 and records.NAME.fullmatch(part) for part in (self.namespace, self.name)):
            raise NotFound(f"There is no release {self}: names hold only lower-case letters, digits, `-` and `.`.")

    @classmethod
    def new(cls, cluster: str, namespace: str, name: str) -> "ReleaseRef":
        """For names that someone has just typed."""
        namespace, name = namespace.strip(), name.strip()
        rule = "lower-case letters, digits and `-`, and starts and ends with a letter or digit"
        if len(name) > 53 or not records.NAME.fullmatch(name):
            raise Invalid(f"A release's name has 1 to 53 {rule}.")
        if len(namespace) > 63 or "." in namespace or not records.NAME.fullmatch(namespace):
            raise Invalid(f"A namespace has 1 to 63 {rule}.")
        return cls(cluster, namespace, name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def key(self) -> str:
        """Its lane, its operations' target and its live topic."""
        return f"release:{self.cluster}/{self}"

    @property
    def annotations(self) -> dict[str, str]:
        """What marks an object as this release's."""
        return dict(zip(manifests.RELEASE_ANNOTATIONS, (self.namespace, self.name), strict=True))

    def other_owner_of(self, live: Tree | None) -> str:
        """The release that has taken this object over, if one has."""
        owner = manifests.release_marked_on(live)
        return "/".join(owner) if all(owner) and owner != [self.namespace, self.name] else ""

    def reference(self, header: Header) -> Tree:
        """What an Event about this revision points to."""
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "namespace": self.namespace,
            "name": header.secret_name,
            "uid": header.uid,
        }

    def history(self) -> list[Header]:
        """Empty only if the cluster says that there is no such release."""
        return headers_in(self.cluster, self.namespace, self.name)

    def existing_history(self) -> list[Header]:
        if not (history := self.history()):
            raise NotFound(f"There is no release {self} in the cluster {self.cluster}.")
        return history

    def read(self, revision: int) -> Record:
        return records.decode(self._secret(revision))

    def mark_failed(self, seen: Header, why: str, manifest: str | None = None) -> None:
        secret = self._secret(seen.revision)
        if secret["metadata"]["resourceVersion"] != seen.resource_version:
            moved_on = Conflict(f"Revision {seen.revision} of {self} changed while it was being unlocked.")
            moved_on.transient = True
            raise moved_on
        unlocked = records.marked_failed(secret, why, timezone.now(), manifest)
        access.client(self.cluster).replace(self._path(seen.revision), unlocked)

    def set_label(self, revision: int, key: str, value: str) -> None:
        """As a whole write, which is all that Helm's own rights are sure to allow."""
        secret = self._secret(revision)
        secret["metadata"]["labels"][key] = value
        access.client(self.cluster).replace(self._path(revision), secret)

    def _path(self, revision: int) -> str:
        return resource_path("v1", "secrets", self.namespace, f"sh.helm.release.v1.{self.name}.v{revision}")

    def _secret(self, revision: int) -> Tree:
        if revision < 1 or not (secret := access.client(self.cluster).find(self._path(revision))):
            raise NotFound(f"The release {self} has no revision {revision}.")
        return secret
