"""Completes what a page or an API route asks of a dogu: from a named plan, or else with the newest version."""

import uuid
from contextlib import suppress
from typing import Any

from project.accounts.roles import Actor, Role
from project.common.errors import Invalid, NotFound, StalePlan
from project.common.trees import Tree
from project.operations import plans
from releases_app.dogus import objects, queries, registry, requests, submitting
from releases_app.dogus.deciding import DELETE, INSTALL, UPGRADE
from releases_app.dogus.models import target_of
from releases_app.dogus.requests import Change

_FIELDS = {
    INSTALL: ("version", "volume_size"),
    UPGRADE: ("version", "full_name", "force", "allow_namespace_switch"),
    DELETE: ("delete_volume",),
}


def installing(actor: Actor, namespace: str, full_name: str, *, plan: uuid.UUID | None = None, **given: Any) -> Change:
    require_allowed(actor, INSTALL)
    namespace, full_name = namespace.strip(), full_name.strip()
    if plan and not (namespace and full_name):
        planned = plans.request_of(plan, submitting.kind(INSTALL))
        namespace, full_name = namespace or planned["namespace"], full_name or planned["asked"].get("full_name", "")
    if not (namespace and full_name):
        raise Invalid("`namespace` and `name` are needed, unless `plan` names a preview.")
    asked = _asked(actor, INSTALL, namespace, full_name.rpartition("/")[2], plan, {**given, "full_name": full_name})
    if size := asked.get("volume_size"):  # a later version may be the first with a volume
        objects.volume_size({"spec": {"resources": {"dataVolumeSize": size}}})
    asked["version"] = asked.get("version") or _newest(full_name)
    return requests.installing(actor, namespace, **asked)


def upgrading(actor: Actor, namespace: str, name: str, *, plan: uuid.UUID | None = None, **given: Any) -> Change:
    asked = _asked(actor, UPGRADE, namespace, name, plan, given)
    asked["version"] = asked.get("version") or _newest(asked.get("full_name") or queries.get(namespace, name).full_name)
    return requests.upgrading(actor, namespace, name, **asked)


def deleting(actor: Actor, namespace: str, name: str, *, plan: uuid.UUID | None = None, **given: Any) -> Change:
    return requests.deleting(actor, namespace, name, **_asked(actor, DELETE, namespace, name, plan, given))


def retrying(
    actor: Actor, namespace: str, name: str, *, plan: uuid.UUID | None = None, overrides: requests.Overrides = None
) -> Change:
    require_allowed(actor, "retry")
    change = requests.retrying(actor, namespace, name, overrides=overrides)
    if plan and overrides is None and (planned := plans.find(plan, change.kind, change.target).request["overrides"]):
        return requests.retrying(actor, namespace, name, overrides=planned)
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


def _asked(actor: Actor, action: str, namespace: str, name: str, plan: uuid.UUID | None, given: Tree) -> Tree:
    """None and blank text are left out. `Change.submit` refuses what is given and differs from the plan."""
    require_allowed(actor, action)
    stripped = {field: value.strip() if isinstance(value, str) else value for field, value in given.items()}
    asked = {field: value for field, value in stripped.items() if value not in (None, "")}
    if not plan:
        return asked
    planned = _planned(plan, action, target_of(namespace, name))
    supplied = {field: value for field, value in planned["asked"].items() if field in _FIELDS[action]}
    return {**supplied, "overrides": planned["overrides"], **asked}


def _planned(plan: uuid.UUID, action: str, target: str) -> Tree:
    if action == UPGRADE:
        with suppress(StalePlan):  # another version of a dogu that never ran is planned as an install
            return _planned(plan, INSTALL, target)
    request: Tree = plans.find(plan, submitting.kind(action), target).request
    return request


def _newest(full_name: str) -> str:
    if not (offered := registry.versions(full_name)):
        raise NotFound(f"The dogu registry lists no version of {full_name}.")
    return offered[0]
