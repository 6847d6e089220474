"""What installing, upgrading or deleting a dogu would do. A preview and a run both ask here."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice

from project.common.errors import Conflict, Invalid, Problem
from project.common.trees import Tree, at, digest
from project.kube.client import KubeClient, resource_path
from project.operations.planning import Loss, Plan
from project.storage import keys
from releases_app.dogus import (
    accounts_config,
    awaited,
    deciding,
    descriptor,
    network_policies,
    registry,
    rehearsal,
    stakes,
    support,
    versions,
)
from releases_app.dogus.descriptor import Descriptor
from releases_app.dogus.scene import Scene, app_of
from releases_app.dogus.spec import GATE_STABLE_FOR, GATE_TIMEOUT, Spec
from releases_app.helm import plans
from releases_app.upgrades import checklist, premises, unblocking
from releases_app.upgrades.premises import App, Premise

SCRIPTS = ("pre-upgrade", "post-upgrade")
# No other change in the cluster can make these hold, so waiting would be pointless.
FINAL_PREMISES = ("same-application", "same-source", "no-downgrade")
# Each costs a request to the registry.
VERSIONS_SEARCHED = 15


@dataclass(frozen=True)
class Target:
    descriptor: Descriptor
    development_map: str = ""  # the uid of the ConfigMap that it came from


def development_map_path(spec: Spec) -> str:
    return resource_path("v1", "configmaps", spec.namespace, f"{spec.name}-descriptor")


def resolve(client: KubeClient, spec: Spec, scene: Scene) -> Target:
    """Also refuses a resource that would make a later step fail."""
    record = scene.record(spec.name)
    for annotation in (GATE_TIMEOUT, GATE_STABLE_FOR):
        spec.seconds(annotation, 0)
    _ = spec.on_failure
    if record.installed and (deciding.goes_back(spec, record) or not deciding.is_upgrade(spec, scene)):
        return Target(record.installed)
    if not spec.full_name or not spec.version:
        raise Invalid("The Dogu needs spec.name, such as official/ldap, and spec.version.")
    versions.parse(spec.version)
    if deciding.is_unrecorded(spec, scene) and (running := deciding.running_version(spec, scene)) != spec.version:
        target = Target(registry.descriptor(spec.full_name, running))
    elif development_map := client.find(development_map_path(spec)):
        target = _from_development_map(spec, development_map)
    else:
        target = Target(registry.descriptor(spec.full_name, spec.version))
    if not record.version and (simple_name := target.descriptor.simple_name) != spec.name:
        raise Invalid(f"The resource for {spec.full_name} must be named {simple_name}, not {spec.name}.")
    target.descriptor.require_supported()
    return target


def inputs(scene: Scene, name: str, target: Descriptor | None) -> dict[str, str]:
    spec, record = scene.specs.get(name), scene.record(name)
    return {
        "the Dogu resource": digest(spec and spec.edition),
        "the installed version": digest(record.version, record.is_applied),
        "the descriptor": digest(target and target.raw),
    }


def inputs_of_change(client: KubeClient, spec: Spec, scene: Scene, target: Descriptor) -> dict[str, str]:
    if not _makes_objects(spec, scene):
        return inputs(scene, spec.name, target)
    platform = accounts_config.platform(client, spec.namespace, scene.deployments.get(spec.name))
    return inputs(scene, spec.name, target) | {"the platform's settings": digest(asdict(platform))}


def change(client: KubeClient, spec: Spec, scene: Scene, target: Descriptor, overrides: Mapping[str, str]) -> Tree:
    """An install or an upgrade."""
    is_upgrade, notes = deciding.is_upgrade(spec, scene), [*spec.warnings]
    if _makes_objects(spec, scene):
        before, after, about_objects = rehearsal.of_change(client, spec, scene, target)
        notes += [*about_objects, *(_about_scripts(target) if is_upgrade else ())]
    elif deciding.is_unrecorded(spec, scene):
        before = after = plans.Side()
        notes.append("It runs already, and is taken over as it is.")
    else:
        before, after = rehearsal.of_going_back(spec, scene, target)
        notes.append("This puts the installed version back. No script runs, so migrated data stays as it is.")
    return {
        **plans.compare(before, after, keys.new_masker(), notes=notes),
        "chart": f"{target.name} {target.version}",
        **_checklist(client, spec, scene, target, overrides),
        "losses": [asdict(each) for each in losses_of_change(spec, scene)],
    }


def losses_of_change(spec: Spec, scene: Scene) -> list[Loss]:
    """One that is only taken over keeps its pod."""
    return [] if deciding.is_unrecorded(spec, scene) else stakes.of_ending_its_pod(spec, scene)


def deletion(client: KubeClient, spec: Spec, scene: Scene, overrides: Mapping[str, str], *, with_volume: bool) -> Tree:
    leaving = {name for name, other in scene.specs.items() if other.is_deleted}
    staying = {name: app for name, app in scene.apps(spec.name).items() if name not in leaving}
    found = [scene.deployments.get(spec.name), scene.claims.get(spec.name) if with_volume else None]
    doomed = [
        rehearsal.leaving(each) for each in (*filter(None, found), *network_policies.going_with(client, spec, scene))
    ]
    notes = [
        "Its Service, its health entry, its service accounts at other dogus and the objects from its image go too."
    ]
    volume = stakes.of_volume(spec, scene)
    if volume and not with_volume:
        notes.append("Its data volume is kept. A second operation then asks whether to delete it.")
    losses = [*stakes.unavoidable(client, spec, scene), *volume * with_volume, *stakes.of_accounts(client, spec, scene)]
    return {
        **plans.compare(plans.Side(doomed), plans.Side(), keys.new_masker(), notes=notes),
        "chart": f"{spec.full_name} {scene.record(spec.name).version}".strip(),
        **checklist.shown(premises.for_removal(spec.name, staying), overrides=overrides),
        "losses": [asdict(each) for each in losses],
    }


def adjustment(spec: Spec, scene: Scene) -> Tree:
    deployment, notes = scene.deployments.get(spec.name), []
    if spec.support_mode != support.is_on(deployment):
        notes.append(f"Support mode is turned {'on' if spec.support_mode else 'off'}, which restarts the pod.")
    if spec.stopped != (at(deployment, "spec", "replicas") == 0):
        notes.append(f"The dogu is {'stopped' if spec.stopped else 'started'}.")
    if not spec.support_mode and (size := deciding.larger_volume(spec, scene)):
        notes.append(f"The data volume grows to {size}.")
    return Plan(losses=losses_of_adjustment(spec, scene), notes=notes).shown()


def losses_of_adjustment(spec: Spec, scene: Scene) -> list[Loss]:
    ends_its_pod = spec.stopped or spec.support_mode != support.is_on(scene.deployments.get(spec.name))
    return stakes.of_ending_its_pod(spec, scene) if ends_its_pod else []


def failed_premises(plan: Tree) -> set[str]:
    return {each["name"] for each in plan["premises"] if each["state"] == premises.FAILED}


def only_awaits_others(plan: Tree, scene: Scene, target: Descriptor) -> bool:
    """Whether all that blocks an install is dependencies that are being installed themselves."""
    others = scene.apps(target.simple_name)
    for name in scene.specs.keys() - others.keys():
        if not (spec := scene.specs[name]).failure and not spec.is_deleted:
            others[name] = App(name, name, "", spec.version)
    hoped = {
        name: replace(app, healthy=True) if not scene.record(name).version else app for name, app in others.items()
    }
    later = premises.evaluate(None, app_of(target), hoped, versions.DOGU)
    return not failed_premises(plan) & {each.name for each in later if each.state == premises.FAILED}


def _from_development_map(spec: Spec, config_map: Tree) -> Target:
    source = f"The ConfigMap {config_map['metadata']['name']}"
    if not (text := at(config_map, "data", "dogu.json")):
        raise Invalid(f"{source} has no key dogu.json.")
    if not deciding.names(spec, found := descriptor.parse(text, source)):
        raise Conflict(
            f"{source} describes {found.name} {found.version}, but the Dogu asks for {spec.full_name} {spec.version}."
        )
    return Target(found, config_map["metadata"]["uid"])


def _makes_objects(spec: Spec, scene: Scene) -> bool:
    return not (deciding.goes_back(spec, scene.record(spec.name)) or deciding.is_unrecorded(spec, scene))


def _about_scripts(target: Descriptor) -> Iterator[str]:
    yield from (f"The {phase} script {target.command(phase)} runs." for phase in SCRIPTS if target.command(phase))
    if target.command("upgrade-notification"):
        yield "If this version prints a notification, the upgrade waits until someone approves it."


def _needs_of(client: KubeClient, scene: Scene, spec: Spec) -> tuple[premises.Need, ...]:
    try:
        return resolve(client, spec, scene).descriptor.needs
    except Problem:  # its own install meets that too, and is no longer waited for once it has failed
        return ()


def _checklist(client: KubeClient, spec: Spec, scene: Scene, target: Descriptor, overrides: Mapping[str, str]) -> Tree:
    record = scene.record(spec.name)
    if not _makes_objects(spec, scene):
        return checklist.shown([], overrides={})
    installed = scene.app(spec.name) if deciding.is_upgrade(spec, scene) else None
    others, wanted = scene.apps(spec.name), replace(app_of(target), name=spec.name)
    if not record.version:
        others |= awaited.producers(scene, target, partial(_needs_of, client, scene))
    found = [_as_configured(each, spec) for each in premises.evaluate(installed, wanted, others, versions.DOGU)]
    failed = {each.name for each in found if each.state == premises.FAILED} - overrides.keys()
    steps = []
    if failed & {"dependencies", "dependants"}:
        everyone = others | ({spec.name: installed} if installed else {})
        steps = unblocking.upgrades_for(wanted, everyone, partial(_offers, scene, target), versions.DOGU)
    # An upgrade that is taken up again meets its own new pod, which is what it is there to get ready.
    is_resumed = deciding.is_resumed(spec, record)
    return checklist.shown(found, overrides=overrides, warnings=["healthy"] if is_resumed else [], unblocking=steps)


def _as_configured(premise: Premise, spec: Spec) -> Premise:
    switches = {
        "same-source": ("allowNamespaceSwitch", spec.allows_namespace_switch),
        "no-downgrade": ("forceUpgrade", spec.forces),
    }
    if premise.state != premises.FAILED or premise.name not in switches:
        return premise
    field, is_set = switches[premise.name]
    if is_set:
        return replace(premise, state=premises.WARNING, detail=f"{premise.detail} upgradeConfig.{field} allows it.")
    return replace(premise, detail=f"{premise.detail} upgradeConfig.{field} would allow it.")


def _offers(scene: Scene, target: Descriptor, name: str) -> Iterator[App]:
    """A dependency has no registry namespace, so one that is absent is looked for in the target's."""
    installed = scene.installed(name)
    full_name = installed.name if installed else f"{target.namespace}/{name}"
    listed = registry.versions(full_name)
    newer = (each for each in listed if not installed or versions.DOGU.compare(each, installed.version) > 0)
    for version in islice(newer, VERSIONS_SEARCHED):
        try:
            yield app_of(registry.descriptor(full_name, version))
        except Problem as problem:
            if problem.transient:
                raise
