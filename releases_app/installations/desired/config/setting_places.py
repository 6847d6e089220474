"""Where a server reads which setting. The names are those of one version, so an unknown one proves nothing."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from releases_app.installations.desired.config import users
from releases_app.installations.desired.config.from_secrets import READ_BY_THE_POD, READ_BY_US

Steps = Sequence[str]
Place = tuple[str, Steps]  # a section of `configuration`, and a path in it

_NAMES = json.loads(Path(__file__).with_name("setting_names.json").read_text())
# The server reads these too, but leaves them out of `system.server_settings`.
_UNLISTED = {
    *("listen_host", "timezone", "default_profile", "display_name", "http_port", "https_port", "tcp_port"),
    *("tcp_port_secure", "mysql_port", "postgresql_port", "grpc_port", "interserver_http_port"),
}
QUERY, MERGE_TREE = (frozenset(_NAMES[kind]) for kind in ("query", "merge_tree"))
SERVER = frozenset(_NAMES["server"]) | _UNLISTED
MOVED_TO_THE_SERVER = SERVER & frozenset(_NAMES["obsolete"])
OF_USERS = ("users", "profiles", "quotas")

ROOTS = ("clickhouse", "yandex")
_CONSTRAINTS = {"min", "max", "readonly", "const", "changeable_in_readonly", "disallowed"}
_LIMITS = {*_NAMES["quota"], "duration", "randomize"}
_QUOTA_FIELDS = {
    *("keyed", "keyed_by_ip", "keyed_by_forwarded_ip", "keyed_by_normalized_query_hash"),
    *("ipv4_prefix_bits", "ipv6_prefix_bits"),
}
_NETWORKS = ("ip", "host", "host_regexp")
_LISTS = {"grants": "query", "allow_databases": "database", "allow_dictionaries": "dictionary", "networks": "ip"}
_SINGLE_FIELDS = {
    *(prefix + kind for prefix in ("", READ_BY_US, READ_BY_THE_POD) for kind in users.PASSWORDS),
    *("profile", "quota", "default_database", "access_management", "named_collection_admin"),
    *("named_collection_control", "show_named_collections", "show_named_collections_secrets"),
}
_OPEN_FIELDS = {*users.OTHER_LOGINS, "databases", "time_based_one_time_password"}
_USER_FIELDS = {*_SINGLE_FIELDS, *_OPEN_FIELDS, *_LISTS}
_SPELLINGS = {"users": _USER_FIELDS, "profiles": QUERY, "quotas": _LIMITS | _QUOTA_FIELDS}


def is_read(section: str, steps: Steps) -> bool:
    """True only for what is known to have an effect there."""
    match section, list(steps):
        case "settings", ["merge_tree" | "replicated_merge_tree", name]:
            return name in MERGE_TREE
        case "settings", _:
            return "/".join(steps) in SERVER
        case "profiles", [_, "constraints", _, kind]:
            return kind in _CONSTRAINTS
        case "profiles", [_, name]:
            return name == "profile" or name in QUERY
        case "quotas", [_, interval, name]:
            return interval.startswith("interval") and name in _LIMITS
        case "quotas", [_, name]:
            return name in _QUOTA_FIELDS
        case "users", [_, "networks", kind]:
            return kind.startswith(_NETWORKS)
        case "users", [_, field, *below]:
            return field in _OPEN_FIELDS or (
                len(below) == 1 if field in _LISTS else field in _SINGLE_FIELDS and not below
            )
    return False


def likely(section: str, steps: Steps, profile: str = "") -> Place | None:
    """Where a misplaced key would have an effect. `profile` is that of the user whom the key names."""
    if steps[1:] and steps[0] in (*ROOTS, "settings", *OF_USERS):
        inner = "settings" if steps[0] in ROOTS else steps[0]
        if is_read(inner, steps[1:]):
            return inner, steps[1:]
        if found := likely(inner, steps[1:]):
            return found
        if inner == "settings" == section:  # the server has many more than are listed
            return inner, steps[1:]
    if len(parted := re.split(r"[./]", "/".join(steps))) > len(steps) and is_read(section, parted):
        return section, parted
    if section != "settings" and is_read("settings", steps[-2:]) and "merge_tree" in steps[:-1]:
        return "settings", steps[-2:]
    homes = [each for each in _homes(steps, profile) if is_read(*each) and each != (section, list(steps))]
    return next((each for each in homes if each[0] == section), next(iter(homes), None))


def respelt(section: str, steps: Steps) -> Place | None:
    """Slow, since it compares the name with all others."""
    index = min(1, len(steps) - 1) if section == "users" else len(steps) - 1
    cutoff = 0.9 if section == "profiles" else 0.8
    for near in difflib.get_close_matches(steps[index][:80].lower(), _SPELLINGS.get(section, ()), 1, cutoff):
        meant = [*steps[:index], near, *steps[index + 1 :]]
        return (section, meant) if is_read(section, meant) else likely(section, meant)
    return None


def _homes(steps: Steps, profile: str) -> Iterator[Place]:
    *above, name = steps
    is_named = bool(above) and above[0] not in ("constraints", "interval", "merge_tree", "networks")
    owner = above[0] if is_named else "default"
    if name in _CONSTRAINTS and above and above[-1] in QUERY and above != ["readonly"]:
        yield "profiles", [profile or (owner if above[1:] else "default"), "constraints", above[-1], name]
    if name not in MOVED_TO_THE_SERVER and name != "profile":
        yield "profiles", [profile or owner, name]
    yield "settings", [name]
    yield "settings", [*above[-1:], name]
    yield "settings", ["merge_tree", name]
    yield "users", [owner, name, _LISTS[name]] if name in _LISTS else [owner, name]
    if name in _NETWORKS:
        yield "users", [owner, "networks", name]
    yield "quotas", [owner, name]
    yield "quotas", [owner, "interval", name.removeprefix("max_")]
