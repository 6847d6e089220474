"""What stands in for an index in an OCI registry: its catalogue, or the names an admin gave, and each one's tags."""

import time
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from project.common import downloads
from project.common.errors import Problem, TooLarge, Unavailable
from releases_app.catalog import entries, oci
from releases_app.catalog.entries import Entries
from releases_app.catalog.index import Reading
from releases_app.catalog.models import Copy, Repository

MAX_CHARTS = 500
DEADLINE_SECONDS = 300
RECHECKED_COPIES = 10

_NAME_THEM = "Name its charts in the repository's settings."


def path_of(repository: Repository, name: str) -> str:
    return f"{urlsplit(repository.url).path}/{name}".lstrip("/")


def read(repository: Repository) -> Reading:
    registry, deadline = oci.Registry(repository.endpoint), time.monotonic() + DEADLINE_SECONDS
    names, warning = (repository.chart_names, "") if repository.chart_names else _discover(repository, registry)
    found: dict[str, Entries] = {}
    failures: dict[str, Problem] = {}
    for name in names:
        if time.monotonic() > deadline:
            raise Unavailable(f"Listing {repository.url} took over {DEADLINE_SECONDS} s. {_NAME_THEM}")
        try:
            found[name] = read_chart(repository, registry, name)
        except Unavailable:
            raise
        except Problem as problem:
            failures[name] = problem
    if failures and not found:
        raise next(iter(failures.values()))
    if failures:
        warning = f"{', '.join(list(failures)[:10])} could not be read. {next(iter(failures.values()))}"
    elif absent := [name for name in repository.chart_names if not found[name]]:
        warning = f"The registry has no chart named {', '.join(absent[:10])} under this path."
    elif not any(found.values()):
        warning = warning or "No chart was found. The address is what `helm push` takes, without a chart's name."
    return Reading([(name, versions) for name, versions in found.items() if versions], warning, set(failures))


def read_chart(repository: Repository, registry: oci.Registry, name: str) -> Entries:
    """Empty if there is no such chart. Only the leading version is described, since each costs two requests."""
    path = path_of(repository, name)
    try:
        found = entries.ordered({version: {} for version in registry.versions(path)})
        if not found:
            return {}
        manifest = registry.manifest(path, leading := entries.leading(found))
    except oci.NotAChart:
        return {}
    except downloads.Refused as refusal:
        if refusal.answer.status == 404:
            return {}
        raise
    found[leading] = {**entries.described(registry.metadata(path, manifest)), **_identity(manifest)}
    # A tag can be pushed again, and then the kept copy is no longer that version.
    copied = set(Copy.objects.filter(repository=repository, chart=name).values_list("version", flat=True))
    for version in [each for each in found if each in copied and each != leading][:RECHECKED_COPIES]:
        with suppress(oci.NotAChart, downloads.Refused):
            found[version] = _identity(registry.manifest(path, version))
    return found


def _identity(manifest: oci.Manifest) -> entries.Entry:
    return {"digest": manifest.content.removeprefix("sha256:"), "created": manifest.created}


def _discover(repository: Repository, registry: oci.Registry) -> tuple[Iterable[str], str]:
    if repository.endpoint.login:
        registry.check_login()  # or a wrong password would pass for a registry that cannot list
    prefix = path_of(repository, "")
    try:
        below = {path.removeprefix(prefix) for path in registry.paths() if path.startswith(prefix)}
    except downloads.Refused as refusal:
        if refusal.transient:
            raise
        asked_for = list(repository.listings.values_list("name", flat=True)[:MAX_CHARTS])
        return asked_for, f"The registry does not list its charts: {refusal} {_NAME_THEM}"
    names = sorted(name for name in below if is_name(name))
    if len(names) > MAX_CHARTS:
        raise TooLarge(f"{repository.url} holds more than {MAX_CHARTS} names. {_NAME_THEM}")
    return names, ""


def is_name(name: str) -> bool:
    return bool(entries.NAME.fullmatch(name) and oci.PATH.fullmatch(name))
