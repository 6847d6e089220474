"""Reading one release's records from the cluster itself. Decisions never rest on the mirror, which may lag."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.utils import timezone

from project.clusters import access
from project.common.errors import Conflict, Invalid, NotFound
from project.common.masking import boundary
from project.common.targets import Target
from project.common.trees import Tree
from project.kube import writes
from project.kube.client import METADATA_LIST, resource_path
from project.kube.errors import ignoring
from releases_app.helm import archives, manifests, records
from releases_app.helm.records import Header, Record

NAMES_PER_REQUEST = 50  # a record can be a megabyte


def headers_in(cluster: str, namespace: str, name: str = "") -> list[Header]:
    """Oldest revision first."""
    selectors = {**records.SELECTORS, **({"labelSelector": f"owner=helm,name={name}"} if name else {})}
    secrets = access.client(cluster).items(resource_path("v1", "secrets", namespace), selectors, METADATA_LIST)
    return _oldest_first(secrets)


def installed_in(cluster: str, namespace: str) -> set[tuple[str, str]]:
    """The namespace and the name of each release. An empty namespace means all."""
    selectors = {**records.SELECTORS, "labelSelector": "owner=helm,status!=superseded"}
    secrets = access.client(cluster).items(resource_path("v1", "secrets", namespace), selectors, METADATA_LIST)
    statuses = {(each.namespace, each.name): each.status for each in _oldest_first(secrets)}
    return {place for place, status in statuses.items() if status != "uninstalled"}


def any_in_config_maps(cluster: str, namespace: str, name: str = "") -> bool:
    selector = {"labelSelector": f"owner=helm,{f'name={name},' * bool(name)}status notin (uninstalled,superseded)"}
    with ignoring(403):
        return bool(access.client(cluster).items(resource_path("v1", "configmaps", namespace), selector, METADATA_LIST))
    return False


def histories_in(cluster: str, namespace: str, names: Sequence[str]) -> dict[str, list[Header]]:
    """As `ReleaseRef.history` of each, in one request for many."""
    client, found = access.client(cluster), {name: list[Header]() for name in names}
    for start in range(0, len(names), NAMES_PER_REQUEST):
        selectors = {**records.SELECTORS, "labelSelector": _naming(names[start : start + NAMES_PER_REQUEST])}
        for header in _oldest_first(client.items(resource_path("v1", "secrets", namespace), selectors, METADATA_LIST)):
            found.get(header.name, []).append(header)
    return found


def _naming(names: Sequence[str]) -> str:
    return f"owner=helm,name in ({','.join(names)})"


def settled_in(
    cluster: str, namespace: str, names: Sequence[str], known: Mapping[str, list[Header]] | None = None
) -> Iterator[Record]:
    """The newest record of each of these releases, where that is deployed. It takes two requests for many."""
    client, path = access.client(cluster), resource_path("v1", "secrets", namespace)
    for start in range(0, len(names), NAMES_PER_REQUEST):
        some = names[start : start + NAMES_PER_REQUEST]
        histories = known or histories_in(cluster, namespace, some)
        for secret in client.items(path, {**records.SELECTORS, "labelSelector": f"{_naming(some)},status=deployed"}):
            if (header := records.header(secret)) and [header] == histories.get(header.name, [])[-1:]:
                with suppress(records.Damaged):
                    yield records.decode(secret)


def _oldest_first(secrets: list[Tree]) -> list[Header]:
    return sorted(filter(None, map(records.header, secrets)), key=lambda header: header.revision)


def last_deployed(history: list[Header]) -> Header:
    """What Helm upgrades from: the last deployed revision, or the newest if there is none."""
    return next((header for header in reversed(history) if header.status == "deployed"), history[-1])


def surplus(history: list[Header], limit: int, spared: Collection[int] = ()) -> list[Header]:
    """The records beyond the limit. While a change keeps failing, its attempts go before any good revision does."""
    if not limit or len(history) <= limit:
        return []
    good = [header for header in history if header.is_good]
    needed = {*spared, history[-1].revision, last_deployed(history).revision, *(each.revision for each in good[-1:])}
    candidates = [header for header in history if header.revision not in needed]
    if not history[-1].is_good:
        candidates.sort(key=lambda header: header.is_good)
    return candidates[: len(history) - limit]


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
    def target(self) -> Target:
        return Target.release(self.cluster, self.namespace, self.name)

    @property
    def key(self) -> str:
        return self.target.key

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

    def only(self, revision: int) -> list[Header]:
        """That part of its history. For the whole, the API server goes through all Secrets of the namespace."""
        secret = access.client(self.cluster).find(self._path(revision))
        return _oldest_first([secret] if secret else [])

    def existing_history(self) -> list[Header]:
        if not (history := self.history()):
            raise NotFound(f"There is no release {self} in the cluster {self.cluster}.")
        return history

    def read(self, revision: int) -> Record:
        record = records.decode(self._secret(revision))
        boundary.note(record.header.secrecy, lambda masker: archives.side_of(record).teach(masker))
        return record

    def mark_failed(self, seen: Header, why: str, manifest: str | None = None) -> None:
        secret = self._secret(seen.revision)
        if secret["metadata"]["resourceVersion"] != seen.resource_version:
            moved_on = Conflict(f"Revision {seen.revision} of {self} changed while it was being unlocked.")
            moved_on.transient = True
            raise moved_on
        unlocked = records.marked_failed(secret, why, timezone.now(), manifest)
        access.client(self.cluster).replace(self._path(seen.revision), unlocked)

    def add_copy(self, of: Header, revision: int, payload: Tree, description: str, labels: Mapping[str, str]) -> Header:
        """As for Helm, the server's refusal of a name that is taken keeps two writers apart."""
        body = records.copy_of(self._secret(of.revision), revision, payload, description, labels, timezone.now())
        with ignoring(409):
            added = access.client(self.cluster).create(resource_path("v1", "secrets", self.namespace), body)
            return records.decode(added).header
        taken = Conflict(f"Someone else has just added revision {revision} to {self}.")
        taken.transient = True
        raise taken

    def supersede(self, seen: Header) -> None:
        marked = records.superseded(self._secret(seen.revision), timezone.now())
        access.client(self.cluster).replace(self._path(seen.revision), marked)

    def sign_rollback(self, revision: int, by: str) -> None:
        """`helm rollback` takes no description, and Helm drops a record's annotations when it supersedes it."""
        if signed := records.signed_rollback(self._secret(revision), by):
            access.client(self.cluster).replace(self._path(revision), signed)

    def set_gate(self, revision: int, state: str, cause: str = "") -> None:
        """As a whole write, which is all that Helm's own rights are sure to allow."""
        metadata = (secret := self._secret(revision))["metadata"]
        metadata["labels"] |= {records.GATE_LABEL: state, records.GATED_LABEL: str(revision)}
        annotations = {**metadata.get("annotations", {}), records.GATE_CAUSE_ANNOTATION: cause}
        metadata["annotations"] = {key: value for key, value in annotations.items() if value}
        access.client(self.cluster).replace(self._path(revision), secret)

    def label(self, seen: Header, labels: Mapping[str, str]) -> None:
        if (metadata := (secret := self._secret(seen.revision))["metadata"])["uid"] != seen.uid:
            raise Conflict(f"The release {self} was replaced.")
        metadata["labels"] |= labels
        access.client(self.cluster).replace(self._path(seen.revision), secret)

    def forget(self, header: Header) -> None:
        """Deletes the record of an old revision."""
        writes.delete_exactly(access.client(self.cluster), self._path(header.revision), header.uid)

    def is_kept_in_config_maps(self) -> bool:
        """Whether Helm has a release of this name under `HELM_DRIVER=configmap`. False if that may not be read."""
        return any_in_config_maps(self.cluster, self.namespace, self.name)

    def _path(self, revision: int) -> str:
        return resource_path("v1", "secrets", self.namespace, records.secret_name(self.name, revision))

    def _secret(self, revision: int) -> Tree:
        if revision < 1 or not (secret := access.client(self.cluster).find(self._path(revision))):
            raise NotFound(f"The release {self} has no revision {revision}.")
        return secret
