"""Who changed which key of the ConfigMap. Writers note what they intend, and the watch records what happened."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from modules_app.config import timeline
from modules_app.config.timeline import UNREADABLE
from modules_app.models import ConfigChange, ConfigWrite, Global, Module, Scope, SeenConfig
from modules_app.values.config import MAINTENANCE_SUFFIX, changed_keys
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, values_key
from project.common import yaml
from project.common.errors import Problem
from project.common.trees import Tree, digest, mapping_at, mappings_at
from project.live import feed
from project.storage.prepared import prepared
from project.storage.transactions import storable, writing
from project.web.authorship import OUTSIDE

TOPIC = "config-changes"
CHANGES_PER_KEY = 100
WRITE_IS_AWAITED_FOR = timedelta(days=1)

# One edit may change a key of every module, and no module starts before all are recorded.
_writes = prepared(lambda key: ConfigWrite.objects.filter(key=key).order_by("id"))
_changes = prepared(lambda key: ConfigChange.objects.filter(key=key).values_list("id", flat=True))


@dataclass(frozen=True)
class Author:
    source: str
    by: str
    operation_id: int | None


def keys_of(scope: Scope) -> list[str]:
    return [scope.key + suffix for suffix in ("", ENABLED_SUFFIX, MAINTENANCE_SUFFIX)]


def intend(author: Author, data: Mapping[str, str | None]) -> list[int]:
    with writing() as now:
        ConfigWrite.objects.filter(at__lt=now - WRITE_IS_AWAITED_FOR).delete()
        return [
            ConfigWrite.objects.create(key=key, text=_listed(text), at=now, **vars(author)).id
            for key, text in data.items()
        ]


def retract(writes: list[int]) -> None:
    with writing():
        ConfigWrite.objects.filter(id__in=writes).delete()


def record(name: str, config_map: Tree | None) -> None:
    """The first sight of a ConfigMap is no change."""
    data = mapping_at(config_map, "data")
    with writing() as now:
        seen = SeenConfig.objects.filter(id=1, name=name).first()
        if seen and seen.data == data:
            return
        SeenConfig(id=1, name=name, data=data).save()
        known = seen.data if seen else data
        changes = [
            _record_key(key, known.get(key), data.get(key), config_map, now, scopes)
            for key, scopes in mark_due(changed_keys(known, data)).items()
        ]
        timeline.record([each for each in changes if each], known, now)
        feed.publish(TOPIC)


def last_seen() -> dict[str, str]:
    return SeenConfig.objects.values_list("data", flat=True).first() or {}


def mark_due(keys: list[str]) -> dict[str, list[Scope]]:
    """Tells the next converge what these keys can reach, inside a transaction. Returns whose section each one is.

    Only a module's section and its maintenance concern that module alone. A flag changes what all others are given.
    """
    owners = defaultdict(list)
    for name in Module.objects.order_by().values_list("name", flat=True):
        owners[values_key(name)].append(name)
    reached = [owners.get(key) or owners.get(key.removesuffix(MAINTENANCE_SUFFIX), []) for key in keys]
    if GLOBAL in keys or not all(reached):
        Global.objects.update(is_all_due=True)
    edited = Module.objects.filter(name__in=[name for names in reached for name in names])
    edited.update(is_edited=True)
    return {key: [Global.get()] if key == GLOBAL else [each for each in edited if each.key == key] for key in keys}


def _record_key(
    key: str, old: str | None, new: str | None, config_map: Tree | None, now: datetime, scopes: list[Scope]
) -> ConfigChange | None:
    change = ConfigChange(key=key, before=_read(key, old), after=_read(key, new))
    if ours := next((write for write in _writes(key) if write.text == _listed(new)), None):
        change.source, change.by, change.operation_id, change.at = ours.source, ours.by, ours.operation_id, ours.at
        ConfigWrite.objects.filter(key=key, id__lte=ours.id).delete()
    else:
        change.source, (change.by, change.at) = OUTSIDE, _manager(config_map, key) or ("", now)
    if digest(change.before) == digest(change.after):  # only comments or layout
        return None
    for scope in scopes:
        change.secrets += scope.secrets_in(mapping_at(change.before, key), mapping_at(change.after, key))
    change.save()
    if surplus := _changes(key)[CHANGES_PER_KEY:]:
        ConfigChange.objects.filter(id__in=surplus).delete()
    return change


def _listed(text: str | None) -> list[str]:
    return [] if text is None else [text]


def _read(key: str, text: str | None) -> Tree:
    """Text that cannot be read cannot be masked either, so it is not kept."""
    if text is None:
        return {}
    if key.endswith((ENABLED_SUFFIX, MAINTENANCE_SUFFIX)) and text.strip().isalpha():
        return {key: {"true": True, "false": False}.get(text.strip(), text.strip())}
    try:
        return {key: yaml.load_mapping(text, key)}
    except Problem:
        return {key: UNREADABLE}


def _manager(config_map: Tree | None, key: str) -> tuple[str, datetime] | None:
    """The program that last set the key, and when it last wrote."""
    found = [
        (storable(str(entry.get("manager", "")), 200), datetime.fromisoformat(entry["time"]))
        for entry in mappings_at(config_map, "metadata", "managedFields")
        if entry.get("time") and f"f:{key}" in mapping_at(entry, "fieldsV1", "f:data")
    ]
    return max(found, key=lambda each: each[1], default=None)
