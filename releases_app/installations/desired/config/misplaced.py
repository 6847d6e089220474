"""Settings that land where the server does not read them, each with the path that was likely meant."""

from collections.abc import Iterator
from itertools import chain, count, islice

from releases_app.installations.desired.config import built_in, file_folders, server_files, setting_places, xml_files
from releases_app.installations.desired.config.file_folders import COMMON, HOST, USERS
from releases_app.installations.desired.config.setting_places import (
    MOVED_TO_THE_SERVER,
    OF_USERS,
    QUERY,
    SERVER,
    Place,
    Steps,
)
from releases_app.installations.desired.manifest.checking import MAX_WARNINGS
from releases_app.installations.desired.manifest.model import Installation, Setting, Settings

MAX_RESPELLINGS = 50

_PATH = "spec.configuration"
_IGNORED = "the server does not read this here, so it has no effect"
_FATAL = "this does not belong here, and a server ignores it or does not start"
_POOLS_MOVED_IN, _ALL_MOVED_IN = (23, 3), (26, 1)
_BESIDE_USERS = (*OF_USERS, "roles", "include_from")


def warnings(installation: Installation) -> Iterator[str]:
    own_settings: dict[str, dict[str, None]] = {}
    own_files: dict[tuple[str, str, Setting], None] = {}
    for host in installation.hosts:
        own_settings.setdefault(server_files.path_of(host), {}).update(dict.fromkeys(_given(host.settings)))
        own_files.update({(server_files.path_of(host), key, text): None for key, text in host.files.items()})
    found = chain(
        _of_users(installation),
        _of_quotas(installation),
        _of_server(installation, _PATH, _given(installation.settings)),
        *(_of_server(installation, source, list(paths)) for source, paths in own_settings.items()),
        *(_of_file(_PATH, key, text, COMMON) for key, text in installation.files.items()),
        *(_of_file(source, key, text, HOST) for source, key, text in own_files),
    )
    return islice(found, MAX_WARNINGS)


def _given(settings: Settings) -> list[str]:
    """An empty element may be all that is meant, such as a profile without settings."""
    return [path for path, value in settings.items() if value and not xml_files.is_removed(value)]


def _warning(source: str, place: Place, problem: str, meant: Place | None) -> str:
    hint = ""
    if meant:
        hint = f" It may be meant as {source if meant[0] == 'settings' else _PATH}.{meant[0]}.{'/'.join(meant[1])}."
    return f"{source}.{place[0]}.{'/'.join(place[1])}: {problem}.{hint}"


def _of_users(installation: Installation) -> Iterator[str]:
    version, respellings = built_in.oldest_version(installation), count()
    for section in OF_USERS:
        for path in _given(getattr(installation, section)):
            steps = path.split("/")
            place, name = (section, steps), steps[-1]
            if "{" in name or (section == "users" and steps[0] == built_in.OPERATOR):
                continue
            is_in_profile = section == "profiles" and len(steps) == 2
            if is_in_profile and name in MOVED_TO_THE_SERVER:
                if version >= (_POOLS_MOVED_IN if name.startswith("background_") else _ALL_MOVED_IN):
                    yield _warning(_PATH, place, _IGNORED, ("settings", [name]))
                continue
            if setting_places.is_read(*place):
                continue
            profile = _profile_of(installation, steps[0]) if section == "users" else ""
            meant = setting_places.likely(section, steps, profile)
            if not meant and next(respellings) < MAX_RESPELLINGS:
                meant = setting_places.respelt(*place)
            if meant or not is_in_profile:  # else it may be a custom setting, or one of another version
                warning = _warning(_PATH, place, _FATAL if section == "profiles" and steps[1:] else _IGNORED, meant)
                is_a_new_profile = profile not in ("", "default", installation.users.get(f"{steps[0]}/profile"))
                if is_a_new_profile and meant and meant[0] == "profiles":
                    warning += f" Then set {_PATH}.users.{steps[0]}/profile to {profile}."
                yield warning


def _profile_of(installation: Installation, user: str) -> str:
    """A user's own name in place of `default`, where a limit such as `readonly` would bind all other users too."""
    profile = installation.users.get(f"{user}/profile", "default")
    return profile if isinstance(profile, str) and profile != "default" else user


def _of_quotas(installation: Installation) -> Iterator[str]:
    """An image's own users.xml gives `default` a duration and a user, and a file may do so for any other."""
    texts = [text for text in installation.files.values() if isinstance(text, str)]
    used = {value for path, value in installation.users.items() if path.endswith("/quota")}
    paths = [path.split("/") for path in _given(installation.quotas)]
    for quota, interval in dict.fromkeys((s[0], s[1]) for s in paths if s[2:] and setting_places.is_read("quotas", s)):
        if quota == "default" or any(quota in text for text in texts):
            continue
        if f"{quota}/{interval}/duration" not in installation.quotas:
            problem = f"these limits have no effect without {quota}/{interval}/duration"
            yield _warning(_PATH, ("quotas", [quota, interval]), problem, None)
        if quota not in used:
            problem = f"no user has this quota, so it has no effect. Name it in {_PATH}.users.NAME/quota"
            yield _warning(_PATH, ("quotas", [quota]), problem, None)


def _of_server(installation: Installation, source: str, paths: list[str]) -> Iterator[str]:
    owners = {"default", *(path.partition("/")[0] for name in OF_USERS for path in getattr(installation, name))}
    for steps in (path.split("/") for path in paths):
        if _may_be_astray(steps, owners) and (meant := setting_places.likely("settings", steps)):
            yield _warning(source, ("settings", steps), _FATAL if _is_of_queries(steps) else _IGNORED, meant)


def _may_be_astray(steps: Steps, owners: set[str]) -> bool:
    """Much that the server reads is in no list, so this goes only by what is known to belong elsewhere."""
    match list(steps):
        case _ if setting_places.is_read("settings", steps):
            return False
        case ["profiles", "default", name] if name in MOVED_TO_THE_SERVER:  # still read there
            return False
        case [name]:
            return name in QUERY or name in setting_places.MERGE_TREE or "." in name
    return steps[0] in (*setting_places.ROOTS, "settings", "merge_tree", *OF_USERS) or steps[0] in owners


def _is_of_queries(steps: Steps) -> bool:
    return not steps[1:] and steps[0] in QUERY and steps[0] not in SERVER


def _of_file(source: str, key: str, text: Setting, default: str) -> Iterator[str]:
    folder, name = file_folders.place(key, default)
    root = xml_files.parsed(text) if isinstance(text, str) and name.endswith(".xml") else None
    if root is None or root.tag not in setting_places.ROOTS:
        return
    for element in root:
        intro, is_leaf = f"{source}.files.{key}: <{element.tag}>", not len(element)
        if is_leaf and _is_of_queries([element.tag]):
            yield f"{intro}: {_FATAL}. It may be meant as {_PATH}.profiles.default/{element.tag}."
        elif folder != USERS and element.tag in OF_USERS and not all(_is_for_the_server(e.tag) for e in element.iter()):
            yield f"{intro} has no effect in {folder}. It may be meant as {_PATH}.files.{USERS}/{name}."
        elif folder == USERS and element.tag not in _BESIDE_USERS and _is_server_element(element.tag):
            yield f"{intro} has no effect in {USERS}. It may be meant as {_PATH}.files.{COMMON}/{name}."


def _is_for_the_server(tag: str) -> bool:
    return tag in ("profiles", "default") or tag in MOVED_TO_THE_SERVER


def _is_server_element(tag: str) -> bool:
    """Any other may be there for an `incl` attribute to name."""
    sections = ("merge_tree", "macros", "remote_servers", "storage_configuration", "named_collections", "zookeeper")
    return tag in sections or any(name.partition("/")[0] == tag for name in SERVER)
