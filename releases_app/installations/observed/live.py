"""Reading an installation's objects from the cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from project.common.errors import Conflict
from project.common.trees import Tree
from project.kube.client import KubeClient, resource_path
from releases_app.installations import crd
from releases_app.installations.desired.objects import labels
from releases_app.installations.observed import ledger
from releases_app.installations.observed.ledger import Ledger
from releases_app.installations.observed.objects import CLAIM, CONFIG_MAP, KINDS, SECRET, Observed, label_of, name_of


def path_of(kind: str, namespace: str = "", name: str = "") -> str:
    return resource_path(*KINDS[kind], namespace, name)


@dataclass(kw_only=True)
class Live(Observed):
    """With the client, to ask for more."""

    client: KubeClient
    rehearsed: dict[str, Tree] = field(default_factory=dict)  # the answers to dry runs, by the digest of each

    @classmethod
    def read(cls, client: KubeClient, namespace: str, name: str, unread_shards: Sequence[str] = ()) -> Self:
        """Raises unless every list is whole: a failed read never counts as absence."""
        resource = client.find(crd.path(namespace, name))
        terms = [f"{key}={value}" for key, value in labels.selector(namespace, name).items()]
        if unread_shards:  # what belongs to no shard matches too
            terms.append(f"{labels.key('shard')} notin ({','.join(map(labels.value, unread_shards))})")
        found = {kind: client.items(path_of(kind, namespace), {"labelSelector": ",".join(terms)}) for kind in KINDS}
        return replace(cls.of(client, namespace, name, resource, found), unread_shards=unread_shards)

    @classmethod
    def of(
        cls, client: KubeClient, namespace: str, name: str, resource: Tree | None, found: Mapping[str, list[Tree]]
    ) -> Self:
        objects = {
            kind: {name_of(each): {"apiVersion": api_version, "kind": kind, **each} for each in found.get(kind, ())}
            for kind, (api_version, _) in KINDS.items()
        }
        kept = (objects[kind].get(ledger.name_of(name)) for kind in (CONFIG_MAP, SECRET))
        return cls(namespace, name, resource, objects, Ledger(*kept), client=client)

    def find(self, desired: Tree) -> Tree | None:
        """Also an object that lacks the installation's labels. One that belongs to someone else is refused."""
        kind, name = desired["kind"], name_of(desired)
        if found := self.get(kind, name):
            return found
        if not (found := self.client.find(path_of(kind, self.namespace, name))):
            return None
        # Claims and cluster secrets may be made in advance.
        is_free = kind in (CLAIM, SECRET) and label_of(found, "chi") in ("", self.name)
        if not (is_free or self.owns(found)):
            raise Conflict(f"The {kind} {name} exists and does not belong to this installation.")
        self.objects[kind][name] = found
        return found

    def has_any_claim(self, name: str) -> bool:
        """Whoever it belongs to. This asks the cluster."""
        return bool(self.client.find(path_of(CLAIM, self.namespace, name)))

    def reread(self, kind: str, name: str) -> Tree | None:
        if found := self.client.find(path_of(kind, self.namespace, name)):
            self.objects[kind][name] = found
        else:
            self.objects[kind].pop(name, None)
        return found
