"""Where a change takes a second person, and who that may be."""

from collections.abc import Collection

from django.db.models import QuerySet

from project.accounts import audit, tokens
from project.accounts.roles import Actor, Role
from project.common.errors import Forbidden, Invalid, NotFound
from project.common.targets import Target
from project.controls import coverage
from project.controls.models import TOPIC, ApprovalRule
from project.live import feed
from project.operations import kinds
from project.operations.models import Operation
from project.storage.prepared import prepared
from project.storage.transactions import writing


def rules(actor: Actor) -> list[ApprovalRule]:
    return [rule for rule in ApprovalRule.objects.all() if coverage.concerns(rule.scope, actor)]


def add_rule(actor: Actor, scope: str) -> ApprovalRule:
    actor.require(Role.ADMIN, "require approvals")
    if not (scope := coverage.checked(scope)):
        raise Invalid("Name a scope, such as `default/shop` or `default/*`.")
    with writing():
        rule, is_new = ApprovalRule.objects.get_or_create(scope=scope, defaults={"created_by": actor.name})
        if is_new:
            audit.record(actor, "approval-rule.add", scope)
            feed.publish(TOPIC)
    return rule


def remove_rule(actor: Actor, rule_id: int) -> None:
    """What waits already keeps waiting, so that removing a rule starts nothing."""
    actor.require(Role.ADMIN, "stop requiring approvals")
    with writing():
        if not (rule := ApprovalRule.objects.filter(id=rule_id).first()):
            raise NotFound("That rule does not exist.")
        rule.delete()
        audit.record(actor, "approval-rule.remove", rule.scope)
        feed.publish(TOPIC)


def is_needed(kind: kinds.Kind, target: str, others: Collection[str] = (), given: Collection[str] = ()) -> bool:
    """For a person's change. Running a module again only applies what is declared already."""
    if not kind.writes_to_cluster or (kind.converges and not Target.parse(target).namespace):
        return False
    return bool(_guarded(coverage.places(target, others).difference(given)))


def guarded_places(operation: Operation) -> list[str]:
    return _guarded(coverage.places(operation.target, operation.other_namespaces))


def _guarded(places: Collection[str]) -> list[str]:
    scopes = _scopes()
    return [place for place in places if any(coverage.covers_place(scope, place) for scope in scopes)]


@prepared
def _scopes() -> QuerySet[ApprovalRule, str]:
    return ApprovalRule.objects.values_list("scope", flat=True)


def ask(requester: str, operation: Operation) -> None:
    """Whoever retries a change stands behind it as well as its requester. The caller saves it."""
    known = operation.requesters or filter(None, [tokens.person_behind(operation.requested_by)])
    operation.requesters = sorted({*known, tokens.person_behind(requester)})
    operation.awaits_second_person = True


def may_approve(actor: Actor, operation: Operation) -> bool:
    if not operation.awaits_second_person:
        return True
    is_another = tokens.is_a_person(actor.name) and tokens.person_behind(actor.name) not in operation.requesters
    return is_another and _reaches_its_rules(actor, operation)


def _reaches_its_rules(actor: Actor, operation: Operation) -> bool:
    if not (actor.is_limited and operation.other_namespaces):
        return True
    return all(coverage.concerns(scope, actor) for scope in _scopes() if coverage.covers_operation(scope, operation))


def require_second_person(actor: Actor, operation: Operation) -> None:
    if operation.awaits_second_person and not _reaches_its_rules(actor, operation):
        raise Forbidden(
            f"Operation {operation.id} takes a second person in a namespace beyond the limit of {actor.name}."
        )
    if not may_approve(actor, operation):
        raise Forbidden(
            f"Operation {operation.id} needs the approval of someone other than {' and '.join(operation.requesters)}. "
            "A token can give it only if it names its holder."
        )
