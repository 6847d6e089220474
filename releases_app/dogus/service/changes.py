"""What a person can ask of a dogu. The operation itself edits the resource, so the controller never races with it."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from project.accounts import scopes_gate
from project.accounts.roles import Actor, Role
from project.clusters import access
from project.clusters.models import DEFAULT
from project.common import names
from project.common.errors import Conflict, Invalid, NotFound
from project.common.targets import Target
from project.common.trees import Tree, mapping_at
from project.controls.changes import PlannedChange
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError
from project.operations import previews
from project.operations.planning import DELETE, Plan
from project.storage.transactions import storable
from releases_app.dogus import registry
from releases_app.dogus.desired import objects
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import resources
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.operations import requests
from releases_app.dogus.operations.requests import Asked, DoguRequest
from releases_app.dogus.plan import actions, plans, reverts
from releases_app.dogus.plan.actions import ADJUST, INSTALL, UPGRADE
from releases_app.dogus.service import queries
from releases_app.guards import checklist
from releases_app.specs.history import Step

Overrides = Mapping[str, str] | None


@dataclass
class DoguChange(PlannedChange[DoguRequest]):
    may_wait: bool = False  # for what blocks it

    def require_possible(self, plan: Plan) -> None:
        if not self.may_wait:
            checklist.require_met(plan.checklist)


def installing(
    actor: Actor, namespace: str, full_name: str, *, plan: uuid.UUID | None = None, **given: Any
) -> DoguChange:
    """`full_name` is such as official/ldap."""
    require_allowed(actor, INSTALL)
    namespace, full_name = namespace.strip(), full_name.strip()
    if plan and not (namespace and full_name):
        planned = previews.find(plan, None, requests.kind(INSTALL)).request
        namespace, full_name = namespace or planned.namespace, full_name or planned.asked.full_name
    if not (namespace and full_name):
        raise Invalid("`namespace` and `name` are needed, unless `plan` names a preview.")
    name = full_name.rpartition("/")[2]
    asked, overrides = _completed(INSTALL, namespace, name, plan, {**given, "full_name": full_name})
    sizes = {"resources": {"dataVolumeSize": asked.volume_size}} if asked.volume_size else {}
    objects.volume_size({"spec": sizes})  # a later version may be the first with a volume
    asked.version = asked.version or _newest(full_name)
    name = names.label(name, "The part of a dogu's name after the slash")
    client, seen = _look(namespace)
    if name in seen.specs:
        raise Conflict(f"There is a dogu {name} in {seen.namespace} already. Upgrade or retry it instead.")
    with suppress(ApiError):  # credentials that are limited to a namespace may not read it
        if not client.find(resource_path("v1", "namespaces", name=seen.namespace)):
            raise NotFound(f"There is no namespace {seen.namespace}.")
    return _changing(
        actor, client, seen, name, {"name": full_name, "version": asked.version, **sizes}, asked, overrides
    )


def upgrading(actor: Actor, namespace: str, name: str, *, plan: uuid.UUID | None = None, **given: Any) -> DoguChange:
    require_allowed(actor, UPGRADE)
    asked, overrides = _completed(UPGRADE, namespace, name, plan, given)
    asked.version = asked.version or _newest(asked.full_name or queries.get(namespace, name).full_name)
    client, seen = _look(namespace)
    spec = _existing(seen, name)
    asked.full_name = asked.full_name or spec.full_name
    may_switch = asked.allow_namespace_switch or spec.allows_namespace_switch
    config = {"allowNamespaceSwitch": may_switch, "forceUpgrade": asked.force}
    edit = {"name": asked.full_name, "version": asked.version, "upgradeConfig": config}
    return _changing(actor, client, seen, name, edit, asked, overrides)


def deleting(actor: Actor, namespace: str, name: str, *, plan: uuid.UUID | None = None, **given: Any) -> DoguChange:
    require_allowed(actor, DELETE)
    asked, overrides = _completed(DELETE, namespace, name, plan, given)
    client, seen = _look(namespace)
    spec, checked = _existing(seen, name), checklist.checked_overrides(actor, overrides)
    planned = plans.deletion(client, spec, seen, checked, with_volume=asked.delete_volume)
    planned.inputs, fields = plans.inputs(seen, name, None), {"uid": spec.uid, "delete_volume": asked.delete_volume}
    return _change(actor, DELETE, spec, planned, overrides=checked, asked=asked, **fields)


def retrying(
    actor: Actor, namespace: str, name: str, *, plan: uuid.UUID | None = None, overrides: Overrides = None
) -> DoguChange:
    """Another attempt at what the resource asks for, whether that failed or is blocked."""
    require_allowed(actor, "retry")
    client, seen = _look(namespace)
    spec = _existing(seen, name)
    if not (action := actions.next_action(spec, seen)):
        raise Conflict(f"There is nothing to retry: {name} is as its resource asks, or its changes are suspended.")
    if plan and overrides is None:
        overrides = previews.find(plan, Target.dogu(seen.namespace, name), requests.kind(action)).request.overrides
    if action == DELETE:
        return deleting(actor, namespace, name, overrides=overrides)
    if action in (INSTALL, UPGRADE):
        return _changing(actor, client, seen, name, {}, Asked(), overrides)
    return _change(actor, action, spec, plans.adjustment(spec, seen), edition=spec.edition)


def reverting(
    actor: Actor, namespace: str, name: str, step: Step, *, plan: uuid.UUID | None = None, overrides: Overrides = None
) -> DoguChange:
    """An upgrade, an install or an adjustment, whichever the earlier spec calls for, with the premises of that."""
    scopes_gate.require_unlimited(actor)
    require_allowed(actor, "revert a change of")
    client, seen = _look(namespace)
    current = seen.specs.get(name)
    step.require_revertible(current.resource if current else None)
    if plan and not overrides:
        among = map(requests.kind, (INSTALL, UPGRADE, ADJUST, DELETE))
        overrides = previews.find(plan, Target.dogu(namespace, name), *among).request.overrides
    if not step.before:
        return deleting(actor, namespace, name, overrides=overrides)
    edit = reverts.edit(mapping_at(current.resource, "spec") if current else {}, step.before["spec"])
    spec = resources.edited(client, namespace, name, current, edit)
    if not current or reverts.takes_an_upgrade(current, spec, seen):
        change = _changing(actor, client, seen, name, edit, Asked(), overrides)
        change.plan.changes[:0] = reverts.of_resource(current, spec)
        change.plan.notes += reverts.left_as_it_is(current, spec, seen)
    else:
        reverts.require_adjustable(current, spec, seen)
        change = _change(actor, ADJUST, spec, reverts.adjustment(current, spec, seen), edit=edit)
    return change


def require_allowed(actor: Actor, action: str) -> None:
    actor.require(Role.OPERATOR, f"{action} a dogu")
    queries.require_on()


def offered_versions(namespace: str, name: str) -> list[Tree]:
    """What the registry has now, newest first."""
    dogu = queries.get(namespace, name)
    dogu.available_versions = registry.versions(dogu.full_name)
    newer = set(queries.newer_versions(dogu))
    return [
        {"version": version, "installed": version == dogu.installed_version, "newer": version in newer}
        for version in dogu.available_versions
    ]


def _newest(full_name: str) -> str:
    if not (offered := registry.versions(full_name)):
        raise NotFound(f"The dogu registry lists no version of {full_name}.")
    return offered[0]


def _completed(action: str, namespace: str, name: str, plan: uuid.UUID | None, given: Tree) -> tuple[Asked, Overrides]:
    """The plan supplies what is None or blank. `Change.submit` refuses what is given and differs from it."""
    stripped = {field: value.strip() if isinstance(value, str) else value for field, value in given.items()}
    fields: Tree = {field: value for field, value in stripped.items() if value not in (None, "")}
    if plan:
        # Another version of a dogu that never ran is planned as an install.
        among = map(requests.kind, (UPGRADE, INSTALL) if action == UPGRADE else (action,))
        planned = previews.find(plan, Target.dogu(namespace, name), *among).request
        fields = {**planned.asked.stored(), "overrides": planned.overrides, **fields}
    overrides = fields.pop("overrides", None)
    return Asked.read(fields), overrides


def _look(namespace: str) -> tuple[KubeClient, Namespace]:
    access.require_namespace(DEFAULT, namespace := names.label(namespace, "The namespace"))
    client = access.client(DEFAULT)
    return client, resources.read_namespace(client, namespace)


def _existing(seen: Namespace, name: str) -> Spec:
    if name not in seen.specs:
        raise NotFound(f"There is no dogu {storable(name, 80)!r} in {seen.namespace}.")
    return seen.specs[name]


def _changing(
    actor: Actor, client: KubeClient, seen: Namespace, name: str, edit: Tree, asked: Asked, overrides: Overrides
) -> DoguChange:
    checked, record = checklist.checked_overrides(actor, overrides), seen.record(name)
    spec = resources.edited(client, seen.namespace, name, seen.specs.get(name), edit)
    if spec.is_deleted:
        raise Conflict(f"{name} is being deleted.")
    if spec.paused or spec.support_mode:
        raise Conflict(
            f"Changes of {name} are suspended by its spec.{'pauseReconciliation' if spec.paused else 'supportMode'}."
        )
    is_wanted = (
        name not in seen.specs or spec.forces or record.is_applied or actions.next_action(seen.specs[name], seen)
    )
    if not is_wanted and actions.names(spec, record.installed):
        raise Conflict(f"{name} is at {record.version} already. Force the upgrade to install it again.")
    target = plans.resolve(client, spec, seen).descriptor
    plan = plans.change(client, spec, seen, target, checked)
    plan.inputs = plans.inputs_of_change(client, spec, seen, target)
    action = UPGRADE if actions.is_upgrade(spec, seen) else INSTALL
    change = _change(actor, action, spec, plan, edit=edit, asked=asked, overrides=checked)
    change.may_wait = not record.version and plans.only_awaits_others(plan, seen, target)
    return change


def _change(actor: Actor, action: str, spec: Spec, plan: Plan, **fields: object) -> DoguChange:
    """It is bound to this plan, whether or not it names one."""
    request, title = DoguRequest.about(spec, **fields).bound_to(plan.inputs), requests.title(action, spec)
    kind = requests.kind(action)
    return DoguChange(actor, kind, request.target, title, request, plan, supersede_key=requests.SUPERSEDE_KEY)
