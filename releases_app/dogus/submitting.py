"""Puts a dogu's operations into its lane."""

from project.accounts.roles import Actor
from project.common.trees import Tree
from project.operations import kinds, lanes
from project.operations import service as operations
from project.operations.models import Operation
from project.storage.transactions import storable
from releases_app.dogus.deciding import INSTALL, UPGRADE
from releases_app.dogus.models import target_of
from releases_app.dogus.spec import Spec

SUPERSEDE_KEY = "dogu"


def kind(action: str) -> kinds.Kind:
    return kinds.named(f"dogu.{action}")


def address(spec: Spec) -> Tree:
    return {"namespace": spec.namespace, "name": spec.name}


def title(action: str, spec: Spec) -> str:
    ending = {INSTALL: " ", UPGRADE: " to "}.get(action)
    version = f"{ending}{storable(spec.version, 80)}" if ending and spec.version else ""
    return f"{action.capitalize()} the dogu {spec.namespace}/{spec.name}{version}"


def submit(
    action: str,
    title: str,
    request: Tree,
    *,
    actor: Actor | None = None,
    cause: str = "",
    parent: Operation | None = None,
    plan: Tree | None = None,
) -> Operation:
    target = target_of(request["namespace"], request["name"])
    return operations.submit(
        kind(action),
        target=target,
        title=title,
        lanes={target: lanes.EXCLUSIVE},
        request=request,
        actor=actor,
        cause=cause,
        parent=parent,
        plan=plan,
        supersede_key=SUPERSEDE_KEY,
    )
