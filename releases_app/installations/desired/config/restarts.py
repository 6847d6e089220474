"""The parts of a configuration that a server reads only when it starts."""

from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from xml.etree.ElementTree import Element

from project.common.trees import digest
from releases_app.installations.desired.config.built_in import FIXED_NAME
from releases_app.installations.desired.config.file_folders import COMMON, HOST
from releases_app.installations.desired.config.server_files import PORT_SETTINGS
from releases_app.installations.desired.config.xml_files import MAX_DEPTH, Files, generated, parsed
from releases_app.installations.desired.manifest import checking

_RELOADED_SETTINGS = (
    "access_control_path",
    "dictionaries_config",
    "display_secrets_in_show_and_select",
    "logger/*",
    "macros/*",
    "max_*_to_drop",
    "max_concurrent_queries",
    "max_server_memory_*",
    "models_config",
    "remote_servers/*",
    "user_defined_executable_functions_config",
    "user_directories/*",
)
_RELOADED_FILES = (f"{COMMON}/*dict*.xml", f"{COMMON}/*no_restart*")
_PROFILES_READ_AT_START = ("profiles/default/background_*_pool_size", "profiles/default/max_*_for_server")
_ZOOKEEPER_FLAGS = ("zookeeper/node/secure", "zookeeper/use_compression")
_READ_APART = {generated(part) for part in ("settings", "zookeeper", "hostname-ports", "macros", "remote_servers")}

Fact = tuple[str, object]


def facts(common: Files, users: Files, host: Files) -> dict[str, str]:
    """A digest for each path. A host needs a restart if these differ, whichever operator wrote the files."""
    found = defaultdict(list)
    for path, value in (
        *_settings(host),
        *_settings(common),
        *_address(host),
        *_zookeeper(host),
        *_files(COMMON, common),
        *_files(HOST, host),
        *(fact for fact in _values(users, "profiles") if _matches(fact[0], _PROFILES_READ_AT_START)),
    ):
        found[path].append(value)
    return {path: digest(found[path])[:12] for path in sorted(found)}


def _settings(files: Files) -> Iterator[Fact]:
    for path, value in _values(files, "settings"):
        if not _matches(path, _RELOADED_SETTINGS):
            yield f"settings/{path}", value


def _address(files: Files) -> Iterator[Fact]:
    for path, value in _values(files, "hostname-ports"):
        # The operators spell default and unused ports differently, and a changed port changes the pod anyway.
        if path not in PORT_SETTINGS.values():
            yield f"settings/{path}", value


def _zookeeper(files: Files) -> Iterator[Fact]:
    values = []
    for path, value in _values(files, "zookeeper"):
        if path not in _ZOOKEEPER_FLAGS:
            values.append((path, value))
        elif checking.is_on(value):
            values.append((path, "1"))
    for path, value in sorted(values, key=lambda each: each[0]):
        yield path.partition("/")[0], (path, value)


def _files(folder: str, files: Files) -> Iterator[Fact]:
    for name, text in files.items():
        is_ours = name in _READ_APART or FIXED_NAME.fullmatch(name)
        if name.endswith(".xml") and text.strip() and not is_ours and not _matches(f"{folder}/{name}", _RELOADED_FILES):
            root = parsed(text)
            outline = text if root is None else [(each.tag, len(each), _content(each)) for each in root.iter()][1:]
            yield f"files/{folder}/{name}", outline


def _values(files: Files, part: str) -> Iterator[tuple[str, str]]:
    """The leaves of a generated file, in order. One that cannot be parsed is a single value."""
    if not (text := files.get(generated(part), "")).strip():
        return
    if (root := parsed(text)) is None:
        yield generated(part), text
        return
    waiting = [(child.tag, child, 1) for child in reversed(root)]
    while waiting:
        path, element, depth = waiting.pop()
        if not len(element) or element.attrib:
            yield path, _content(element)
        for child in reversed(element):
            waiting.append((f"{path}/{child.tag}" if depth <= MAX_DEPTH else path, child, depth + 1))


def _content(element: Element) -> str:
    return "".join(f"{name}={value!r} " for name, value in sorted(element.items())) + (element.text or "").strip()


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
