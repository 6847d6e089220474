"""What Quarterdeck has to remember about an installation. It is kept in the cluster, so losing the database is safe.

A ConfigMap has a key for each host, so that hosts are written independently. Manifests may hold passwords, and are in
a Secret of the same name.
"""

import base64
import gzip
import json
import zlib
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any

from project.common.errors import Invalid
from project.common.trees import Tree, mapping_at

PREFIX = "quarterdeck."
HOST, FACTS = "host.", "facts."
# Keys of the ConfigMap
SHARED, HALTED, PAUSED, DROPS = "shared", "halted", "paused", "drops"
# Keys of the Secret
PASSWORD, ACCEPTED, COMPLETED = "password", "accepted", "completed"


def name_of(installation: str) -> str:
    return f"chi-storage-{installation}"


@dataclass(frozen=True)
class Snapshot:
    """What a rollout aims for. Repairs go by it too, so an edited template restarts nothing by itself."""

    edition: str
    manifest: Tree
    templates: list[Tree] = field(default_factory=list)
    restart: str = ""  # names a restart that every host has to serve once
    restart_task: str | None = None  # the `taskID` under which `spec.restart` has been taken up


@dataclass(frozen=True)
class HostRecord:
    has_joined: bool = False  # it got the schema and caught up, on `volume`
    is_founder: bool = False  # it came with the installation, so there was nothing to catch up with
    volume: str = ""
    is_out: bool = False  # a rollout took it out of traffic
    is_starting: bool = False  # a rollout replaced its pod, and has not yet seen the new one serve
    facts: str = ""  # the digest of the settings that its server started with
    restart: str = ""  # the last one that it served
    settled: str = ""  # the digest of what was wanted and what was there when the two last agreed
    service: str = ""  # the same for its Service alone, which most changes leave as it is


@dataclass(frozen=True)
class Drop:
    """A removed host that ZooKeeper has yet to forget."""

    stateful_set: str
    replica: str
    cluster: str
    shard: str


class Ledger:
    def __init__(self, config_map: Tree | None, secret: Tree | None) -> None:
        self.notes: dict[str, str] = dict(mapping_at(config_map, "data"))
        self.sealed: dict[str, str] = dict(mapping_at(secret, "data"))

    def get(self, key: str) -> Any:
        return _parsed(key, self.notes.get(PREFIX + key, "null"))

    def keys(self, prefix: str) -> list[str]:
        return [key.removeprefix(PREFIX + prefix) for key in list(self.notes) if key.startswith(PREFIX + prefix)]

    def host(self, stateful_set: str) -> HostRecord | None:
        return _host_record(HOST + stateful_set, self.notes.get(PREFIX + HOST + stateful_set, "null"))

    @property
    def drops(self) -> list[Drop]:
        return [Drop(**_known(Drop, each)) for each in self.get(DROPS) or ()]

    @property
    def password(self) -> str:
        return base64.b64decode(self.sealed.get(PASSWORD, "")).decode(errors="replace")

    @cached_property
    def accepted(self) -> Snapshot | None:
        return self._snapshot(ACCEPTED)

    @cached_property
    def completed(self) -> Snapshot | None:
        return self._snapshot(COMPLETED)

    def _snapshot(self, key: str) -> Snapshot | None:
        if key not in self.sealed:
            return None
        try:
            return Snapshot(**_known(Snapshot, json.loads(gzip.decompress(base64.b64decode(self.sealed[key])))))
        except (ValueError, OSError, EOFError, TypeError, zlib.error):
            raise Invalid(f"The key {key} of its chi-storage Secret is damaged. Remove it.") from None


def noted(value: Any) -> str | None:
    if isinstance(value, HostRecord):
        value = {name: each for name, each in asdict(value).items() if each}
    return None if value is None else json.dumps(value, sort_keys=True, separators=(",", ":"), default=asdict)


def sealed(value: Snapshot | str) -> str:
    data = value.encode() if isinstance(value, str) else gzip.compress(json.dumps(asdict(value)).encode(), mtime=0)
    return base64.b64encode(data).decode()


def _known(shape: type, stored: Tree) -> Tree:
    return {each.name: stored[each.name] for each in fields(shape) if each.name in stored}


def _parsed(key: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise Invalid(f"The key {PREFIX}{key} of its chi-storage ConfigMap is damaged. Remove it.") from None


@lru_cache(maxsize=2048)  # each look asks some twenty times for each host
def _host_record(key: str, text: str) -> HostRecord | None:
    return HostRecord(**_known(HostRecord, stored)) if isinstance(stored := _parsed(key, text), dict) else None
