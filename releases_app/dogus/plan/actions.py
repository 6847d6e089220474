"""Which operation a Dogu resource calls for, what that has to wait for, and what is not in force."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from project.common.errors import Invalid
from project.common.trees import Tree, at
from releases_app.dogus.desired import objects, support, versions
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed.namespace import Namespace, Record
from releases_app.guards.premises import App, Need

INSTALL, UPGRADE, ADJUST, DELETE = "install", "upgrade", "adjust", "delete"
NOT_APPLIED = "Saved, but not applied"


def next_action(spec: Spec, seen: Namespace) -> str:
    """Empty if there is nothing to do."""
    record, deployment = seen.record(spec.name), seen.deployments.get(spec.name)
    if spec.is_deleted:
        return DELETE if spec.has_finalizer else ""
    if spec.paused:
        return ""
    if deployment and (record.version or record.is_applied) and _is_maladjusted(spec, seen):
        return ADJUST
    if spec.support_mode and not is_unrecorded(spec, seen):
        return ""
    if not is_upgrade(spec, seen):
        return INSTALL
    is_newly_forced = spec.forces and record.progress.get("forced") is False
    is_served = names(spec, seen.installed(spec.name)) and not is_newly_forced and not record.is_applied
    return "" if is_served else UPGRADE


def is_upgrade(spec: Spec, seen: Namespace) -> bool:
    """A dogu that has lost its Deployment is installed again instead, in the version that it had."""
    record = seen.record(spec.name)
    return bool(record.version) and (record.is_applied or spec.name in seen.deployments)


def is_resumed(spec: Spec, record: Record) -> bool:
    return names(spec, record.applied)


def names(spec: Spec, descriptor: Descriptor | None) -> bool:
    if not descriptor or spec.full_name != descriptor.name or not versions.is_version(spec.version):
        return False
    return versions.DOGU.compare(spec.version, descriptor.version) == 0


def is_unrecorded(spec: Spec, seen: Namespace) -> bool:
    """It runs, but was installed by an operator that kept its descriptor in etcd."""
    record = seen.record(spec.name)
    return bool(running_version(spec, seen)) and not record.version and not record.is_applied


def running_version(spec: Spec, seen: Namespace) -> str:
    template = at(seen.deployments.get(spec.name), "spec", "template")
    return str(at(template, "metadata", "labels", objects.VERSION_LABEL) or "")


def goes_back(spec: Spec, record: Record) -> bool:
    """An upgrade was held half-way, and the resource names the installed version again."""
    if not record.is_applied or not names(spec, record.installed):
        return False
    return not (spec.forces and is_resumed(spec, record))


def larger_volume(spec: Spec, seen: Namespace) -> str:
    """The size that the claim has to grow to, if any."""
    if not (claim := seen.claims.get(spec.name)) or not spec.sets_volume_size:
        return ""
    size = objects.volume_size(spec.resource, claim)
    return "" if size == at(claim, "spec", "resources", "requests", "storage") else size


def held_back(spec: Spec, seen: Namespace, field: str) -> str:
    """In words that say how to go on. `field` is the one of `spec` that suspends its changes."""
    waiting = []
    if not names(spec, seen.installed(spec.name)):
        waiting.append(f"version {spec.version}")
    if size := larger_volume_if_valid(spec, seen):
        waiting.append(f"a data volume of {size}")
    if spec.paused and (deployment := seen.deployments.get(spec.name)):
        if spec.stopped != (at(deployment, "spec", "replicas") == 0):
            waiting.append("spec.stopped")
        if spec.support_mode != support.is_on(deployment):
            waiting.append("spec.supportMode")
    start = f"{NOT_APPLIED}: {', '.join(waiting)}. " if waiting else ""
    return f"{start}Its changes are suspended until spec.{field} is turned off."


def larger_volume_if_valid(spec: Spec, seen: Namespace) -> str:
    """A size that is no quantity is reported once it is due."""
    with suppress(Invalid):
        return larger_volume(spec, seen)
    return ""


def growth(claim: Tree | None) -> str:
    """Empty unless the claim asks for more than its storage has given."""
    asked, given = at(claim, "spec", "resources", "requests", "storage"), at(claim, "status", "capacity", "storage")
    if not (asked and given) or objects.size_in_bytes(str(given)) >= objects.size_in_bytes(str(asked)):
        return ""
    return (
        f"The data volume has not grown: {asked} are requested, but it still has {given}. "
        "Some storage grows only while the dogu is stopped, so set spec.stopped for a while."
    )


def awaited_producers(
    seen: Namespace, target: Descriptor, needs_of: Callable[[Spec], Iterable[Need]]
) -> dict[str, App]:
    """Optional dependencies that an install waits for, because they are on their way and it wants an account there.

    cas names ldap as optional, and cannot start without its account once it is set to use it.
    `needs_of` is asked about dogus that are not installed. One that needs the target in turn is not waited for.
    """
    present = seen.apps(target.simple_name)
    coming = {
        name: spec
        for name, spec in seen.specs.items()
        if name not in present and name != target.simple_name
        if not (spec.failure or spec.is_deleted or spec.paused or spec.support_mode or spec.stopped)
    }

    def leads_back(start: str) -> bool:
        seen, queue = {start}, [start]
        for name in queue:
            needs = present[name].needs if name in present else needs_of(coming[name]) if name in coming else ()
            queue += (new := {need.name for need in needs} - seen)
            seen |= new
        return target.simple_name in seen

    keepers = {each.type for each in target.service_accounts if each.kind == "dogu"}
    return {
        need.name: App(need.name, need.name, "", coming[need.name].version, (), False, "It is not installed yet.")
        for need in target.needs
        if need.optional and need.name in keepers and need.name in coming and not leads_back(need.name)
    }


def _is_maladjusted(spec: Spec, seen: Namespace) -> bool:
    deployment = seen.deployments[spec.name]
    if spec.support_mode != support.is_on(deployment) or spec.stopped != (at(deployment, "spec", "replicas") == 0):
        return True
    try:
        return not spec.support_mode and bool(larger_volume(spec, seen))
    except Invalid:  # the operation reports it
        return True
