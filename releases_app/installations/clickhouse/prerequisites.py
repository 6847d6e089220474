"""What a copied definition needs on its new host, beside the schema. No message quotes a definition."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from project.common.trees import mappings_at
from releases_app.installations.clickhouse import ddl
from releases_app.installations.clickhouse.catalogue import Definition
from releases_app.installations.clickhouse.connection import Connection
from releases_app.installations.desired.config import built_in, rights, users
from releases_app.installations.desired.manifest.model import Host, Installation, main_container

_FIRST_START_SCRIPTS = "/docker-entrypoint-initdb.d"
_ON_EVERY_HOST = ("users_xml", "replicated")
_REMEDY = "Define the user in spec.configuration.users, or keep users in a replicated user directory."


@dataclass(frozen=True)
class Unmet:
    message: str
    is_certain: bool


@dataclass(frozen=True)
class Accounts:
    """Names of users in the files of `users.d`."""

    now: Collection[str]
    afterwards: Collection[str]


def unmet(installation: Installation, host: Host, copied: Sequence[Definition], accounts: Accounts) -> Iterator[Unmet]:
    could_make_users = _runs_scripts(installation, host)
    for user, views in _grouped((ddl.definer_of(each.statement), each) for each in copied).items():
        if user in accounts.afterwards:
            continue
        intro, directory = f"The definer of {_named(views)} is the user {user}", _directory(views[0].server, user)
        if directory == "local_directory":
            fact = "who was made with SQL, and is not copied to a new host"
            yield Unmet(f"{intro}, {fact}. {_REMEDY}", not could_make_users)
        elif directory == "users_xml" and user in accounts.now:
            yield Unmet(f"{intro}, whom this manifest no longer has.", not could_make_users)
        elif directory not in _ON_EVERY_HOST:
            yield Unmet(f"{intro}, whom a new host may lack. {_REMEDY}", False)

    unchecked = [each for each in copied if ddl.skips_access_checks(each.statement)]
    may = rights.allows_security_none(built_in.oldest_version(installation))
    if unchecked and not (may or users.has_rights_in_files(installation)):
        fact = "which Quarterdeck may create only if every image's tag names version 24.3 or later"
        yield Unmet(f"{_named(unchecked)} has SQL SECURITY NONE, {fact}. Tag the images with their version.", True)

    for name, found in _grouped((ddl.collection_of(each.statement), each) for each in copied).items():
        if not any(_mentions(installation, host, each) for each in (name, "named_collections_storage")):
            fact = "which the manifest does not define. If it was made with SQL, a new host lacks it"
            remedy = f"Define it under spec.configuration.settings.named_collections/{name}."
            yield Unmet(f"{_named(found)} uses the named collection {name}, {fact}. {remedy}", False)


def _directory(server: Connection, user: str) -> str:
    """The type of the user directory that holds the user, or empty where the server does not tell."""
    holding = f"SELECT storage FROM system.users WHERE name = {ddl.literal(user)}"
    types = server.column(f"SELECT type FROM system.user_directories WHERE name IN ({holding}) ORDER BY precedence")
    return next(iter(types), "")


def _runs_scripts(installation: Installation, host: Host) -> bool:
    mounts = mappings_at(main_container(host.pod_template.get("spec", {})), "volumeMounts")
    is_mounted = any(each.get("mountPath", "").startswith(_FIRST_START_SCRIPTS) for each in mounts)
    return is_mounted or _mentions(installation, host, "startup_scripts")


def _mentions(installation: Installation, host: Host, element: str) -> bool:
    texts = (text for text in (*installation.files.values(), *host.files.values()) if isinstance(text, str))
    in_settings = any(element in path.split("/") for path in (*installation.settings, *host.settings))
    return in_settings or any(f"<{element}" in text or f"{element}:" in text for text in texts)


def _grouped(pairs: Iterable[tuple[str, Definition]]) -> Mapping[str, list[Definition]]:
    found = defaultdict(list)
    for name, definition in pairs:
        if name:
            found[name].append(definition)
    return found


def _named(definitions: Sequence[Definition]) -> str:
    return str(definitions[0]) + (f" (and {len(definitions) - 1} more)" if definitions[1:] else "")
