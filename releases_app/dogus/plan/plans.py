"""What installing, upgrading or deleting a dogu would do. A preview and a run both ask here."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice

from project.common.errors import Conflict, Invalid, Problem
from project.common.trees import Tree, at, digest
from project.kube import api_warnings
from project.kube.client import KubeClient, resource_path
from project.operations.checklist import FAILED, WARNING, Checklist, Premise
from project.operations.planning import Loss, Plan
from project.storage import keys
from releases_app.dogus import registry
from releases_app.dogus.desired import descriptor, support, versions
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.spec import GATE_STABLE_FOR, GATE_TIMEOUT, Spec
from releases_app.dogus.observed import configuration, network_policies
from releases_app.dogus.observed.namespace import Namespace, app_of
from releases_app.dogus.plan import actions, data_losses, diff
from releases_app.guards import checklist, premises, upgrade_order
from releases_app.guards.declarations import POST, PRE
from releases_app.guards.premises import App
from releases_app.helm import sides

# No other change in the cluster can make these hold, so waiting would be pointless.
FINAL_PREMISES = ("same-application", "same-source", "no-downgrade")
# Each costs a request to the registry.
VERSIONS_SEARCHED = 15


@dataclass(frozen=True)
class Resolved:
    descriptor: Descriptor
    development_map: str = ""  # the uid of the ConfigMap that it came from


def development_map_path(spec: Spec) -> str:
    return resource_path("v1", "configmaps", spec.namespace, f"{spec.name}-descriptor")


def resolve(client: KubeClient, spec: Spec, seen: Namespace) -> Resolved:
    """Also refuses a resource that would make a later step fail."""
    record = seen.record(spec.name)
    for annotation in (GATE_TIMEOUT, GATE_STABLE_FOR):
        spec.seconds(annotation, 0)
    _ = spec.on_failure
    if record.installed and (actions.goes_back(spec, record) or not actions.is_upgrade(spec, seen)):
        return Resolved(record.installed)
    if not spec.full_name or not spec.version:
        raise Invalid("The Dogu needs spec.name, such as official/ldap, and spec.version.")
    versions.parse(spec.version)
    if actions.is_unrecorded(spec, seen) and (running := actions.running_version(spec, seen)) != spec.version:
        target = Resolved(registry.descriptor(spec.full_name, running))
    elif development_map := client.find(development_map_path(spec)):
        target = _from_development_map(spec, development_map)
    else:
        target = Resolved(registry.descriptor(spec.full_name, spec.version))
    if not record.version and (simple_name := target.descriptor.simple_name) != spec.name:
        raise Invalid(f"The resource for {spec.full_name} must be named {simple_name}, not {spec.name}.")
    target.descriptor.require_supported()
    return target


def inputs(seen: Namespace, name: str, target: Descriptor | None) -> dict[str, str]:
    spec, record = seen.specs.get(name), seen.record(name)
    return {
        "the Dogu resource": digest(spec and spec.edition),
        "the installed version": digest(record.version, record.is_applied),
        "the descriptor": digest(target and target.raw),
    }


def inputs_of_change(client: KubeClient, spec: Spec, seen: Namespace, target: Descriptor) -> dict[str, str]:
    if not _makes_objects(spec, seen):
        return inputs(seen, spec.name, target)
    platform = configuration.platform(client, spec.namespace, seen.deployments.get(spec.name))
    return inputs(seen, spec.name, target) | {"the platform's settings": digest(asdict(platform))}


def change(client: KubeClient, spec: Spec, seen: Namespace, target: Descriptor, overrides: Mapping[str, str]) -> Plan:
    """An install or an upgrade."""
    is_upgrade, notes = actions.is_upgrade(spec, seen), [*spec.warnings]
    if _makes_objects(spec, seen):
        with api_warnings.listening() as heard:
            before, after, about_objects = diff.of_change(client, spec, seen, target)
        about_objects += heard.notes(keys.new_masker().text)
        notes += [*about_objects, *(_about_scripts(target) if is_upgrade else ())]
    elif actions.is_unrecorded(spec, seen):
        before = after = sides.Side()
        notes.append("It runs already, and is taken over as it is.")
    else:
        before, after = diff.of_going_back(spec, seen, target)
        notes.append("This puts the installed version back. No script runs, so migrated data stays as it is.")
    return replace(
        sides.compare(before, after, keys.new_masker(), notes=notes),
        chart=f"{target.name} {target.version}",
        checklist=_checklist(client, spec, seen, target, overrides),
        losses=losses_of_change(spec, seen),
    )


def losses_of_change(spec: Spec, seen: Namespace) -> list[Loss]:
    """One that is only taken over keeps its pod."""
    return [] if actions.is_unrecorded(spec, seen) else data_losses.of_ending_its_pod(spec, seen)


def deletion(
    client: KubeClient, spec: Spec, seen: Namespace, overrides: Mapping[str, str], *, with_volume: bool
) -> Plan:
    leaving = {name for name, other in seen.specs.items() if other.is_deleted}
    staying = {name: app for name, app in seen.apps(spec.name).items() if name not in leaving}
    found = [seen.deployments.get(spec.name), seen.claims.get(spec.name) if with_volume else None]
    doomed = [diff.leaving(each) for each in (*filter(None, found), *network_policies.going_with(client, spec, seen))]
    notes = [
        "Its Service, its health entry, its service accounts at other dogus and the objects from its image go too."
    ]
    volume = data_losses.of_volume(spec, seen)
    if volume and not with_volume:
        notes.append("Its data volume is kept. A second operation then asks whether to delete it.")
    losses = [
        *data_losses.unavoidable(client, spec, seen),
        *volume * with_volume,
        *data_losses.of_accounts(client, spec, seen),
    ]
    return replace(
        sides.compare(sides.Side(doomed), sides.Side(), keys.new_masker(), notes=notes),
        chart=f"{spec.full_name} {seen.record(spec.name).version}".strip(),
        checklist=checklist.of(premises.for_removal(spec.name, staying), overrides=overrides),
        losses=losses,
    )


def adjustment(spec: Spec, seen: Namespace) -> Plan:
    deployment, notes = seen.deployments.get(spec.name), []
    if spec.paused:
        return Plan(notes=[actions.held_back(spec, seen, "pauseReconciliation")])
    if spec.support_mode != support.is_on(deployment):
        notes.append(f"Support mode is turned {'on' if spec.support_mode else 'off'}, which restarts the pod.")
    if spec.stopped != (at(deployment, "spec", "replicas") == 0):
        notes.append(f"The dogu is {'stopped' if spec.stopped else 'started'}.")
    if not spec.support_mode and (size := actions.larger_volume(spec, seen)):
        notes.append(f"The data volume grows to {size}.")
    ends_its_pod = spec.stopped or spec.support_mode != support.is_on(deployment)
    return Plan(losses=data_losses.of_ending_its_pod(spec, seen) if ends_its_pod else [], notes=notes)


def failed_premises(plan: Plan) -> set[str]:
    return {each.name for each in plan.checklist.failed}


def only_awaits_others(plan: Plan, seen: Namespace, target: Descriptor) -> bool:
    """Whether all that blocks an install is dependencies that are being installed themselves."""
    others = seen.apps(target.simple_name)
    for name in seen.specs.keys() - others.keys():
        if not (spec := seen.specs[name]).failure and not spec.is_deleted:
            others[name] = App(name, name, "", spec.version)
    hoped = {name: replace(app, healthy=True) if not seen.record(name).version else app for name, app in others.items()}
    later = premises.evaluate(None, app_of(target), hoped, versions.DOGU)
    return not failed_premises(plan) & {each.name for each in later if each.state == FAILED}


def _from_development_map(spec: Spec, config_map: Tree) -> Resolved:
    source = f"The ConfigMap {config_map['metadata']['name']}"
    if not (text := at(config_map, "data", "dogu.json")):
        raise Invalid(f"{source} has no key dogu.json.")
    if not actions.names(spec, found := descriptor.parse(text, source)):
        raise Conflict(
            f"{source} describes {found.name} {found.version}, but the Dogu asks for {spec.full_name} {spec.version}."
        )
    return Resolved(found, config_map["metadata"]["uid"])


def _makes_objects(spec: Spec, seen: Namespace) -> bool:
    return not (actions.goes_back(spec, seen.record(spec.name)) or actions.is_unrecorded(spec, seen))


def _about_scripts(target: Descriptor) -> Iterator[str]:
    yield from (f"The {phase} script {target.command(phase)} runs." for phase in (PRE, POST) if target.command(phase))
    if target.command("upgrade-notification"):
        yield "If this version prints a notification, the upgrade waits until someone approves it."


def _needs_of(client: KubeClient, seen: Namespace, spec: Spec) -> tuple[premises.Need, ...]:
    try:
        return resolve(client, spec, seen).descriptor.needs
    except Problem:  # its own install meets that too, and is no longer waited for once it has failed
        return ()


def _checklist(
    client: KubeClient, spec: Spec, seen: Namespace, target: Descriptor, overrides: Mapping[str, str]
) -> Checklist:
    record = seen.record(spec.name)
    if not _makes_objects(spec, seen):
        return Checklist()
    installed = seen.app(spec.name) if actions.is_upgrade(spec, seen) else None
    others, wanted = seen.apps(spec.name), replace(app_of(target), name=spec.name)
    if not record.version:
        others |= actions.awaited_producers(seen, target, partial(_needs_of, client, seen))
    found = [_as_configured(each, spec) for each in premises.evaluate(installed, wanted, others, versions.DOGU)]
    failed = {each.name for each in found if each.state == FAILED} - overrides.keys()
    steps = []
    if failed & {"dependencies", "dependants"}:
        everyone = others | ({spec.name: installed} if installed else {})
        steps = upgrade_order.upgrades_for(wanted, everyone, partial(_offers, seen, target), versions.DOGU)
    # An upgrade that is taken up again meets its own new pod, which is what it is there to get ready.
    is_resumed = actions.is_resumed(spec, record)
    return checklist.of(found, overrides=overrides, warnings=["healthy"] if is_resumed else [], unblocking=steps)


def _as_configured(premise: Premise, spec: Spec) -> Premise:
    switches = {
        "same-source": ("allowNamespaceSwitch", spec.allows_namespace_switch),
        "no-downgrade": ("forceUpgrade", spec.forces),
    }
    if premise.state != FAILED or premise.name not in switches:
        return premise
    field, is_set = switches[premise.name]
    if is_set:
        return replace(premise, state=WARNING, detail=f"{premise.detail} upgradeConfig.{field} allows it.")
    return replace(premise, detail=f"{premise.detail} upgradeConfig.{field} would allow it.")


def _offers(seen: Namespace, target: Descriptor, name: str) -> Iterator[App]:
    """A dependency has no registry namespace, so one that is absent is looked for in the target's."""
    installed = seen.installed(name)
    full_name = installed.name if installed else f"{target.namespace}/{name}"
    listed = registry.versions(full_name)
    newer = (each for each in listed if not installed or versions.DOGU.compare(each, installed.version) > 0)
    for version in islice(newer, VERSIONS_SEARCHED):
        try:
            yield app_of(registry.descriptor(full_name, version))
        except Problem as problem:
            if problem.transient:
                raise
