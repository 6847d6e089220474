"""Template filters for operations and their plans."""

from django import template

from project.accounts.roles import Actor
from project.common.targets import Target
from project.operations import kinds, queries, questions, rights
from project.operations.models import STEPS_DONE, Operation
from project.operations.planning import Loss, Plan
from project.timeline import kinds as change_kinds
from project.timeline.models import Entry
from project.web import typed_forms
from releases_app.releases.models import Release
from releases_app.stacks.observed import sync
from releases_app.stacks.web import drawing

register = template.Library()

register.filter(questions.confirmation)
register.filter(rights.offered)
register.filter(rights.why_held)
register.filter(queries.asking)
register.filter("typed_fields", typed_forms.fields_for)


@register.filter
def caption(operation: Operation) -> str:
    """The one line that says most about it."""
    if Target.parse(operation.target).spans_clusters and drawing.status(operation) == drawing.ROLLING_OUT:
        step = next((each.title for each in operation.steps.all() if each.state not in STEPS_DONE), "Finish")
        return f"{step}. {operation.error or operation.reason}".strip()
    trouble = "" if operation.superseded_by_id else operation.error or operation.waits_because
    return str(trouble or operation.cause or f"Requested by {operation.requested_by or 'the controller'}.")


@register.filter
def shown_status(operation: Operation) -> str:
    return drawing.status(operation) if Target.parse(operation.target).spans_clusters else operation.status


@register.filter
def in_stack(release: Release) -> sync.Sync | None:
    return sync.of_rows([release]).get(release.key)


@register.filter
def is_an(target: str, kind: str) -> bool:
    return Target.parse(target).kind == kind


@register.filter
def subject(target: str) -> str:
    return Target.parse(target).title


@register.filter
def kind_label(entry: Entry) -> str:
    return change_kinds.named(entry.kind).label


@register.filter
def is_revertible_by(entry: Entry, actor: Actor) -> bool:
    return entry.can_revert and change_kinds.named(entry.kind).is_offered_to(actor)


@register.filter
def is_refused_for(plan: Plan, reason: str) -> bool:
    return any(refusal.reason == reason for refusal in plan.refusals)


@register.filter
def losses_besides(plan: Plan, operation: Operation | None) -> list[Loss]:
    question = operation.asked if operation else None
    if operation and question and question.asks_for and Target.parse(operation.target).spans_clusters:
        return plan.losses  # those of the same name in other clusters are still to come
    asked = {(loss.kind, loss.name) for loss in question.losses} if question else set()
    return [loss for loss in plan.losses if (loss.kind, loss.name) not in asked]


@register.filter
def why_refused(plan: Plan, actor: Actor) -> str:
    """Of a plan with its `kind` and `target`. A page shows this in place of the button."""
    return rights.why_refused(actor, kinds.named(plan.kind), plan.target, plan.namespaces)
