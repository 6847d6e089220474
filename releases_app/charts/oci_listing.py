"""What stands in for an index in an OCI registry: its catalogue, or the names an admin gave, and each one's tags."""

import time
from contextlib import suppress
from dataclasses import dataclass

from project.common import downloads
from project.common.errors import Problem, TooLarge, Unavailable
from project.storage.transactions import writing
from releases_app.charts import entries, oci, ordering
from releases_app.charts.entries import Entries
from releases_app.charts.index import Reading
from releases_app.charts.models import Copy, KnownManifest, Repository
from releases_app.charts.oci_manifests import Manifests

MAX_CHARTS = 500
DEADLINE_SECONDS = 300
RECHECKED_COPIES = 10

_NAME_THEM = "Name its charts in the repository's settings."
_ANY_VERSION = "0.0.0"


@dataclass(frozen=True)
class Chart:
    versions: Entries  # empty if there is no such chart
    no_tags: Problem | None = None  # why the registry gave no list of them


def read(repository: Repository) -> Reading:
    registry, deadline = oci.Registry(repository.endpoint), time.monotonic() + DEADLINE_SECONDS
    names, warning = (repository.chart_names, "") if repository.chart_names else _discover(repository, registry)
    found: dict[str, Chart] = {}
    failures: dict[str, Problem] = {}
    for position, name in enumerate(names):
        if time.monotonic() > deadline:
            raise Unavailable(f"Listing {repository.url} took over {DEADLINE_SECONDS} s. {_NAME_THEM}")
        try:
            found[name] = read_chart(repository, registry, name)
        except Unavailable:
            raise
        except Problem as problem:
            failures[name] = problem
            if isinstance(problem, downloads.Refused) and problem.answer.status == 429:
                failures |= dict.fromkeys(names[position:], problem)  # asking on would only prolong it
                break
    if failures and not found:
        raise next(iter(failures.values()))
    with writing():
        KnownManifest.objects.filter(repository=repository).exclude(chart__in=names).delete()
    charts = [(name, chart.versions) for name, chart in found.items() if chart.versions]
    return Reading(charts, _warning(repository, found, failures, warning), set(failures))


def _warning(repository: Repository, found: dict[str, Chart], failures: dict[str, Problem], of_catalogue: str) -> str:
    if failures:
        return f"{', '.join(list(failures)[:10])} could not be read. {next(iter(failures.values()))}"
    if unlisted := [name for name, chart in found.items() if chart.no_tags]:
        return without_tags(", ".join(unlisted[:10]), found[unlisted[0]].no_tags)
    if absent := [name for name in repository.chart_names if not found[name].versions]:
        return f"The registry lists no chart named {', '.join(absent[:10])} under this path."
    if not any(chart.versions for chart in found.values()):
        return of_catalogue or "No chart was found. The address is what `helm push` takes, without a chart's name."
    return of_catalogue


def without_tags(chart: str, why: Problem | None) -> str:
    return f"The registry does not list the versions of {chart}, so name an exact one. {why}"


def read_chart(repository: Repository, registry: oci.Registry, name: str, wanted: str = "") -> Chart:
    """Only the leading version is described, since each costs a pull. `wanted` is found even if no list has it."""
    before: Entries = repository.listings.filter(name=name).values_list("entries", flat=True).first() or {}
    copied = set(Copy.objects.filter(repository=repository, chart=name).values_list("version", flat=True))
    manifests, path = Manifests(repository, registry, name), repository.path_of(name)
    no_tags: Problem | None = None
    try:
        tags = registry.versions(path)
    except (downloads.Refused, TooLarge) as problem:
        if problem.transient and not wanted:
            raise
        tags, no_tags = (entries.listed(before) if problem.transient else []), problem
    found: Entries = {version: {} for version in tags}
    # A cache may list only what it holds, and an account may be allowed to pull but not to list.
    known = [each for each, entry in before.items() if entry.get("unlisted") or (no_tags and each in copied)]
    for version in filter(None, [wanted, *known[:RECHECKED_COPIES]]):
        if not ordering.choose(list(found), version):
            with suppress(oci.NotAChart):
                if tag := oci.find_tag(version, manifests.of):
                    found[tag[0]] = {**_identity(tag[1]), "unlisted": True}
    if not found and isinstance(no_tags, downloads.Refused):
        if no_tags.answer.status == 404:
            return Chart({})
        if not wanted:
            oci.find_tag(_ANY_VERSION, manifests.of)  # raises unless the account may pull
    if found := entries.ordered(found):
        found = _with_details(found, manifests, copied)
    manifests.forget_others()
    return Chart(found, no_tags)


def _with_details(found: Entries, manifests: Manifests, copied: set[str]) -> Entries:
    leading = entries.leading(found)
    try:
        found[leading] |= _identity(manifests.of(leading))
    except oci.NotAChart:
        return {}
    except downloads.Refused as refusal:
        if refusal.answer.status == 404:
            return {}
        raise
    found[leading] |= manifests.described(leading)
    # A tag can be pushed again, and then the kept copy is no longer that version.
    for version in [each for each in found if each in copied and each != leading][:RECHECKED_COPIES]:
        with suppress(oci.NotAChart, downloads.Refused):
            found[version] |= _identity(manifests.of(version))
    return found


def _identity(manifest: oci.Manifest) -> entries.Entry:
    return {"digest": manifest.content.removeprefix("sha256:"), "created": manifest.created}


def _discover(repository: Repository, registry: oci.Registry) -> tuple[list[str], str]:
    if repository.endpoint.login:
        registry.check_login()  # or a wrong password would pass for a registry that cannot list
    prefix = repository.path_of("")
    try:
        below = {path.removeprefix(prefix) for path in registry.paths() if path.startswith(prefix)}
        if len(names := sorted(filter(is_name, below))) > MAX_CHARTS:
            raise TooLarge(f"{repository.url} holds more than {MAX_CHARTS} names.")
    except (downloads.Refused, TooLarge) as problem:
        if problem.transient:
            raise
        asked_for = list(repository.listings.values_list("name", flat=True)[:MAX_CHARTS])
        return asked_for, f"The registry's charts cannot be listed: {problem} {_NAME_THEM}"
    return names, ""


def is_name(name: str) -> bool:
    return bool(entries.NAME.fullmatch(name) and oci.PATH.fullmatch(name))
