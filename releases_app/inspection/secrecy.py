"""What to hide in live objects, events and logs, which may hold more than one revision's secrets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from project.clusters import access
from project.common.errors import Invalid, NotFound
from project.common.masking import Masker
from project.common.masking.places import leaves
from project.common.trees import Tree, at, mapping_at
from project.kube.client import KubeClient
from project.operations import shown_logs
from project.operations.models import Operation
from project.storage import keys
from releases_app.helm import live, store
from releases_app.helm.manifests import Rendered
from releases_app.helm.plans import Side
from releases_app.helm.records import Damaged, Header
from releases_app.helm.store import ReleaseRef

# A pod that no upgrade restarted still has the password that it started with.
REMEMBERED_REVISIONS = 10

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def masker_for(release: ReleaseRef, history: list[Header]) -> Masker:
    return teach(keys.new_masker(), release, history)


def teach(masker: Masker, release: ReleaseRef, history: list[Header]) -> Masker:
    for header in [store.last_deployed(history), *history[-REMEMBERED_REVISIONS:]] if history else ():
        with suppress(Damaged, Invalid, NotFound):
            _secret_side(release, header.revision, header.uid).teach(masker)
    return masker


def learn_live(masker: Masker, client: KubeClient, objects: Sequence[Rendered], pods: Sequence[Tree]) -> None:
    """The release's Secrets as they are now, and any other that these pods are given."""
    masker.learn_names(*(item.name for item in objects))
    used = {(pod["metadata"]["namespace"], name) for pod in pods for name in _secret_names(pod.get("spec"))}
    used |= {(item.namespace, item.name) for item in objects if item.kind == "Secret" and item.name}
    stubs = (Rendered({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}, ns, "") for ns, name in used)
    observed = live.read(client, stubs)
    if passing := next((each.problem for each in observed if each.problem and each.problem.transient), None):
        raise passing  # rather than show what may be a secret
    masker.learn_objects(each.live for each in observed if each.live)


def tidied(obj: Tree) -> Tree:
    """Without the server's bookkeeping, and without kubectl's copy of the object, where a secret is mere text."""
    metadata = {key: value for key, value in obj["metadata"].items() if key not in ("managedFields", "annotations")}
    annotations = mapping_at(obj, "metadata", "annotations")
    if kept := {key: value for key, value in annotations.items() if key != _LAST_APPLIED}:
        metadata["annotations"] = kept
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **obj, "metadata": metadata}


@lru_cache(maxsize=64)
def _secret_side(release: ReleaseRef, revision: int, uid: str) -> Side:
    """Cached by the record's uid, since an open page asks every few seconds and a revision's secrets never change."""
    side = Side.of(release.read(revision))
    secrets = [item for item in side.objects if item.kind == "Secret"]
    hooks = [hook for hook in side.hooks if hook.get("kind") == "Secret"]
    public = {leaf.text for item in side.objects for leaf in leaves(item.body, is_object=True) if leaf.is_public}
    return replace(side, objects=secrets, hooks=hooks, names=sorted(public))


def _teach_for(operation: Operation, masker: Masker) -> None:
    release = ReleaseRef(*operation.target.partition(":")[2].split("/"))
    if not access.get(release.cluster).error:
        teach(masker, release, release.history())


shown_logs.register(shown_logs.Subject(_teach_for), "release")


def _secret_names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        names = [value.get("secretName"), *(at(value, key, "name") for key in ("secretKeyRef", "secretRef", "secret"))]
        yield from (name for name in names if isinstance(name, str) and name)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secret_names(item)
