"""From a chart's name or address to an archive in the database."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urljoin, urlsplit

from project.accounts.roles import Actor, Role
from project.common import downloads
from project.common.errors import Invalid, Problem, TooLarge
from project.common.tarballs import MAX_ARCHIVE_BYTES
from project.storage.transactions import writing
from releases_app.charts import entries, oci, oci_listing, ordering, refreshing
from releases_app.charts.endpoints import Endpoint
from releases_app.charts.models import Copy, Listing, Repository
from releases_app.charts.oci_manifests import Manifests
from releases_app.helm import archives, charts, offline
from releases_app.helm.failures import HelmFailed

_SCHEMES = ("https", "http", "oci")
_FORMS = "`chart` must be the URL of a chart archive, an oci:// address, or `repository/name`."


@dataclass(frozen=True)
class Fetched:
    digest: str
    repository: str  # empty for an address that no repository covers


def fetch(actor: Actor, chart: str, version: str) -> Fetched:
    """An empty version means the newest stable one."""
    chart, version = chart.strip(), version.strip()
    if not (chart + version).isprintable():
        raise Invalid(_FORMS)
    if version and ordering.parse(version) is None:
        raise Invalid(f"`version` must be one exact version, such as 1.2.3, not {version[:100]!r}.")
    if chart.startswith(tuple(f"{scheme}://" for scheme in _SCHEMES)):
        actor.require(Role.ADMIN, "name a chart's address")
        with _as_bad_request():
            return _fetch_address(chart, version)
    repository, _, name = chart.partition("/")
    if not (entries.NAME.fullmatch(repository) and entries.NAME.fullmatch(name)):
        raise Invalid(_FORMS)
    actor.require(Role.PLANNER, "use a chart")
    with _as_bad_request():
        return Fetched(_fetch_named(repository, name, version), repository)


def versions(repository: str, name: str) -> list[str]:
    """Newest first."""
    return Listing.objects.filter(repository=repository, name=name).values_list("versions", flat=True).first() or []


def offering(name: str) -> list[str]:
    """The repositories that have a chart of this name."""
    return list(Listing.objects.filter(name=name).values_list("repository", flat=True))


def archive_of(listing: Listing, version: str) -> str:
    """The digest of a listed version, which is downloaded unless it is kept."""
    repository, entry = listing.repository, listing.entries[version]
    promised = entry.get("digest", "")
    kept = _copy(repository, listing.name, version)
    if kept and promised[: archives.DIGEST_LENGTH] in ("", kept):
        return kept
    source = f"The archive of {listing.chart} {version}"
    if repository.is_oci:
        archive = Manifests(repository, oci.Registry(repository.endpoint), listing.name).archive(version)
    elif (endpoint := _listed_endpoint(repository, entry.get("url", ""), source)).url.startswith("oci://"):
        archive, _ = _pull(endpoint, oci.Reference.of(endpoint.url).version or version)
    else:
        archive = _download(endpoint, repository)
        if promised:
            oci.require_digest(archive, promised, source)
    _require_identity(archive, source, listing.name, version)
    return _keep(archive, repository, listing.name, version)


@contextmanager
def _as_bad_request() -> Iterator[None]:
    """A 404 or 401 from the source means that the request names the wrong thing, and a retry would not help."""
    try:
        yield
    except downloads.Refused as refusal:
        if refusal.transient:
            raise
        raise Problem(str(refusal)) from None


def _fetch_named(repository_name: str, name: str, version: str) -> str:
    if not (repository := Repository.objects.filter(name=repository_name).first()):
        raise Invalid(f"There is no repository named {repository_name}. An admin can add it under Repositories.")
    listings = repository.listings.filter(name=name)
    listing = listings.first()
    if not _meant(listing, version):
        if version and repository.url and (kept := _copy(repository, name, version)):
            return kept  # the repository has dropped it since
        no_tags = refreshing.look_for(repository, name, version)
        listing = listings.first()
        if no_tags and not _meant(listing, version):
            lack = f"The registry has no version {version} of {repository_name}/{name}."
            raise Invalid(lack if version else oci_listing.without_tags(name, no_tags))
    if not listing:
        raise Invalid(f"The repository {repository_name} has no chart named {name}.")
    if not (found := _meant(listing, version)):
        lack = f"version {version}" if version else "stable version, so name one"
        raise Invalid(f"{listing.chart} has no {lack}. Its newest: {', '.join(listing.versions[:5])}.")
    try:
        return archive_of(listing, found)
    except oci.WrongDigest:
        refreshing.look_for(repository, name, found)  # it may have been published again since the last refresh
        if not (listing := listings.first()) or found not in listing.entries:
            raise
        return archive_of(listing, found)


def _meant(listing: Listing | None, version: str) -> str | None:
    if not listing:
        return None
    return listing.find(version) if version else ordering.choose(entries.listed(listing.entries), "")


def _fetch_address(address: str, version: str) -> Fetched:
    downloads.require_address(address, "`chart`", _SCHEMES)
    repository, source = _covering(address), downloads.shown(address)
    endpoint = repository.endpoint.at(address) if repository else Endpoint(address)
    origin, key = repository.name if repository else "", hashlib.sha256(address.encode()).hexdigest()
    reference = oci.Reference.of(address) if address.startswith("oci://") else None
    if reference and reference.version:
        if version and not ordering.is_same(version, reference.version):
            raise Invalid(f"`chart` names the version {reference.version}, but `version` is {version}.")
        version = reference.version
    try:
        archive, version = _pull(endpoint, version) if reference else (_download(endpoint), version)
    except Problem as problem:
        # Asked first, because nothing else would notice that an address now holds another archive.
        if problem.transient and version and (kept := _copy(None, key, version)):
            return Fetched(kept, origin)
        wants_login = isinstance(problem, downloads.Refused) and problem.answer.status in (401, 403)
        if repository or not wants_login or "?" in address:  # a signature must not reach Helm's command line
            raise
        archive = _pull_as_logged_in(address, version, problem)
    is_version = ordering.parse(version) is not None  # a tag may be any word
    chart = _require_identity(archive, source, reference.name if reference else "", version if is_version else "")
    return Fetched(_keep(archive, None, key, chart.version), origin)


def _pull_as_logged_in(address: str, version: str, refusal: Problem) -> bytes:
    """With what `helm registry login` or `helm repo add` has stored for the user that Quarterdeck runs as."""
    try:
        return offline.pull(address, version, plain_http=Endpoint(address).is_loopback)
    except HelmFailed:
        raise refusal from None


def _covering(address: str) -> Repository | None:
    found = [each for each in Repository.objects.exclude(url="") if each.endpoint.covers(address)]
    return max(found, key=lambda repository: len(repository.url), default=None)


def _listed_endpoint(repository: Repository, url: str, source: str) -> Endpoint:
    try:
        address = urljoin(f"{repository.url}/", url.replace(" ", "%20"))
    except ValueError:
        address = url
    downloads.require_address(address, f"{source} has an address that", _SCHEMES)
    endpoint = repository.endpoint.at(address, is_relative=not urlsplit(url).scheme)
    if endpoint.origin != repository.endpoint.origin and (owner := _covering(address)):
        return owner.endpoint.at(address)
    return endpoint


def _download(endpoint: Endpoint, listed_by: Repository | None = None) -> bytes:
    try:
        return downloads.fetch(
            endpoint.signed_url, limit=MAX_ARCHIVE_BYTES, login=endpoint.login, ca=endpoint.ca, verbatim=True
        ).body
    except downloads.Refused as refusal:
        if refusal.answer.status in (401, 403) and listed_by and listed_by.endpoint.login and not endpoint.login:
            raise Problem(
                f"{downloads.shown(endpoint.url)} answered {refusal.answer.status}. It is on another host than the "
                f"repository {listed_by.name}, so it got no credentials. An admin can allow that with the "
                "repository's `pass_credentials` setting."
            ) from None
        raise


def _pull(endpoint: Endpoint, version: str) -> tuple[bytes, str]:
    registry, reference = oci.Registry(endpoint), oci.Reference.of(endpoint.url)
    manifest_of = partial(registry.manifest, reference.path)
    if reference.version or reference.digest:
        manifest = manifest_of(reference.version or version, reference.digest)
    elif not version:
        tags = registry.versions(reference.path)
        if not (version := ordering.choose(tags, "") or ""):
            raise Invalid(f"{endpoint.url} has no stable version. Its newest: {', '.join(tags[:5]) or 'none'}.")
        manifest = manifest_of(version)
    elif tag := oci.find_tag(version, manifest_of):
        version, manifest = tag
    else:
        newest = ""
        with suppress(downloads.Refused, TooLarge):
            newest = f" Its newest: {', '.join(registry.versions(reference.path)[:5]) or 'none'}."
        raise Invalid(f"{endpoint.url} has no version {version}.{newest}")
    return registry.archive(reference.path, manifest), version


def _require_identity(archive: bytes, source: str, name: str, version: str) -> charts.Chart:
    chart = charts.unpack(archive, source)
    if name and chart.name != name:
        raise Invalid(f"{source} holds the chart {chart.name[:100]!r}, not {name}.")
    if version and not ordering.is_same(chart.version, version):
        raise Invalid(f"{source} has version {chart.version[:100]}, not {version}.")
    return chart


def _copy(repository: Repository | None, chart: str, version: str) -> str | None:
    copies = dict(Copy.objects.filter(repository=repository, chart=chart).values_list("version", "archive"))
    found = ordering.choose(list(copies), version)
    return copies[found] if found and archives.renew(copies[found]) else None


def _keep(archive: bytes, repository: Repository | None, chart: str, version: str) -> str:
    digest = archives.keep(archive)
    with writing():
        is_current = not repository or Repository.objects.filter(name=repository.name, url=repository.url).exists()
        if is_current and ordering.parse(version) is not None:
            Copy.objects.update_or_create(
                repository=repository, chart=chart, version=version, defaults={"archive_id": digest}
            )
    return digest
