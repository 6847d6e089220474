"""The sections of a manifest that are lists of paths: settings, users, profiles, quotas and files."""

import re
from typing import Any

from releases_app.installations.desired.manifest import names
from releases_app.installations.desired.manifest.checking import (
    MAX_ENTRIES,
    Ignored,
    Node,
    Place,
    Record,
    fit_for_xml,
    flag,
    mapping,
    quoted,
    require,
    require_at_most,
    text,
)
from releases_app.installations.desired.manifest.macros import MACRO, Macros, expand
from releases_app.installations.desired.manifest.model import SecretKey, Setting

MAX_PATH_DEPTH = 32
MAX_SHARED_ENTRIES = 10_000

_XML_NAME = re.compile(r"[A-Za-z_][-A-Za-z0-9_.]*")
_PASSWORD_REFERENCE = re.compile(r"[^/]+/k8s_secret_(env_)?password(_sha256_hex|_double_sha1_hex)?")
_HOST_FOLDERS = ("conf.d", "{hosts}")
_FOLDERS = ("config.d", "{common}", "users.d", "{users}", *_HOST_FOLDERS)
_KEY_REFERENCE = Record(
    {"name": names.dns_name, "key": names.data_key, "optional": Ignored("the Secret must exist", flag, False)}
)
_SOURCE = Record({"secretKeyRef": _KEY_REFERENCE})


def value_from(value: Any, place: Place) -> SecretKey:
    source = _SOURCE(value, place)
    require(source, "secretKeyRef")
    reference = source["secretKeyRef"]
    require(reference, "name", "key")
    return SecretKey(place.namespace, reference["name"], reference["key"], str(reference.place))


def settings(value: Any, place: Place) -> Node:
    found = Node(place)
    require_at_most(MAX_SHARED_ENTRIES, mapping(value, place), place)
    for key, item in value.items():
        here = place / key
        path = "/".join(_steps(key.replace("{clickhouseOperatorUser}", "clickhouse_operator")))
        _require_xml_path(MACRO.sub("m", path), here)
        if item is None:
            here.warn('this has no value and so no effect; write "" for an empty element')
            continue
        if path in found:
            raise here.refusal(f"this is the same path as {found.place_of(path)}")
        found[path], found.origins[path] = _setting(item, here), here
    return found


def host_settings(value: Any, place: Place) -> Node:
    require_at_most(MAX_ENTRIES, mapping(value, place), place)
    return settings(value, place)


def users(value: Any, place: Place) -> Node:
    found = settings(value, place)
    for path, item in found.items():
        if "/" not in path and item not in ("_remove_", "_removed_"):
            raise found.place_of(path).refusal("must name a user and a field, such as alice/password")
        if (match := _PASSWORD_REFERENCE.fullmatch(path)) and not isinstance(item, SecretKey):
            found[path] = _password_reference(item, found.place_of(path), is_variable=bool(match[1]))
    return found


def files(value: Any, place: Place) -> Node:
    return _files(value, place, _FOLDERS)


def host_files(value: Any, place: Place) -> Node:
    return _files(value, place, _HOST_FOLDERS)


def check_macros(section: str, entries: Node, macros: Macros) -> None:
    """Once it is known what the macros in paths stand for. `macros` is empty where they are not turned on."""
    for path in entries:
        if "{" not in path:
            continue
        name = expand(path.rpartition("/")[2] if section == "files" else path, macros)
        if left := MACRO.search(name):
            why = "is not known at this level" if macros else f"needs reconcile.macros.sections.{section}.enabled"
            raise entries.place_of(path).refusal(f"the macro {left[0]} {why}")
        if section != "files":
            _require_xml_path(name, entries.place_of(path))


def _files(value: Any, place: Place, folders: tuple[str, ...]) -> Node:
    found = Node(place)
    require_at_most(MAX_ENTRIES, mapping(value, place), place)
    for key, content in value.items():
        here = place / key
        *above, name = _steps(key) or [""]
        if above and above[0] not in folders:
            here.warn(f"this file is left out, because the folders that can be named here are {', '.join(folders)}")
            continue
        if content is None:
            here.warn("this file is left out, because it has no content")
            continue
        if not names.data_key(MACRO.sub("0", name), here):
            raise here.refusal("a file needs a name")
        if isinstance(content, list):
            raise here.wrong_type("text", content)
        path = "/".join([*above[:1], name])
        if above[1:]:
            here.warn(f"a ConfigMap has no subfolders, so this file becomes {path}")
        if path in found:
            raise here.refusal(f"this is the same file as {found.place_of(path)}")
        found[path], found.origins[path] = content if isinstance(content, str) else _setting(content, here), here
    return found


def _steps(key: str) -> list[str]:
    return [step.strip() for step in key.split("/") if step.strip()]


def _require_xml_path(path: str, place: Place) -> None:
    steps = _steps(path)
    if not 1 <= len(steps) <= MAX_PATH_DEPTH:
        raise place.refusal(f"a path must have 1 to {MAX_PATH_DEPTH} parts")
    for step in steps:
        if not _XML_NAME.fullmatch(step):
            raise place.refusal(
                f"{quoted(step)} cannot name an XML element: use letters, digits, dashes, underscores and dots, "
                "with a letter or underscore first"
            )


def _setting(value: Any, place: Place) -> Setting:
    if isinstance(value, list):
        if None in value:
            (place / value.index(None)).warn("this entry is empty and is left out")
        return tuple(_scalar(item, place / index) for index, item in enumerate(value) if item is not None)
    if not isinstance(value, dict):
        return _scalar(value, place)
    if value.get("valueFrom") is None:
        raise place.refusal("must be a value, a list or valueFrom; write nested elements as one key, such as a/b/c")
    secret: SecretKey = Record({"valueFrom": value_from})(value, place)["valueFrom"]
    return secret


def _scalar(value: Any, place: Place) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        # Six decimals are what running servers have in their files; another spelling would restart them.
        spellings = (f"{value:.0f}", f"{value:f}")
        return next((spelling for spelling in spellings if float(spelling) == value), repr(value))
    if not isinstance(value, str | int):
        raise place.wrong_type("text or a number", value)
    return fit_for_xml(str(value), place)


def _password_reference(value: Setting, place: Place, *, is_variable: bool) -> SecretKey:
    parts = (text(value, place) or "").split("/") if isinstance(value, str) else []
    if len(parts) not in (2, 3) or not all(part.strip() for part in parts):
        raise place.refusal("must name a Secret's key, as name/key or namespace/name/key")
    *given, name, key = parts
    namespace = names.dns_label(given[0], place) if given else place.namespace
    if namespace != place.namespace and is_variable:
        place.warn(f"a pod cannot read a Secret in the namespace {namespace}, so it is taken from {place.namespace}")
        namespace = place.namespace
    elif namespace != place.namespace:
        place.warn(f"this reads a Secret in another namespace, {namespace}")
    return SecretKey(namespace, names.dns_name(name, place), names.data_key(key, place), str(place))
