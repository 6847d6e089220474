"""What is to be done to one host, and why."""

from dataclasses import dataclass, field

from project.common.trees import at, changed_paths, digest
from releases_app.hosts.manifest.model import Host
from releases_app.hosts.objects import building, volume_check
from releases_app.hosts.rollout import differences, membership, scene
from releases_app.hosts.rollout.differences import CREATE, RECREATE, Difference
from releases_app.hosts.rollout.scene import CLAIM, STATEFUL_SET, Scene
from releases_app.hosts.rollout.wanted import FACTS_NOTE, RESTART_NOTE, HostObjects, Wanted, listed

ADD, RELOAD, RESTART, REBUILD, STOP, START, REMOVE, KEEP = (
    "add",
    "reload",
    "restart",
    "rebuild",
    "stop",
    "start",
    "remove",
    "keep",
)


@dataclass(frozen=True)
class Verdict:
    host: Host
    objects: HostObjects
    action: str = KEEP
    reasons: list[str] = field(default_factory=list)
    changes: list[Difference] = field(default_factory=list)
    replaces_pod: bool = False
    leaves_volume: bool = False  # its next pod starts on another disk


def fingerprint(seen: Scene, objects: HostObjects) -> str:
    return digest(differences.fingerprint(seen, objects.all), objects.facts)


def is_broken(wanted: Wanted, seen: Scene, host: Host) -> bool:
    """Whether it will not come back without a rollout."""
    live = seen.get(STATEFUL_SET, host.stateful_set)
    is_down = at(live, "spec", "replicas") != 1 or not membership.has_data(seen, host.stateful_set)
    return is_down and not wanted.installation.is_stopped


def is_settled(wanted: Wanted, seen: Scene, host: Host, objects: HostObjects) -> bool:
    """Asks the cluster nothing. False does not yet mean that anything has to change."""
    name = host.stateful_set
    record, pod = membership.record_of(seen, name), seen.pod(name)
    is_unrouted = bool(pod) and not scene.is_going(pod) and scene.label_of(pod, "ready") != "yes"
    is_amiss = record.is_out or record.is_starting or is_unrouted or seen.is_outdated(name)
    return record.settled == fingerprint(seen, objects) and not (is_amiss or is_broken(wanted, seen, host))


def judge(wanted: Wanted, seen: Scene, host: Host) -> Verdict:
    objects, name = wanted.of(host, seen), host.stateful_set
    if is_settled(wanted, seen, host, objects):
        return Verdict(host, objects)
    if not seen.get(STATEFUL_SET, name) and seen.find(objects.stateful_set):  # it had lost its labels
        objects = wanted.of(host, seen)
    found = [differences.find(seen, each) for each in objects.all]
    of_pod = next(each for each in found if each.body["kind"] == STATEFUL_SET)
    restart_reasons = _restart_reasons(seen, name, objects, of_pod) if seen.pod(name) else []
    if of_pod.changes_pod and (renewed := wanted.of(host, seen, renews_pod=True)) != objects:
        place, objects = found.index(of_pod), renewed
        found[place] = of_pod = differences.find(seen, objects.stateful_set)
    changes = [each for each in found if each.action]
    record = membership.record_of(seen, name)
    volume = record.volume or membership.volume_of(wanted.installation, host, seen)
    moves = membership.claim_of(volume) not in ("", building.data_claim(wanted.installation, host))
    leaves_volume = bool(restart_reasons) and (moves or membership.is_on_pod_disk(volume))
    action, reasons = _action(wanted, seen, name, of_pod, restart_reasons)
    if action not in (ADD, STOP):
        reasons += [_describe(each) for each in changes if each is not of_pod or not (reasons or each.changes_pod)]
        action = RELOAD if action == KEEP and changes else action
    return Verdict(host, objects, action, reasons, changes, bool(restart_reasons), leaves_volume)


def _action(
    wanted: Wanted, seen: Scene, name: str, of_pod: Difference, restart_reasons: list[str]
) -> tuple[str, list[str]]:
    record, pod, replicas = membership.record_of(seen, name), seen.pod(name), at(of_pod.live, "spec", "replicas")
    if wanted.installation.is_stopped and of_pod.live:
        return (STOP, ["The installation is stopped."]) if replicas or pod else (KEEP, [])
    if lost := membership.loss(seen, name):
        return REBUILD, [lost, *restart_reasons]
    if not record.has_joined:
        if record.volume:
            return REBUILD, ["It has not caught up with its shard yet.", *restart_reasons]
        return ADD, ["It has not joined yet." if of_pod.live else "It is new.", *restart_reasons]
    if replicas == 0 or not (pod or of_pod.live):
        return START, ["It is stopped." if of_pod.live else "Its StatefulSet is gone."]
    if restart_reasons:
        return RESTART, restart_reasons
    if record.is_starting or of_pod.changes_pod:
        return START, ["Its new pod has not served yet."]
    if record.is_out or (pod and scene.label_of(pod, "ready") != "yes"):
        return START, ["It is out of traffic."]
    return KEEP, []


def _restart_reasons(seen: Scene, name: str, objects: HostObjects, of_pod: Difference) -> list[str]:
    if not of_pod.live:
        return ["Its StatefulSet is gone. The new one keeps the pod only if nothing in it has changed."]
    before, after = (at(side, "spec", "template") for side in (of_pod.live, of_pod.result))
    own_notes = tuple(note.rpartition("/")[2] for note in (FACTS_NOTE, RESTART_NOTE))
    paths = [path for path in changed_paths(_itemised(before), _itemised(after)) if not path.endswith(own_notes)]
    reasons = list(objects.restart_reasons)
    if paths and not of_pod.refusal:
        reasons.insert(
            0, f"Its pod changes: {listed([path[1:].replace('/', '.').replace('~1', '/') for path in paths])}."
        )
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
    what = f"Its {change.body['kind']} {scene.name_of(change.body)}"
    if change.action in (CREATE, RECREATE):
        return f"{what} is made{' anew' if change.live else ''}."
    if change.body["kind"] == CLAIM and change.live and change.body["spec"] != change.live["spec"]:
        was, becomes = (at(side, "spec", "resources", "requests", "storage") for side in (change.live, change.body))
        return f"Its claim {scene.name_of(change.body)} grows from {was} to {becomes}."
    return f"{what} changes."
