"""Whether releases are as their stacks declare them. Records come from the mirror, and objects from the cluster."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from project.accounts.roles import COMMAND_LINE
from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import Tree, mappings_at
from project.live import feed
from project.operations.models import Operation
from project.operations.planning import listed
from project.storage import keys
from project.storage.transactions import writing
from releases_app.helm import drift, field_sets, store
from releases_app.helm.store import ReleaseRef
from releases_app.releases.models import Release
from releases_app.stacks.models import TOPIC, Member, Stack
from releases_app.stacks.observed import standing

IN_SYNC, PENDING, UNKNOWN, OUT_OF_SYNC = STATES = ("in sync", "pending", "unknown", "out of sync")  # best to worst
ORPHAN = "orphan"


@dataclass(frozen=True)
class Sync:
    stack: str
    state: str
    why: str = ""


def judge(member: Member, release: Release | None, *, is_rolling: bool) -> tuple[str, str]:
    """The state, and why."""
    if member.cluster.is_stale(member.namespace) or not member.cluster.listed_at:
        return UNKNOWN, f"The cluster {member.cluster_id} cannot be read."
    if not (why := _difference(member, release)):
        unread = [each["what"] for each in member.drift if each.get("is_unread")]
        return (UNKNOWN, f"{listed(unread)}.") if unread else (IN_SYNC, "")
    return (PENDING, "A rollout is under way.") if is_rolling else (OUT_OF_SYNC, why)


def _difference(member: Member, release: Release | None) -> str:
    if not release or release.status == "uninstalled":
        return "It is not installed."
    if release.status != "deployed" or release.damage:
        return f"Revision {release.revision} is {release.shown_status}."
    if release.is_at_gate:
        return f"Revision {release.revision} has not passed its health gate."
    if release.declared != member.fingerprint or release.stack != member.stack_id:
        if release.declared:
            return f"Revision {release.revision} is from an earlier state of the stack."
        return f"Revision {release.revision} is not from the stack's file."
    edits = [each["what"] for each in member.drift if not each.get("is_unread")]
    return f"{listed(edits)}." if edits else ""


def rolling() -> set[str]:
    """The stacks that have a rollout under way."""
    begun = Operation.objects.unfinished().filter(target__startswith="stack:", started_at__isnull=False)
    return {Target.parse(target).name for target in begun.values_list("target", flat=True)}


def of_members(members: Iterable[Member]) -> list[tuple[Member, Release | None, Sync]]:
    """Select each member's cluster with it."""
    members, busy = list(members), rolling()
    near = Release.objects.filter(cluster__in={m.cluster_id for m in members}, name__in={m.name for m in members})
    releases = {each.key: each for each in near}
    pairs = ((member, releases.get(member.ref.key)) for member in members)
    return [(m, found, Sync(m.stack_id, *judge(m, found, is_rolling=m.stack_id in busy))) for m, found in pairs]


def of_rows(releases: Sequence[Release]) -> dict[str, Sync]:
    """By `Release.key`, for those that a stack declares or has left behind."""
    if not (stacks := set(Stack.objects.filter(is_forgotten=False).values_list("name", flat=True))):
        return {}
    near = Member.objects.filter(cluster__in={r.cluster_id for r in releases}, name__in={r.name for r in releases})
    members, busy, found = {each.ref.key: each for each in near.select_related("cluster")}, rolling(), {}
    for release in releases:
        if member := members.get(release.key):
            found[release.key] = Sync(member.stack_id, *judge(member, release, is_rolling=member.stack_id in busy))
        elif release.stack in stacks and release.status != "uninstalled":
            found[release.key] = Sync(release.stack, ORPHAN, "It has left the stack's file.")
    return found


def orphans(stack: str) -> list[Release]:
    """Newest first."""
    labelled = list(Release.objects.filter(stack=stack).exclude(status="uninstalled").order_by("-id"))
    declared = Member.objects.filter(name__in={each.name for each in labelled})
    taken = set(declared.values_list("cluster", "namespace", "name"))
    return [each for each in labelled if (each.cluster_id, each.namespace, each.name) not in taken]


def check_objects(members: Sequence[Member]) -> None:
    """Compares their objects with their manifests, and notes what it finds in each."""
    by_ref = {member.ref: member for member in members if not member.cluster.is_stale(member.namespace)}
    looks = standing.by_namespace(COMMAND_LINE, by_ref, _edits)
    if news := {by_ref[ref]: edits for look in looks for ref, edits in look.items() if edits != by_ref[ref].drift}:
        with writing():
            for member, edits in news.items():
                member.drift = edits
                Member.objects.filter(id=member.id).update(drift=edits)
            feed.publish(TOPIC)


def _edits(cluster: str, namespace: str, releases: list[ReleaseRef]) -> dict[ReleaseRef, list[Tree]]:
    try:
        objects = {}
        for record in store.settled_in(cluster, namespace, [each.name for each in releases]):
            with suppress(Problem):
                objects[record.header.name] = record.objects
        found = standing.drifted(cluster, objects)
    except Problem:
        return {release: [{"what": "Its objects cannot be read", "by": "", "is_unread": True}] for release in releases}
    return {release: [_edit(each) for each in found.get(release.name, ())] for release in releases}


def _edit(finding: drift.Finding) -> Tree:
    name = f"{finding.item.kind} {finding.item.name}"
    if finding.problem:
        return {"what": f"{name} cannot be read", "by": "", "is_unread": True}
    if finding.state == "missing":
        return {"what": f"{name} was deleted", "by": ""}
    writers = [
        (str(each.get("time")), str(each.get("manager")))
        for each in mappings_at(finding.live, "metadata", "managedFields")
        if each.get("subresource") != "status" and each.get("manager") != field_sets.HELM
    ]
    paths = listed(finding.entry(keys.new_masker())["paths"])
    return {"what": f"{name} was edited at {paths}", "by": max(writers, default=("", ""))[1]}
