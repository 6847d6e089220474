"""Hooks written in Python. See docs/reference/python-hooks.md."""

from modules_app.sdk.bindings import Conversion, Kubernetes, Mutating, RateLimit, Rule, Schedule, Validating
from modules_app.sdk.context import Context
from modules_app.sdk.declaration import Hook, hook
from modules_app.sdk.events import Entry, Event
from modules_app.sdk.selection import Field, Label

__all__ = [
    "Context",
    "Conversion",
    "Entry",
    "Event",
    "Field",
    "Hook",
    "Kubernetes",
    "Label",
    "Mutating",
    "RateLimit",
    "Rule",
    "Schedule",
    "Validating",
    "hook",
]
