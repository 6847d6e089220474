"""Who changed which key of the ConfigMap. Writers note what they intend, and the watch records what happened."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from modules_app.models import ConfigChange, ConfigWrite, Global, Module, Scope, SeenConfig
from modules_app.values.config import MAINTENANCE_SUFFIX
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, values_key
from project.common import yaml
from project.common.errors import Problem
from project.common.trees import Tree, digest, mapping_at, mappings_at
from project.live import feed
from project.storage.transactions import storable, writing
from project.web.authorship import OUTSIDE

TOPIC = "config-changes"
CHANGES_PER_KEY = 100
WRITE_IS_AWAITED_FOR = timedelta(days=1)
UNREADABLE = "(not readable)"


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
        owners = defaultdict(list)
        for module in Module.objects.values_list("name", flat=True):
            owners[values_key(module)].append(module)
        for key in sorted(known.keys() | data.keys()):
            if known.get(key) != data.get(key):
                _record_key(key, known.get(key), data.get(key), config_map, now, _scopes_of(key, owners[key]))
        feed.publish(TOPIC)


def _scopes_of(key: str, names: list[str]) -> list[Scope]:
    return [Global.get()] if key == GLOBAL else list(Module.objects.filter(name__in=names))


def _record_key(
    key: str, old: str | None, new: str | None, config_map: Tree | None, now: datetime, scopes: list[Scope]
) -> None:
    change = ConfigChange(key=key, before=_read(key, old), after=_read(key, new))
    writes = ConfigWrite.objects.filter(key=key).order_by("id")
    if ours := next((write for write in writes if write.text == _listed(new)), None):
        change.source, change.by, change.operation_id, change.at = ours.source, ours.by, ours.operation_id, ours.at
        writes.filter(id__lte=ours.id).delete()
    else:
        change.source, (change.by, change.at) = OUTSIDE, _manager(config_map, key) or ("", now)
    if digest(change.before) == digest(change.after):  # only comments or layout
        return
    for scope in scopes:
        change.secrets += scope.secrets_in(mapping_at(change.before, key), mapping_at(change.after, key))
    change.save()
    surplus = list(ConfigChange.objects.filter(key=key).values_list("id", flat=True)[CHANGES_PER_KEY:])
    ConfigChange.objects.filter(id__in=surplus).delete()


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
