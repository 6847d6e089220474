"""How a dogu is doing, for the mirror and for the resource's status."""

from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime

from project.common.errors import Invalid
from project.common.targets import Target
from project.common.trees import Tree, at, mappings_at
from project.kube import health
from project.live import feed
from project.operations.models import Operation
from project.operations.models import State as OperationState
from project.storage.transactions import storable
from releases_app.dogus.desired import objects, pod, support
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.models import TOPIC, Dogu, State
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.operations.requests import StatusMemo, edition_of
from releases_app.dogus.plan import actions

_BUSY = {"dogu.install": State.INSTALLING, "dogu.upgrade": State.UPGRADING, "dogu.delete": State.DELETING}


def fields(spec: Spec, seen: Namespace, latest: Operation | None) -> Tree:
    installed, has_deployment = seen.installed(spec.name), spec.name in seen.deployments
    state, reason = _state(spec, seen, latest)
    is_current = latest and edition_of(latest) == spec.edition and state != State.INSTALLED
    found = seen.health(spec.name)
    return {
        "full_name": storable(spec.full_name, 300),
        "state": state,
        "reason": storable(reason),
        "installed_version": storable(seen.record(spec.name).version, 100),
        "target_version": storable(spec.version, 100),
        "health": found.state if has_deployment else "",
        "health_reason": storable(found.reason) if has_deployment else "",
        "needs": [asdict(need) for need in installed.needs] if installed else [],
        "notification": storable(StatusMemo.read(latest.memo).notification) if latest and is_current else "",
        "warnings": [
            storable(each) for each in (*spec.warnings, *_about_volume(spec, seen), *_about_mounts(spec, seen))
        ],
        "operation_id": latest and latest.id,
    }


def status(spec: Spec, seen: Namespace, row: Tree) -> Tree:
    """Other Cloudogu components read it, so it keeps to their words but for `failed`."""
    settled = State.INSTALLED if row["installed_version"] else ""
    own_words = (State.PENDING, State.BLOCKED, State.STOPPED, State.SUPPORT, State.SUSPENDED)
    word = settled if row["state"] in own_words else row["state"]
    return {
        "status": (at(spec.resource, "status", "status") or settled) if word == State.PAUSED else word,
        "installedVersion": row["installed_version"],
        "health": row["health"] and ("available" if row["health"] == health.HEALTHY else "unavailable"),
        "stopped": at(seen.deployments.get(spec.name), "spec", "replicas") == 0,
        "conditions": conditions(spec, seen, row),
        # Cloudogu's CRD drops unknown fields, and has no other one for free text.
        "requeuePhase": row["reason"][:1000] if row["state"] in (State.FAILED, State.BLOCKED) else "",
    }


def conditions(spec: Spec, seen: Namespace, row: Tree) -> list[Tree]:
    """Cloudogu's operator leaves them `Unknown` when it stops. Those of other types stay."""
    is_short = actions.larger_volume_if_valid(spec, seen) or actions.growth(seen.claims.get(spec.name))
    is_served = row["state"] in (State.INSTALLED, State.STOPPED)
    facts = {
        "ready": (is_served, row["state"].title().replace(" ", "")),
        "healthy": (row["health"] == health.HEALTHY, row["health"].title() or "NoDeployment"),
        "supportMode": (is_on := support.is_on(seen.deployments.get(spec.name)), "On" if is_on else "Off"),
        "pauseReconciliation": (spec.paused, "On" if spec.paused else "Off"),
        "meetsMinVolumeSize": (not is_short, "TooSmall" if is_short else "LargeEnough"),
    }
    found = {each.get("type"): each for each in mappings_at(spec.resource, "status", "conditions")}
    for kind, (holds, reason) in facts.items():
        is_same = at(found.get(kind), "status") == str(holds)
        since = found[kind].get("lastTransitionTime") if is_same else None
        found[kind] = {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": "",
            "observedGeneration": spec.resource["metadata"].get("generation", 0),
            "lastTransitionTime": since or f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        }
    return [*found.values()]


def store(namespace: str, rows: dict[str, Tree]) -> None:
    """Inside a transaction. `rows` are all the dogus of the namespace."""
    stored = Dogu.objects.filter(namespace=namespace)
    before = {row["name"]: row for row in stored.values()}
    changed = [name for name, row in rows.items() if not row.items() <= before.get(name, {}).items()]
    for name in changed:
        Dogu.objects.update_or_create(namespace=namespace, name=name, defaults=rows[name])
    if gone := before.keys() - rows.keys():
        stored.filter(name__in=gone).delete()
    if changed or gone:
        feed.publish(TOPIC, *(Target.dogu(namespace, name).key for name in (*changed, *gone)))


def _state(spec: Spec, seen: Namespace, latest: Operation | None) -> tuple[str, str]:
    if latest and not latest.is_finished:
        if latest.state == OperationState.PAUSED:
            return State.PAUSED, f"{latest.reason} Resume or cancel its operation to go on."
        if (memo := StatusMemo.read(latest.memo)).blocked and not latest.ends_as:
            return State.BLOCKED, memo.blocked
        reason = latest.error or latest.held_up_because or _last_wait(spec, latest)
        if latest.kind in _BUSY:
            return _BUSY[latest.kind], reason
        if memo.size:
            return State.RESIZING, reason
    if action := actions.next_action(spec, seen):
        if spec.failure:
            return State.FAILED, spec.failure
        if action != actions.ADJUST:
            return (State.DELETING if spec.is_deleted else State.PENDING), f"Its {action} is due."
    deployment = seen.deployments.get(spec.name)
    if spec.is_deleted:
        return State.DELETING, f"It waits for the finalizers {', '.join(spec.finalizers)}."
    if spec.paused:
        return State.SUSPENDED, actions.held_back(spec, seen, "pauseReconciliation")
    if at(deployment, "spec", "replicas") == 0 and not spec.support_mode:
        return State.STOPPED, ""
    if support.is_on(deployment) or spec.support_mode:
        return State.SUPPORT, actions.held_back(spec, seen, "supportMode")
    if growth := actions.growth(seen.claims.get(spec.name)):
        return State.RESIZING, growth
    return (State.INSTALLED if seen.record(spec.name).version else State.PENDING), ""


def _last_wait(spec: Spec, operation: Operation) -> str:
    """A step that waits has no reason while it looks again, which would make the page flicker."""
    if not operation.steps.filter(waiting_since__isnull=False).exists():
        return ""
    shown = Dogu.objects.filter(namespace=spec.namespace, name=spec.name, operation=operation)
    return shown.values_list("reason", flat=True).first() or ""


def _about_mounts(spec: Spec, seen: Namespace) -> list[str]:
    installed, deployment = seen.installed(spec.name), seen.deployments.get(spec.name)
    if not (installed and deployment and actions.names(spec, installed)):
        return []
    try:
        is_pending = pod.lacks_a_mount(spec.resource, installed, deployment)
    except Invalid as problem:
        return [str(problem)]
    return ["spec.additionalMounts takes effect at the next upgrade. Force one to have it now."] * is_pending


def _about_volume(spec: Spec, seen: Namespace) -> list[str]:
    with suppress(Invalid):
        if spec.sets_volume_size and (claim := seen.claims.get(spec.name)):
            asked, size = objects.volume_size(spec.resource), objects.volume_size(spec.resource, claim)
            if objects.size_in_bytes(asked) < objects.size_in_bytes(size):
                return [f"The data volume has {size} and cannot shrink to {asked}."]
    return []
