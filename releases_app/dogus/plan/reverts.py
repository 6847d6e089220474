"""What putting back an earlier spec takes, and what it cannot undo."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from project.common.errors import Conflict, Invalid
from project.common.trees import Tree, at, changed_paths, merge, replacing
from project.operations.planning import CREATE, UPDATE, ObjectChange, Plan
from releases_app.dogus.desired import objects, support
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import specs
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.plan import actions, plans


def edit(current: Tree, earlier: Tree) -> Tree:
    """From one spec to the other. A `forceUpgrade` was meant for its own upgrade, and must not allow a downgrade."""
    if at(earlier, "upgradeConfig", "forceUpgrade"):
        earlier = merge(earlier, {"upgradeConfig": {"forceUpgrade": False}})
    return replacing(current, earlier)


def takes_an_upgrade(current: Spec, spec: Spec, seen: Namespace) -> bool:
    """Or an install."""
    if spec.paused or spec.support_mode:
        return (spec.full_name, spec.version) != (current.full_name, current.version) and not _is_installed(spec, seen)
    return not _is_installed(spec, seen) or spec.name not in seen.deployments


def require_adjustable(current: Spec, spec: Spec, seen: Namespace) -> None:
    changed = list(changed_paths(current.resource.get("spec") or {}, spec.resource["spec"]))
    if not changed:
        raise Conflict("Only upgradeConfig.forceUpgrade differs, which a revert never sets. Force an upgrade instead.")
    if (too_large := _too_large(current, spec, seen)) and all(path.startswith("/resources") for path in changed):
        raise Conflict(f"This change cannot be reverted. {too_large}")
    if not spec.paused and spec.name not in seen.deployments:
        raise Conflict(f"{spec.name} has no Deployment that could be put into support mode.")


def adjustment(current: Spec, spec: Spec, seen: Namespace) -> Plan:
    """`current` is the resource before a person's edit, or the same as `spec`."""
    plan = replace(plans.adjustment(spec, seen), inputs=plans.inputs(seen, spec.name, None))
    plan.notes += [
        f"spec.{field} is only saved. It takes effect at the next upgrade; force one to have it now."
        for field in ("security", "additionalMounts")
        if at(current.resource, "spec", field) != at(spec.resource, "spec", field)
    ]
    plan.notes += left_as_it_is(current, spec, seen)
    plan.changes = [*of_resource(current, spec), *([] if spec.paused else _adjusted(spec, seen))]
    return plan


def of_resource(current: Spec | None, spec: Spec) -> list[ObjectChange]:
    place, diff = (spec.resource["apiVersion"], "Dogu", spec.namespace, spec.name), specs.diff(current, spec)
    return [ObjectChange(*place, UPDATE if current else CREATE, diff=diff)] if diff else []


def _adjusted(spec: Spec, seen: Namespace) -> Iterator[ObjectChange]:
    deployment, place = seen.deployments.get(spec.name), (spec.namespace, spec.name)
    switches = spec.support_mode != support.is_on(deployment)
    if switches or spec.stopped != (at(deployment, "spec", "replicas") == 0):
        yield ObjectChange("apps/v1", "Deployment", *place, UPDATE, restarts=switches)
    if not spec.support_mode and actions.larger_volume(spec, seen):
        yield ObjectChange("v1", "PersistentVolumeClaim", *place, UPDATE)


def left_as_it_is(current: Spec | None, spec: Spec, seen: Namespace) -> list[str]:
    if current:
        return list(filter(None, [_too_large(current, spec, seen)]))
    if spec.name in seen.claims:
        return ["This installs the dogu again, on the data volume that it left."]
    return ["This installs the dogu again. Data that was deleted with it does not come back."]


def _is_installed(spec: Spec, seen: Namespace) -> bool:
    return actions.names(spec, seen.installed(spec.name)) and not seen.record(spec.name).is_applied


def _too_large(current: Spec, spec: Spec, seen: Namespace) -> str:
    with suppress(Invalid):
        asked, present = objects.volume_size(spec.resource), objects.volume_size(current.resource)
        size = at(seen.claims.get(spec.name), "spec", "resources", "requests", "storage")
        if size and asked != present and objects.size_in_bytes(asked) < objects.size_in_bytes(str(size)):
            return f"The data volume has {size} and cannot shrink to {asked}."
    return ""
