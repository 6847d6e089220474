"""Template tags and filters that every template can use."""

import re
from collections import Counter
from datetime import datetime
from functools import lru_cache
from typing import Any

from django import template
from django.conf import settings
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from project.accounts.roles import Actor
from project.clusters.models import DEFAULT
from project.common import yaml
from project.operations import kinds, planning, questions, rights, service, typed_forms
from project.operations.models import Operation

register = template.Library()

MAX_SHOWN_CHARACTERS = 200_000

# Colour never stands alone: each tone has its own icon, and the word is always shown.
_TONES = {
    "good": (
        "ready",
        "deployed",
        "succeeded",
        "connected",
        "create",
        "success",
        "active",
        "healthy",
        "met",
        "installed",
        "completed",
        "delivered",
        "add",
        "start",
    ),
    "bad": (
        "failing",
        "failed",
        "error",
        "damaged",
        "unreachable",
        "retrying",
        "delete",
        "missing",
        "unhealthy",
        "stuck",
        "violated",
        "invalid",
        "aborted",
        "remove",
    ),
    "warn": (
        "warning",
        "needs approval",
        "paused",
        "stopped",
        "orphan",
        "rolled back",
        "held",
        "not applied",
        "not ready",
        "in maintenance",
        "restarts",
        "drifted",
        "edited",
        "would change",
        "stale",
        "degraded",
        "overridden",
        "blocked",
        "support mode",
        "suspended",
        "restart",
        "rebuild",
        "stop",
    ),
    "busy": (
        "running",
        "converging",
        "checking",
        "removing",
        "cancelling",
        "connecting",
        "uninstalling",
        "update",
        "listing",
        "progressing",
        "installing",
        "upgrading",
        "deleting",
        "resizing PVC",
        "rolling out",
        "reload",
    ),
    "wait": ("waiting", "queued", "pending-install", "pending-upgrade", "pending-rollback"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}
_ICONS = {
    "good": "circle-check",
    "bad": "circle-x",
    "warn": "triangle-alert",
    "busy": "loader-circle",
    "wait": "clock",
    "idle": "circle-minus",
}
_YAML_LINE = re.compile(r"( *(?:- +)*)(?:(#.*|---)|([\w./\"'-]{1,200})(:)(?= |$))?(.*)", re.DOTALL)
_MASK = re.compile(r"&lt;secret:[0-9a-f]{10}&gt;")
_QUOTED = re.compile(r"(?<![^\s(“])`([^`\n]{1,120})`(?![^\s).,:;?”])")
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


@register.filter
def tone(status: str) -> str:
    return _TONE_OF.get(status, "idle")


@register.simple_tag
def icon(name: str) -> SafeString:
    return _icon(name, settings.STATIC_URL)


@lru_cache(maxsize=500)  # a list shows hundreds
def _icon(name: str, static_url: str) -> SafeString:
    sprite = f"{static_url}vendor/icons.svg"
    return format_html('<svg class="icon {}" aria-hidden="true"><use href="{}#{}"/></svg>', name, sprite, name)


@register.simple_tag
def status_icon(status: str) -> SafeString:
    return icon("circle-dashed" if status in ("pending", "not run") else _ICONS[tone(status)])


@register.simple_tag
def badge(status: str) -> SafeString:
    return _badge(str(status), status_icon(status))


@lru_cache(maxsize=500)
def _badge(status: str, its_icon: SafeString) -> SafeString:
    return format_html('<span class="badge {}">{}{}</span>', tone(status), its_icon, status)


@register.simple_tag
def current(url_name: str, section: str) -> SafeString:
    return mark_safe('aria-current="page"' if url_name.startswith(section) else "")


@register.filter
def caption(operation: Operation) -> str:
    """The one line that says most about it."""
    trouble = "" if operation.superseded_by_id else operation.error or operation.waits_because
    return str(trouble or operation.cause or f"Requested by {operation.requested_by or 'the controller'}.")


@register.filter
def is_refused_for(plan: dict[str, Any], reason: str) -> bool:
    return any(refusal["reason"] == reason for refusal in plan.get("refusals", ()))


register.filter(planning.other_notes)
register.filter(questions.plan_confirmation)
register.filter(rights.offered)
register.filter(rights.why_held)
register.filter(service.asking)
register.filter("typed_fields", typed_forms.fields_for)


@register.filter
def losses_besides(plan: dict[str, Any], operation: Operation | None) -> list[dict[str, str]]:
    asked = {(loss.kind, loss.name) for loss in operation.asked.losses} if operation and operation.asked else set()
    return [loss for loss in plan.get("losses", ()) if (loss["kind"], loss["name"]) not in asked]


@register.filter
def why_refused(plan: dict[str, Any], actor: Actor) -> str:
    """Of a preview, or anything with its `kind` and `target`. A page shows this in place of the button."""
    return rights.why_refused(actor, kinds.named(plan["kind"]), plan["target"], planning.namespaces_of(plan))


@register.filter
def refusal_ids(plan: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(refusal["id"] for refusal in plan.get("refusals", ()) if "id" in refusal))


@register.filter
def premise_counts(plan: dict[str, Any]) -> list[tuple[str, int]]:
    return sorted(Counter(premise["state"] for premise in plan.get("premises", ())).items())


@register.filter
def is_blocked(plan: dict[str, Any]) -> bool:
    return any(premise["state"] == "failed" for premise in plan.get("premises", ()))


@register.filter
def overridable(plan: dict[str, Any] | None) -> list[dict[str, str]]:
    return [premise for premise in (plan or {}).get("premises", ()) if premise["state"] in ("failed", "overridden")]


@register.filter
def has_warnings(plan: dict[str, Any]) -> bool:
    return any(premise["state"] == "warning" for premise in plan.get("premises", ()))


@register.filter
def host_counts(plan: dict[str, Any]) -> list[tuple[str, int]]:
    return Counter(host["action"] for host in plan["hosts"]).most_common()


@register.filter
def waves(plan: dict[str, Any]) -> list[tuple[str, list[dict[str, Any]]]]:
    """A plan's hosts in the order of the rollout, each group with its title."""
    changed = [host for host in plan["hosts"] if host["action"] != "keep"]
    numbers = sorted({host["wave"] for host in changed} - {None})
    groups = [(f"Wave {n}", [host for host in changed if host["wave"] == wave]) for n, wave in enumerate(numbers, 1)]
    groups.append(
        ("Outside the waves" if numbers else "All at once", [host for host in changed if host["wave"] is None])
    )
    groups.append(("Left as they are", [host for host in plan["hosts"] if host["action"] == "keep"]))
    return [(title, hosts) for title, hosts in groups if hosts]


@register.filter
def where(rows: list[dict[str, Any]], flag: str) -> list[dict[str, Any]]:
    return [row for row in rows if row[flag]]


@register.filter
def entry(mapping: dict[str, str], key: str) -> str:
    return mapping.get(key, key)


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """In place of `.items`, which a key of that name would shadow."""
    return list(mapping.items())


@register.filter
def split_commas(text: str) -> list[str]:
    return text.split(",")


@register.filter
def is_an(target: str, kind: str) -> bool:
    return target.startswith(f"{kind}:")


@register.filter
def subject(target: str) -> str:
    """`release:default/shop/web` reads as `release shop/web`."""
    kind, _, name = target.partition(":")
    # An installation's target begins with its namespace, not with a cluster.
    return f"{kind} {name if kind == 'installation' else name.removeprefix(f'{DEFAULT}/')}".strip()


@register.filter
def ago(moment: datetime | None) -> SafeString:
    """The browser turns it into words such as "3 min ago", and keeps them current."""
    if not moment:
        return mark_safe("–")  # noqa: RUF001
    return format_html('<time datetime="{0}" title="{1}">{1}</time>', moment.isoformat(), f"{moment:%F %T} UTC")


@register.filter
def due(moment: datetime | None) -> SafeString:
    """As `ago`, for something that has yet to happen. Once its time has come, it does not read as past."""
    return mark_safe(ago(moment).replace("<time ", "<time data-due "))


@register.filter
def prose(message: object) -> SafeString:
    """Messages also go to terminals and the API, so they mark names with backticks."""
    return mark_safe(_QUOTED.sub(r"<code>\1</code>", escape(message)))


@register.filter
def seconds(length: float) -> str:
    if length < 1:
        return f"{length * 1000:.0f} ms"
    if length < 60:
        return f"{length:.1f} s"
    return f"{length // 60:.0f} min {length % 60:.0f} s" if length < 3600 else f"{length / 3600:.1f} h"


@register.filter
def took(work: Any) -> str:
    return seconds(((work.finished_at or timezone.now()) - work.started_at).total_seconds()) if work.started_at else ""


def _with_masks(text: str) -> SafeString:
    return mark_safe(_MASK.sub(r'<span class="mask" title="A hidden secret">\g<0></span>', escape(text)))


@register.filter
def yaml_lines(text: str) -> SafeString:
    def line(source: str) -> SafeString:
        indent, comment, key, colon, rest = _YAML_LINE.findall(source)[0]
        if comment:
            return format_html('{}<span class="comment">{}{}</span>', indent, comment, rest)
        return format_html('{}<span class="key">{}</span>{}{}', indent, key, colon, _with_masks(rest))

    return format_html_join("", '<span class="line">{}\n</span>', ([line(each)] for each in text.splitlines()))


@register.filter
def as_yaml(value: Any) -> SafeString:
    text = yaml.dump(value).removesuffix("...\n")
    more = f"\n# {len(text) - MAX_SHOWN_CHARACTERS:,} more characters; the API has all of it"
    return yaml_lines(text if len(text) <= MAX_SHOWN_CHARACTERS else text[:MAX_SHOWN_CHARACTERS] + more)


@register.filter
def diff_lines(text: str) -> SafeString:
    lines = ((_DIFF_CLASSES.get(line[:1], ""), _with_masks(line)) for line in text.split("\n"))
    return format_html_join("", '<span class="line {}">{}\n</span>', lines)
