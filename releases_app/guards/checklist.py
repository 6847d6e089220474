"""Premises as a plan shows them, with an admin's overrides, and the refusal while one has failed."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid
from project.operations.checklist import FAILED, OVERRIDDEN, WARNING, Checklist, Premise, Unblocking
from project.storage.transactions import storable
from releases_app.guards.premises import TITLES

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


def of(
    premises: Iterable[Premise],
    *,
    overrides: Mapping[str, str],
    warnings: Collection[str] = (),
    unblocking: Iterable[tuple[str, str]] = (),
) -> Checklist:
    """A failed premise named in `warnings` does not block."""

    def judged(premise: Premise) -> Premise:
        if premise.state == FAILED and premise.name in overrides:
            return replace(premise, state=OVERRIDDEN, override_reason=overrides[premise.name])
        return replace(premise, state=WARNING) if premise.state == FAILED and premise.name in warnings else premise

    found = Checklist([judged(premise) for premise in premises])
    return replace(found, unblocked_by=[Unblocking(*each) for each in unblocking]) if found.failed else found


def require_met(checklist: Checklist) -> None:
    if not checklist.failed:
        return
    sentences = [f"Premise {each.name} failed: {' '.join(each.detail.splitlines())}" for each in checklist.failed]
    if steps := [f"{step.name} to {step.version}" for step in checklist.unblocked_by]:
        sentences.append(f"To unblock it, first bring {', then '.join(steps)}.")
    raise Blocked(" ".join(sentences))
