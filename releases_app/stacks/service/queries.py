"""Reading stacks and rollouts, for pages and the API alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import Max

from project.accounts.roles import Actor
from project.common.errors import NotFound, Problem
from project.operations import limits
from project.operations import queries as operations
from project.operations.models import Operation
from project.operations.planning import listed
from project.operations.rollouts import PlannedStage
from project.storage.transactions import storable
from releases_app.releases.models import Release
from releases_app.releases.observed import value_history
from releases_app.stacks.models import Member, Placement, Rollout, Stack
from releases_app.stacks.observed import sync
from releases_app.stacks.operations.requests import RolloutMemo
from releases_app.stacks.plan import drafts

MOST_EXPLAINED = 20  # each takes a reading of its release's history


@dataclass(frozen=True)
class Declared:
    """A release of a stack in one cluster."""

    member: Member
    release: Release | None
    state: str
    why: str
    changed_by: str = ""

    @property
    def installed_chart(self) -> str:
        release = self.release
        return f"{release.chart} {release.chart_version}" if release and release.status != "uninstalled" else ""

    @property
    def in_sync(self) -> bool:
        return self.state == sync.IN_SYNC


@dataclass(frozen=True)
class Standing:
    stack: Stack
    releases: list[Declared]
    operation: Operation | None  # its latest rollout
    orphans: Sequence[Release] = ()  # only `get` finds them

    @property
    def state(self) -> str:
        return max((each.state for each in self.releases), key=sync.STATES.index, default=sync.IN_SYNC)

    @property
    def in_sync(self) -> bool:
        return self.state == sync.IN_SYNC

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(each.state for each in self.releases))


@dataclass(frozen=True)
class Progress:
    rollout: Rollout
    operation: Operation
    stages: list[PlannedStage]
    placements: list[Placement]
    healthy_since: datetime | None  # of the stage that is soaking


def search(actor: Actor, q: str = "") -> list[Standing]:
    """A limited actor sees the stacks of which it reaches every release."""
    stacks = Stack.objects.filter(is_forgotten=False, name__icontains=storable(q.strip()))
    return _standings(actor, list(stacks), list(Member.objects.filter(stack__in=stacks).select_related("cluster")))


def get(actor: Actor, name: str) -> Standing:
    """With a fresh look at its objects, unless a rollout is changing them, and with who changed what."""
    stacks = list(Stack.objects.filter(is_forgotten=False, name=storable(name)))
    members = list(Member.objects.filter(stack__in=stacks).select_related("cluster"))
    if not stacks or not _reaches(actor, members):
        raise NotFound(f"There is no stack named {name[:100]}.")
    if name not in sync.rolling():
        sync.check_objects(members)
    (found,) = _standings(actor, stacks, members)
    odd = {each.member.id for each in [one for one in found.releases if one.state == sync.OUT_OF_SYNC][:MOST_EXPLAINED]}
    releases = [_explained(each) if each.member.id in odd else each for each in found.releases]
    orphans = [each for each in sync.orphans(name) if actor.reaches(each.cluster_id, each.namespace)]
    return replace(found, releases=releases, orphans=orphans)


def progress(actor: Actor, operation_id: int, *, with_plans: bool = False) -> Progress:
    operation = operations.get_for(actor, operation_id)
    if not (rollout := Rollout.objects.filter(operation=operation).first()):
        raise NotFound(f"Operation {operation_id} is not a rollout.")
    large = [f"{child}__{field}" for child in ("operation", "test", "undo") for field in ("request", "plan", "memo")]
    rows = rollout.placements.select_related("operation", "test", "undo").defer("wish", "request", *large)
    placements = list(rows if with_plans else rows.defer("plan"))
    for each in placements if with_plans else ():
        shown = each.operation if each.operation and each.operation.needs_approval else None  # it has a newer plan
        carrier = shown or Operation(cluster=each.cluster, plan=each.plan)
        each.plan = limits.shown_to(actor, carrier).plan or each.plan
    stages = drafts.Draft(rollout, placements).stages()
    soak = None if operation.is_finished else RolloutMemo.read(operation.memo).soak
    return Progress(rollout, operation, stages, placements, soak.since if soak else None)


def _reaches(actor: Actor, members: Sequence[Member]) -> bool:
    return not actor.is_limited or (bool(members) and all(actor.reaches(m.cluster_id, m.namespace) for m in members))


def _standings(actor: Actor, stacks: Sequence[Stack], members: Sequence[Member]) -> list[Standing]:
    by_stack: dict[str, list[Declared]] = defaultdict(list)
    for member, release, found in sync.of_members(members):
        editors = sorted({each["by"] for each in member.drift} - {""}) if found.state == sync.OUT_OF_SYNC else []
        by_stack[member.stack_id].append(Declared(member, release, found.state, found.why, ", ".join(editors)))
    rollouts = operations.within_reach(Operation.objects.filter(target__in=[s.target.key for s in stacks]), actor)
    newest = rollouts.order_by().values("target").annotate(newest=Max("id")).values("newest")
    latest = {each.target: each for each in Operation.objects.brief().filter(id__in=newest)}
    return [
        Standing(stack, by_stack[stack.name], latest.get(stack.target.key))
        for stack in stacks
        if _reaches(actor, [each.member for each in by_stack[stack.name]])
    ]


def _explained(declared: Declared) -> Declared:
    if not (release := declared.release) or release.declared or release.status == "uninstalled":
        return declared
    with suppress(Problem):
        for edit in value_history.edits(release.ref)[:1]:
            paths = listed(change.path for change in edit.changes)
            why = " ".join(filter(None, [declared.why, edit.note, paths and f"It changed the values {paths}."]))
            return replace(declared, why=why, changed_by=edit.author.name)
    return declared
