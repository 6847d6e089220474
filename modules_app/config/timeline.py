"""Puts edits of the ConfigMap on the timeline: one entry for what one author did to one module's keys."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from django.conf import settings

from modules_app.models import ConfigChange, Module
from modules_app.values.config import MAINTENANCE_SUFFIX
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, values_key
from project.common.targets import HOME_CLUSTER, Target
from project.timeline import recording
from project.timeline.models import Entry
from project.web.authorship import OUTSIDE

KIND = "module-settings"
UNREADABLE = "(not readable)"
JUST_NOW = timedelta(seconds=3)


def record(changes: Sequence[ConfigChange], texts: Mapping[str, str], now: datetime) -> None:
    """Inside the transaction that found them. `texts` is the ConfigMap as it was before."""
    if not changes:
        return
    owners = {values_key(name): name for name in Module.objects.order_by().values_list("name", flat=True)}
    together = defaultdict(list)
    for change in changes:
        together[_owner(change.key, owners), change.source, change.by, change.operation_id].append(change)
    recording.add([_entry(name, alike, texts, now) for (name, *_), alike in together.items()])


def _owner(key: str, owners: Mapping[str, str]) -> str:
    """A key may come before its module does."""
    section = key if key in owners else key.removesuffix(ENABLED_SUFFIX).removesuffix(MAINTENANCE_SUFFIX) or key
    return owners.get(section) or re.sub(r"(?<=.)(?=[A-Z])", "-", section).lower()


def _entry(name: str, changes: list[ConfigChange], texts: Mapping[str, str], now: datetime) -> Entry:
    first = changes[0]
    before, after = (
        {key: value for each in changes for key, value in getattr(each, side).items()} for side in ("before", "after")
    )
    return recording.entry(
        KIND,
        Target(GLOBAL) if name == GLOBAL else Target.module(name),
        [first.key, now.isoformat()],
        "Change the global settings" if name == GLOBAL else f"{_verb(changes)} {name}",
        # Kubernetes gives whole seconds, which could put an edit before the one that it followed.
        at=now if first.source == OUTSIDE and now - first.at < JUST_NOW else first.at,
        source=first.source,
        by=first.by,
        operation_id=first.operation_id,
        places=[f"{HOME_CLUSTER}/{settings.MODULES_NAMESPACE}"],
        detail={
            "before": before,
            "after": after,
            "texts": {
                each.key: texts.get(each.key) if before.get(each.key) != UNREADABLE else None for each in changes
            },
            "secrets": [secret for each in changes for secret in each.secrets],
        },
    )


def _verb(changes: list[ConfigChange]) -> str:
    key, value = changes[0].key, changes[0].after.get(changes[0].key)
    if len(changes) == 1 and key.endswith(ENABLED_SUFFIX) and isinstance(value, bool):
        return "Enable" if value else "Disable"
    if len(changes) == 1 and key.endswith(MAINTENANCE_SUFFIX) and not isinstance(value, dict):
        return "Start maintenance of" if value else "End maintenance of"
    return "Change the settings of"
