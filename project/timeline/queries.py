"""Finding entries, and what a page of them shows. Nothing here takes a query for each entry but the diffs."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

from django.db.models import Q, QuerySet, prefetch_related_objects

from project.accounts import confinement, scopes
from project.accounts.roles import Actor
from project.common import moments
from project.common.errors import Invalid, NotFound, Problem, require_choice
from project.common.names import label
from project.operations import queries as operations
from project.storage.transactions import storable
from project.timeline import kinds
from project.timeline.models import Entry
from project.web.authorship import CONTROLLER, HOOK, OUTSIDE

DIFF_SECONDS = 10  # for a whole page, since a diff may read the cluster
MAX_DIFF = 200_000


@dataclass(frozen=True)
class Filters:
    since: str = ""
    until: str = ""
    cluster: str = ""
    namespace: str = ""
    kind: str = ""
    by: str = ""
    target: str = ""


FILTERS = tuple(each.name for each in fields(Filters))


def search(actor: Actor, filters: Filters) -> QuerySet[Entry]:
    """Newest first."""
    since, until = moments.behind(filters.since, "`since`"), moments.behind(filters.until, "`until`")
    if since and until and since > until:
        raise Invalid("`since` is later than `until`. A duration counts back from now, so `since` is the longer one.")
    kind, by, target = (storable(text.strip()) for text in (filters.kind, filters.by, filters.target))
    require_choice("kind", kind, sorted(kinds.ALL))
    exact = {"at__gte": since, "at__lte": until, "kind": kind, "target": target}
    found = within_reach(actor).filter(**{field: value for field, value in exact.items() if value})
    if by:
        found = found.filter(Q(by=by) | Q(source=by) if by in (OUTSIDE, CONTROLLER, HOOK) else Q(by=by))
    return found.filter(_placed(filters.cluster.strip(), filters.namespace.strip()))


def _placed(cluster: str, namespace: str) -> Q:
    given = {"cluster": cluster, "namespace": namespace}
    if not (own := {field: label(name, f"`{field}`") for field, name in given.items() if name}):
        return Q()
    place = f"{f' {cluster}' * bool(cluster)}/{f'{namespace} ' * bool(namespace)}"
    return Q(**own) | Q(**dict.fromkeys(own, ""), places__contains=place)


def within_reach(actor: Actor) -> QuerySet[Entry]:
    """A limited person sees a rollout's entry if they see its operation."""
    if not actor.is_limited:
        return Entry.objects.all()
    rollouts = [each for reached in operations.spanning for each in reached(actor)]
    return Entry.objects.filter(scopes.reached(actor) | Q(namespace="", operation_id__in=rollouts))


def get_for(actor: Actor, entry_id: int) -> Entry:
    """One that is out of the actor's reach looks absent."""
    if not (entry := within_reach(actor).filter(id=entry_id).first()):
        raise NotFound(f"There is no change {entry_id}.")
    return completed([entry])[0]


def completed(entries: Iterable[Entry]) -> list[Entry]:
    """With their turns of health, and why they cannot be reverted."""
    entries, by_kind = list(entries), defaultdict(list)
    prefetch_related_objects(entries, "turns")
    for entry in entries:
        by_kind[entry.kind].append(entry)
    for name, alike in by_kind.items():
        obstacles = kinds.named(name).obstacles(alike)
        for entry in alike:
            entry.obstacle = obstacles.get(entry.id, "")
    return entries


def add_diffs(actor: Actor, entries: Sequence[Entry]) -> None:
    """One that cannot be made says why, and costs the others nothing."""
    deadline = time.monotonic() + DIFF_SECONDS
    for entry in entries:
        if time.monotonic() > deadline:
            entry.diff_error = f"The diffs before it took {DIFF_SECONDS} s. Ask for this change alone."
            continue
        try:
            with confinement.reading(actor):  # a list is paged after its route has returned
                diff = kinds.named(entry.kind).diff(entry)
        except Problem as problem:
            entry.diff_error = str(problem)
            continue
        if len(diff) > MAX_DIFF:
            kept = diff[:MAX_DIFF].rpartition("\n")[0]
            diff = f"{kept}\n@@ {len(diff) - len(kept):,} more characters are left out @@"
        entry.diff = diff
