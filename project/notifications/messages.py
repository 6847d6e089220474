"""What a notification says. Slack shows `text` and ignores the other fields, which are for programs."""

from django.conf import settings

from project.common.headlines import headline
from project.common.masking import boundary
from project.common.trees import Tree
from project.notifications.models import Event
from project.operations import kinds
from project.operations.models import Operation, StepState
from project.storage.transactions import storable
from project.web.reverse_proxy import public_address

MAX_TEXT = 1000

_LEADS = {Event.FAILURE: "Failed", Event.APPROVAL: "Needs approval", Event.RECOVERY: "Recovered"}


def about(operation: Operation, event: Event) -> Tree:
    """It leaves the site, so of an error it holds only the start, without what a hook or a template printed."""
    title = masked(operation.title)
    detail = {Event.FAILURE: headline(masked(operation.error)), Event.APPROVAL: masked(operation.reason)}.get(event)
    is_retried = event == Event.FAILURE and not operation.is_finished
    url = public_address(operation.get_absolute_url()) if settings.PUBLIC_URL else ""
    name = f"<{escaped(url)}|Operation {operation.id}>" if url else f"Operation {operation.id}"
    asker = f", requested by {operation.requested_by}" if operation.requested_by else ""
    lines = [
        f"*{'Failing, and being retried' if is_retried else _LEADS[event]}:* {escaped(title)}",
        escaped(detail or ""),
        escaped(masked(_how_far(operation))) if event == Event.FAILURE else "",
        name + escaped(f" on {operation.target}{asker}"),
    ]
    facts = {field: getattr(operation, field) for field in ("id", "kind", "target", "state", "requested_by")}
    return {
        "text": "\n".join(filter(None, lines)),
        "operation": {**facts, "title": title, "detail": detail or "", "url": url},
    }


def _how_far(operation: Operation) -> str:
    """Of a rollout: its stage, and what became of its changes. Of a child: whose it is."""
    if operation.child_key:
        return f"Part of operation {operation.parent_id}: {operation.cause}"
    if not (kind := kinds.of(operation)).children:
        return ""
    told = (each for each in operation.steps.all() if each.state == StepState.FAILED or kind.is_cleanup(each.name))
    return " ".join(f"“{each.title}” {'was ' * (each.state == StepState.SKIPPED)}{each.state}." for each in told)


def trial(by: str) -> Tree:
    return {"text": escaped(f"A test from Quarterdeck, sent by {by}."), "operation": None}


def masked(text: str) -> str:
    return storable(boundary.hide(text), MAX_TEXT)


def escaped(text: str) -> str:
    """Or a release's name or an error could mention `<!channel>`, or pose as a link."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
