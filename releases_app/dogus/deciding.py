"""Which operation a Dogu resource calls for."""

from project.common.errors import Invalid
from project.common.trees import at
from releases_app.dogus import objects, support, versions
from releases_app.dogus.descriptor import Descriptor
from releases_app.dogus.record import Record
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec

INSTALL, UPGRADE, ADJUST, DELETE = "install", "upgrade", "adjust", "delete"


def next_action(spec: Spec, scene: Scene) -> str:
    """Empty if there is nothing to do."""
    record, deployment = scene.record(spec.name), scene.deployments.get(spec.name)
    if spec.is_deleted:
        return DELETE if spec.has_finalizer else ""
    if spec.paused:
        return ""
    if deployment and (record.version or record.is_applied) and _is_maladjusted(spec, scene):
        return ADJUST
    if spec.support_mode and not is_unrecorded(spec, scene):
        return ""
    if not is_upgrade(spec, scene):
        return INSTALL
    is_newly_forced = spec.forces and record.progress.get("forced") is False
    is_served = names(spec, scene.installed(spec.name)) and not is_newly_forced and not record.is_applied
    return "" if is_served else UPGRADE


def is_upgrade(spec: Spec, scene: Scene) -> bool:
    """A dogu that has lost its Deployment is installed again instead, in the version that it had."""
    record = scene.record(spec.name)
    return bool(record.version) and (record.is_applied or spec.name in scene.deployments)


def is_resumed(spec: Spec, record: Record) -> bool:
    return names(spec, record.applied)


def names(spec: Spec, descriptor: Descriptor | None) -> bool:
    if not descriptor or spec.full_name != descriptor.name or not versions.is_version(spec.version):
        return False
    return versions.DOGU.compare(spec.version, descriptor.version) == 0


def is_unrecorded(spec: Spec, scene: Scene) -> bool:
    """It runs, but was installed by an operator that kept its descriptor in etcd."""
    record = scene.record(spec.name)
    return bool(running_version(spec, scene)) and not record.version and not record.is_applied


def running_version(spec: Spec, scene: Scene) -> str:
    template = at(scene.deployments.get(spec.name), "spec", "template")
    return str(at(template, "metadata", "labels", objects.VERSION_LABEL) or "")


def goes_back(spec: Spec, record: Record) -> bool:
    """An upgrade was held half-way, and the resource names the installed version again."""
    if not record.is_applied or not names(spec, record.installed):
        return False
    return not (spec.forces and is_resumed(spec, record))


def larger_volume(spec: Spec, scene: Scene) -> str:
    """The size that the claim has to grow to, if any."""
    if not (claim := scene.claims.get(spec.name)) or not spec.sets_volume_size:
        return ""
    size = objects.volume_size(spec.resource, claim)
    return "" if size == at(claim, "spec", "resources", "requests", "storage") else size


def _is_maladjusted(spec: Spec, scene: Scene) -> bool:
    deployment = scene.deployments[spec.name]
    if spec.support_mode != support.is_on(deployment) or spec.stopped != (at(deployment, "spec", "replicas") == 0):
        return True
    try:
        return not spec.support_mode and bool(larger_volume(spec, scene))
    except Invalid:  # the operation reports it
        return True
