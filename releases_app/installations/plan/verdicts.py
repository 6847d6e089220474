"""What is to be done to one host, and why."""

from collections.abc import Collection
from dataclasses import dataclass, field

from project.common.trees import at, changed_paths, digest
from project.kube.status_fields import is_going
from project.operations.planning import listed
from releases_app.installations.desired.manifest.model import Host
from releases_app.installations.desired.objects import storage, volume_check
from releases_app.installations.observed import membership
from releases_app.installations.observed.objects import CLAIM, STATEFUL_SET, Observed, label_of, name_of
from releases_app.installations.plan import differences
from releases_app.installations.plan.differences import CREATE, RECREATE, Difference
from releases_app.installations.plan.goal import FACTS_NOTE, RESTART_NOTE, Goal, HostObjects

ADD, RELOAD, RESTART, REBUILD = "add", "reload", "restart", "rebuild"
STOP, START, REMOVE, KEEP = "stop", "start", "remove", "keep"


@dataclass(frozen=True)
class Verdict:
    host: Host
    objects: HostObjects
    action: str = KEEP
    reasons: list[str] = field(default_factory=list)
    changes: list[Difference] = field(default_factory=list)
    replaces_pod: bool = False
    leaves_volume: bool = False  # its next pod starts on another disk


def fingerprint(seen: Observed, objects: HostObjects) -> str:
    return digest(differences.fingerprint(seen, objects.all), objects.facts)


def is_broken(goal: Goal, seen: Observed, host: Host) -> bool:
    """Whether it will not come back without a rollout."""
    live = seen.get(STATEFUL_SET, host.stateful_set)
    is_down = at(live, "spec", "replicas") != 1 or not membership.has_data(seen, host.stateful_set)
    return is_down and not goal.installation.is_stopped


def is_in_order(goal: Goal, seen: Observed, starting: Collection[str]) -> bool:
    """Whether each host of the shards that were read has its data, and its pod unless that is `starting`.

    If not, what seems to be missing may only carry the label of another shard.
    """
    return not goal.installation.is_stopped and all(
        not is_broken(goal, seen, host) and (name in starting or seen.pod(name))
        for name, host in goal.hosts.items()
        if host.shard not in seen.unread_shards
    )


def is_settled(goal: Goal, seen: Observed, host: Host, objects: HostObjects) -> bool:
    """Asks the cluster nothing. False does not yet mean that anything has to change."""
    name = host.stateful_set
    record, pod = membership.record_of(seen, name), seen.pod(name)
    is_unrouted = bool(pod) and not is_going(pod) and label_of(pod, "ready") != "yes"
    is_amiss = record.is_out or record.is_starting or is_unrouted or seen.is_outdated(name)
    return record.settled == fingerprint(seen, objects) and not (is_amiss or is_broken(goal, seen, host))


def has_service(seen: Observed, stateful_set: str, objects: HostObjects) -> bool:
    """As `is_settled`, for its Service alone."""
    return membership.record_of(seen, stateful_set).service == differences.fingerprint(seen, [objects.service])


def decide(
    goal: Goal, seen: Observed, host: Host, objects: HostObjects, found: list[Difference], restarts: list[str]
) -> Verdict:
    """`restarts` are the reasons to replace its pod."""
    of_pod = next(each for each in found if each.body["kind"] == STATEFUL_SET)
    changes, record = [each for each in found if each.action], membership.record_of(seen, host.stateful_set)
    volume = record.volume or membership.volume_of(goal.installation, host, seen)
    moves = membership.claim_of(volume) not in ("", storage.data_claim(goal.installation, host))
    leaves_volume = bool(restarts) and (moves or membership.is_on_pod_disk(volume))
    action, reasons = _action(goal, seen, host.stateful_set, of_pod, restarts)
    if action not in (ADD, STOP):
        reasons += [_describe(each) for each in changes if each is not of_pod or not (reasons or each.changes_pod)]
        action = RELOAD if action == KEEP and changes else action
    return Verdict(host, objects, action, reasons, changes, bool(restarts), leaves_volume)


def _action(goal: Goal, seen: Observed, name: str, of_pod: Difference, restarts: list[str]) -> tuple[str, list[str]]:
    record, pod, replicas = membership.record_of(seen, name), seen.pod(name), at(of_pod.live, "spec", "replicas")
    if goal.installation.is_stopped and of_pod.live:
        return (STOP, ["The installation is stopped."]) if replicas or pod else (KEEP, [])
    if lost := membership.loss(seen, name):
        return REBUILD, [lost, *restarts]
    if not record.has_joined:
        if record.volume:
            return REBUILD, ["It has not caught up with its shard yet.", *restarts]
        return ADD, ["It has not joined yet." if of_pod.live else "It is new.", *restarts]
    if replicas == 0 or not (pod or of_pod.live):
        return START, ["It is stopped." if of_pod.live else "Its StatefulSet is gone."]
    if restarts:
        return RESTART, restarts
    if record.is_starting or of_pod.changes_pod:
        return START, ["Its new pod has not served yet."]
    if record.is_out or (pod and label_of(pod, "ready") != "yes"):
        return START, ["It is out of traffic."]
    return KEEP, []


def restart_reasons(seen: Observed, name: str, objects: HostObjects, of_pod: Difference) -> list[str]:
    if not of_pod.live:
        return ["Its StatefulSet is gone. The new one keeps the pod only if nothing in it has changed."]
    before, after = (at(side, "spec", "template") for side in (of_pod.live, of_pod.result))
    own_notes = tuple(note.rpartition("/")[2] for note in (FACTS_NOTE, RESTART_NOTE))
    paths = [path for path in changed_paths(_itemised(before), _itemised(after)) if not path.endswith(own_notes)]
    reasons = list(objects.restart_reasons)
    if paths and not of_pod.refusal:
        fields = (path[1:].replace("/", ".").replace("~1", "/") for path in paths)
        reasons.insert(0, f"Its pod changes: {listed(fields)}.")
    elif of_pod.changes_pod and not reasons:
        reasons.append("Its pod changes.")
    if not reasons and seen.is_outdated(name):
        reasons.append("Its pod was made from an earlier template.")
    return reasons


def _itemised(template: dict[str, object]) -> dict[str, object]:
    """Containers by name, so that a reason can point into one."""
    containers = {each.get("name"): each for each in at(template, "spec", "containers") or []}
    metadata = {part: at(template, "metadata", part) or {} for part in ("labels", "annotations")}
    # Ours only follows the server's container.
    first = [each for each in at(template, "spec", "initContainers") or [] if each.get("name") != volume_check.NAME]
    return {**metadata, **at(template, "spec"), "containers": containers, "initContainers": first}


def _describe(change: Difference) -> str:
    what = f"Its {change.body['kind']} {name_of(change.body)}"
    if change.action in (CREATE, RECREATE):
        return f"{what} is made{' anew' if change.live else ''}."
    if change.body["kind"] == CLAIM and change.live and change.body["spec"] != change.live["spec"]:
        was, becomes = (at(side, "spec", "resources", "requests", "storage") for side in (change.live, change.body))
        return f"Its claim {name_of(change.body)} grows from {was} to {becomes}."
    return f"{what} changes."
