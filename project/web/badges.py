"""Template tags for icons, and for statuses in their colours."""

from functools import lru_cache

from django import template
from django.conf import settings
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()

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
        "in sync",
        "installed",
        "completed",
        "delivered",
        "add",
        "start",
        "install",
        "passed",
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
        "uninstall",
        "not undone",
        "breaks",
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
        "out of sync",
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
        "undone",
        "incomplete",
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
        "upgrade",
        "repair",
        "rollback",
        "undoing",
        "stopping",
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
