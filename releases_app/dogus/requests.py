"""What a person can ask of a dogu. The operation itself edits the resource, so the controller never races with it."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings

from project.accounts.roles import Actor, Role
from project.clusters import access, names
from project.clusters.models import DEFAULT
from project.common.errors import Conflict, NotFound, StalePlan
from project.common.trees import Tree
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError
from project.operations import kinds, plans
from project.operations.models import Operation
from project.storage.transactions import storable, writing
from releases_app.dogus import deciding, planning, resources, scene, submitting
from releases_app.dogus.deciding import DELETE, INSTALL, UPGRADE
from releases_app.dogus.models import target_of
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec
from releases_app.upgrades import checklist

Overrides = Mapping[str, str] | None


@dataclass(frozen=True)
class Change:
    """A request that has been checked and planned. Nothing is written before `submit`."""

    actor: Actor
    action: str
    title: str
    request: Tree
    inputs: dict[str, str]
    plan: Tree
    may_wait: bool = False  # for what blocks it

    @property
    def target(self) -> str:
        return target_of(self.request["namespace"], self.request["name"])

    @property
    def kind(self) -> kinds.Kind:
        return submitting.kind(self.action)

    def preview(self) -> Tree:
        return plans.keep(self.kind, self.target, self.request, self.inputs, self.plan)

    def submit(self, plan: uuid.UUID | None = None, *, asks: bool = False) -> Operation:
        """`plan` names a preview of the same request. The losses that it showed are approved, unless this `asks`."""
        shown = []
        if plan:
            kept = plans.find(plan, self.kind, self.target)
            shown = kept.request.pop(plans.SHOWN_LOSSES, [])
            if {**kept.request, "overrides": None} != {**self.request, "overrides": None}:
                raise StalePlan("The plan is stale: it was previewed with other fields. Preview again.")
            plans.require_fresh(kept.inputs, self.inputs)
        if not self.may_wait:
            checklist.require_met(self.plan)
        with writing():
            request = {**self.request, "planned_inputs": self.inputs, plans.SHOWN_LOSSES: [] if asks else shown}
            operation = submitting.submit(self.action, self.title, request, actor=self.actor, plan=self.plan)
            checklist.audit_overrides(self.actor, self.target, self.request["overrides"])
        return operation


def is_enabled() -> bool:
    return "dogus" in settings.CONTROLLERS


def planned(plan: uuid.UUID, action: str, namespace: str, name: str) -> Tree:
    """What a preview was asked with, for a request that names nothing but its plan."""
    asked: Tree = plans.find(plan, submitting.kind(action), target_of(namespace, name)).request["asked"]
    return asked


def installing(
    actor: Actor, namespace: str, full_name: str, version: str, *, volume_size: str = "", overrides: Overrides = None
) -> Change:
    """`full_name` is such as official/ldap."""
    actor.require(Role.OPERATOR, "install a dogu")
    name = names.label(full_name.rpartition("/")[2], "The part of a dogu's name after the slash")
    client, seen = _look(namespace)
    if name in seen.specs:
        raise Conflict(f"There is a dogu {name} in {seen.namespace} already. Upgrade or retry it instead.")
    with suppress(ApiError):  # credentials that are limited to a namespace may not read it
        if not client.find(resource_path("v1", "namespaces", name=seen.namespace)):
            raise NotFound(f"There is no namespace {seen.namespace}.")
    edit: Tree = {"name": full_name.strip(), "version": version.strip()}
    asked = {"full_name": edit["name"], "version": edit["version"], "volume_size": volume_size.strip()}
    if asked["volume_size"]:
        edit["resources"] = {"dataVolumeSize": asked["volume_size"]}
    return _changing(actor, client, seen, name, {"edit": edit, "asked": asked}, overrides)


def upgrading(
    actor: Actor,
    namespace: str,
    name: str,
    version: str,
    *,
    full_name: str = "",
    allow_namespace_switch: bool = False,
    force: bool = False,
    overrides: Overrides = None,
) -> Change:
    actor.require(Role.OPERATOR, "upgrade a dogu")
    client, seen = _look(namespace)
    spec = _existing(seen, name)
    config = {"allowNamespaceSwitch": allow_namespace_switch or spec.allows_namespace_switch, "forceUpgrade": force}
    edit = {"name": full_name.strip() or spec.full_name, "version": version.strip(), "upgradeConfig": config}
    asked = {
        "version": edit["version"],
        "full_name": edit["name"],
        "allow_namespace_switch": allow_namespace_switch,
        "force": force,
    }
    return _changing(actor, client, seen, name, {"edit": edit, "asked": asked}, overrides)


def deleting(
    actor: Actor, namespace: str, name: str, *, delete_volume: bool = False, overrides: Overrides = None
) -> Change:
    actor.require(Role.OPERATOR, "delete a dogu")
    client, seen = _look(namespace)
    spec, checked = _existing(seen, name), checklist.checked_overrides(actor, overrides)
    asked = {"delete_volume": delete_volume}
    request = {**submitting.address(spec), "uid": spec.uid, "overrides": checked, "asked": asked, **asked}
    plan = planning.deletion(client, spec, seen, checked, with_volume=delete_volume)
    return Change(actor, DELETE, submitting.title(DELETE, spec), request, planning.inputs(seen, name, None), plan)


def retrying(actor: Actor, namespace: str, name: str, *, overrides: Overrides = None) -> Change:
    """Another attempt at what the resource asks for, whether that failed or is blocked."""
    actor.require(Role.OPERATOR, "retry a dogu")
    client, seen = _look(namespace)
    spec = _existing(seen, name)
    if not (action := deciding.next_action(spec, seen)):
        raise Conflict(f"There is nothing to retry: {name} is as its resource asks, or its changes are suspended.")
    if action == DELETE:
        return deleting(actor, namespace, name, overrides=overrides)
    if action in (INSTALL, UPGRADE):
        return _changing(actor, client, seen, name, {"edit": {}, "asked": {}}, overrides)
    request = {**submitting.address(spec), "edition": spec.edition, "overrides": {}, "asked": {}}
    return Change(actor, action, submitting.title(action, spec), request, {}, planning.adjustment(spec, seen))


def _look(namespace: str) -> tuple[KubeClient, Scene]:
    if not is_enabled():
        raise Conflict("The dogu controller is off. Add `dogus` to QUARTERDECK_CONTROLLERS.")
    namespace = names.label(namespace, "The namespace")
    access.require_namespace(DEFAULT, namespace)
    client = access.client(DEFAULT)
    return client, scene.read(client, namespace)


def _existing(seen: Scene, name: str) -> Spec:
    if name not in seen.specs:
        raise NotFound(f"There is no dogu {storable(name, 80)!r} in {seen.namespace}.")
    return seen.specs[name]


def _changing(actor: Actor, client: KubeClient, seen: Scene, name: str, request: Tree, overrides: Overrides) -> Change:
    checked, record = checklist.checked_overrides(actor, overrides), seen.record(name)
    spec = resources.edited(client, seen.namespace, name, seen.specs.get(name), request["edit"])
    if spec.is_deleted:
        raise Conflict(f"{name} is being deleted.")
    if spec.paused or spec.support_mode:
        raise Conflict(
            f"Changes of {name} are suspended by its spec.{'pauseReconciliation' if spec.paused else 'supportMode'}."
        )
    is_wanted = (
        name not in seen.specs or spec.forces or record.is_applied or deciding.next_action(seen.specs[name], seen)
    )
    if not is_wanted and deciding.names(spec, record.installed):
        raise Conflict(f"{name} is at {record.version} already. Force the upgrade to install it again.")
    target = planning.resolve(client, spec, seen).descriptor
    plan = planning.change(client, spec, seen, target, checked)
    request = {**submitting.address(spec), **request, "overrides": checked}
    may_wait = not record.version and planning.only_awaits_others(plan, seen, target)
    action = UPGRADE if deciding.is_upgrade(spec, seen) else INSTALL
    inputs = planning.inputs_of_change(client, spec, seen, target)
    return Change(actor, action, submitting.title(action, spec), request, inputs, plan, may_wait)
