"""What to hide in live objects, events and logs, which may hold more than one revision's secrets."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from project.clusters import access
from project.common.errors import Invalid, NotFound
from project.common.masking import Masker
from project.common.masking.places import leaves
from project.common.targets import Target
from project.common.trees import Tree
from project.operations import shown_logs
from project.operations.models import Operation
from project.storage import keys
from releases_app.helm import archives, store
from releases_app.helm.records import Damaged, Header
from releases_app.helm.sides import Side
from releases_app.helm.store import ReleaseRef

# A pod that no upgrade restarted still has the password that it started with.
REMEMBERED_REVISIONS = 10


def masker_for(release: ReleaseRef, history: list[Header]) -> Masker:
    return teach(keys.new_masker(), release, history)


def teach(masker: Masker, release: ReleaseRef, history: list[Header]) -> Masker:
    for header in [store.last_deployed(history), *history[-REMEMBERED_REVISIONS:]] if history else ():
        with suppress(Damaged, Invalid, NotFound):
            _secret_side(release, header.revision, header.secrecy).teach(masker)
    return masker


def unmask(
    values: Tree | None, release: ReleaseRef, history: list[Header], defaults: list[Tree]
) -> tuple[Tree | None, list[Side]]:
    """Puts back the secrets that were masked while editing, and says which revisions were read to find them."""
    masker = keys.new_masker()
    unread, read = list(history), list[Side]()
    for shown in defaults:
        masker.values(shown)
    while True:
        try:
            return masker.restore(values), [*read, Side(supplied=masker.supplied)]
        except Invalid:
            if not unread:
                # An export also masks a whole value that holds another release's secret.
                masker.remember([side.values for side in read])
                return masker.restore(values), [*read, Side(supplied=masker.supplied)]
        with suppress(Damaged):
            read.append(side := archives.side_of(release.read(unread.pop().revision)))
            side.teach(masker.forget_searched()).values(side.values)


@lru_cache(maxsize=64)
def _secret_side(release: ReleaseRef, revision: int, secrecy: tuple[str, ...]) -> Side:
    """Cached, since an open page asks every few seconds."""
    side = archives.side_of(release.read(revision))
    secrets = [item for item in side.objects if item.kind == "Secret"]
    hooks = [hook for hook in side.hooks if hook.get("kind") == "Secret"]
    public = {leaf.text for item in side.objects for leaf in leaves(item.body, is_object=True) if leaf.is_public}
    return replace(side, objects=secrets, hooks=hooks, names=sorted(public))


def _teach_for(operation: Operation, masker: Masker) -> None:
    target = Target.parse(operation.target)
    release = ReleaseRef(target.cluster, target.namespace, target.name)
    if not access.get(release.cluster).error:
        teach(masker, release, release.history())


shown_logs.register(shown_logs.Subject(_teach_for), "release")
