"""Premises as a plan shows them, with an admin's overrides, and the refusal while one has failed."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from typing import Any

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid
from project.common.trees import Tree
from project.storage.transactions import storable
from releases_app.upgrades.premises import FAILED, OVERRIDDEN, TITLES, WARNING, Premise

MAX_REASON = 500
FIELD_PREFIX = "override."


class Blocked(Conflict):
    code = "blocked"
    title = "A premise does not hold"


def overrides_in(form: Mapping[str, Any]) -> dict[str, str]:
    """The reasons typed into parts/overrides.html. An empty field overrides nothing."""
    typed = {key.removeprefix(FIELD_PREFIX): str(form[key]).strip() for key in form if key.startswith(FIELD_PREFIX)}
    return {name: reason for name, reason in typed.items() if reason}


def checked_overrides(actor: Actor, overrides: Mapping[str, str] | None) -> dict[str, str]:
    checked = {}
    for name, reason in (overrides or {}).items():
        actor.require(Role.ADMIN, "override a premise")
        if name not in TITLES:
            raise Invalid(f'There is no premise named "{storable(name, 60)}". There are: {", ".join(TITLES)}.')
        if not reason.strip():
            raise Invalid(f"Overriding the premise {name} takes a reason.")
        if len(reason) > MAX_REASON:
            raise Invalid(f"The reason for overriding {name} may have at most {MAX_REASON} characters.")
        checked[name] = storable(" ".join(reason.split()))
    return checked


def audit_overrides(actor: Actor, target: str, overrides: Mapping[str, str]) -> None:
    """Call it inside the transaction that submits the change."""
    for name, reason in overrides.items():
        audit.record(actor, "premise.override", target, f"{name}: {reason}")


def shown(
    premises: Iterable[Premise],
    *,
    overrides: Mapping[str, str],
    warnings: Collection[str] = (),
    unblocking: Iterable[tuple[str, str]] = (),
) -> Tree:
    """The plan's `premises` and `unblocked_by`. A failed premise named in `warnings` does not block."""

    def row(premise: Premise) -> Tree:
        fields = asdict(premise) | {"override_reason": ""}
        if premise.state == FAILED and premise.name in overrides:
            return fields | {"state": OVERRIDDEN, "override_reason": overrides[premise.name]}
        return fields | {"state": WARNING} if premise.state == FAILED and premise.name in warnings else fields

    rows = [row(premise) for premise in premises]
    steps = unblocking if any(each["state"] == FAILED for each in rows) else ()
    return {"premises": rows, "unblocked_by": [{"name": name, "version": version} for name, version in steps]}


def require_met(plan: Tree) -> None:
    if not (failed := [each for each in plan.get("premises", ()) if each["state"] == FAILED]):
        return
    sentences = [f"Premise {each['name']} failed: {' '.join(each['detail'].splitlines())}" for each in failed]
    if steps := [f"{step['name']} to {step['version']}" for step in plan.get("unblocked_by", ())]:
        sentences.append(f"To unblock it, first bring {', then '.join(steps)}.")
    raise Blocked(" ".join(sentences))
