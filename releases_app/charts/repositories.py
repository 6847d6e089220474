"""Adding, changing and removing repositories."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from django.db.models import Count, QuerySet

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common import downloads
from project.common.errors import Conflict, Invalid, NotFound, Problem
from project.live import feed
from project.storage.transactions import writing
from releases_app.charts import oci, oci_listing, refreshing
from releases_app.charts.models import TOPIC, UPLOADS, Copy, Repository

MAX_CREDENTIAL_LENGTH = 20_000  # some registries take a whole key file as the password

# It is written into a label of Helm's record.
_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")
_RESERVED = (UPLOADS, "none")
_SETTINGS = ("url", "query", "username", "password", "ca", "plain_http", "pass_credentials", "chart_names")


def listed(actor: Actor) -> QuerySet[Repository]:
    actor.require(Role.ADMIN, "manage repositories")
    return Repository.objects.exclude(name=UPLOADS).annotate(chart_count=Count("listings")).order_by("name")


def get(actor: Actor, name: str) -> Repository:
    if not (repository := listed(actor).filter(name=name).first()):
        raise NotFound(f"There is no repository named {name[:100]}.")
    return repository


def create(actor: Actor, name: str, settings: Mapping[str, Any]) -> Repository:
    """It is kept even if it cannot be read just now. Its `error` then says why."""
    actor.require(Role.ADMIN, "manage repositories")
    if not _NAME.fullmatch(name := name.strip()):
        raise Invalid(
            "`name` takes up to 63 lower-case letters, digits, `-`, `_` and `.`, with a letter or digit at each end."
        )
    if name in _RESERVED:
        raise Invalid(f"The name {name} is reserved. Choose another.")
    repository = _configured(Repository(name=name), settings)
    with writing() as now:
        if Repository.objects.filter(name=name).exists():
            raise Conflict(f"There is a repository named {name} already.")
        repository.tried_at = repository.valid_from = now
        repository.save()
        audit.record(actor, "repository.create", name, repository.url)
        feed.publish(TOPIC)
    return after_reading(actor, name)


def change(actor: Actor, name: str, settings: Mapping[str, Any]) -> Repository:
    save(actor, name, settings)
    return after_reading(actor, name)


def save(actor: Actor, name: str, settings: Mapping[str, Any]) -> None:
    """What `settings` leaves out stays as it is."""
    with writing() as now:
        before, repository = get(actor, name), _configured(get(actor, name), settings)
        has_moved = repository.endpoint.origin != before.endpoint.origin
        if has_moved and repository.password and "password" not in settings:
            raise Invalid("The stored password is not sent to another address. Give it again, or remove the login.")
        if repository.url != before.url:
            repository.listings.all().delete()
            Copy.objects.filter(repository=repository).delete()
            repository.refreshed_at, repository.warning = None, ""
        repository.failures, repository.retry_at = 0, None
        repository.tried_at = repository.valid_from = now
        repository.save()
        changed = [field for field in _SETTINGS if getattr(repository, field) != getattr(before, field)]
        audit.record(actor, "repository.change", name, f"{repository.url}: {', '.join(changed) or 'nothing'}")
        feed.publish(TOPIC)


def delete(actor: Actor, name: str) -> None:
    """Releases that came from it keep their archives."""
    with writing():
        repository = get(actor, name)
        repository.delete()
        audit.record(actor, "repository.delete", name, repository.url)
        feed.publish(TOPIC)


def refresh(actor: Actor, name: str) -> Repository:
    with writing():
        audit.record(actor, "repository.refresh", get(actor, name).name)
    refreshing.refresh(name)
    return get(actor, name)


def after_reading(actor: Actor, name: str) -> Repository:
    with suppress(Problem):
        refreshing.refresh(name)
    return get(actor, name)


def _configured(repository: Repository, settings: Mapping[str, Any]) -> Repository:
    stored_url = repository.url
    for field, value in settings.items():
        setattr(repository, field, value.strip("\ufeff \t\r\n\xa0") if isinstance(value, str) else value)
    if settings.get("username") == "" and "password" not in settings:
        repository.password = ""
    repository.url, query = _address(repository.url)
    if query is not None or repository.url != stored_url:  # it is never shown, so the same address keeps it
        repository.query = query or None
    repository.ca = downloads.certificates(repository.ca, "`ca`")
    _require_login(repository.username, repository.password)
    repository.chart_names = sorted({name.strip() for name in repository.chart_names} - {""})
    if not repository.is_oci and (repository.plain_http or repository.chart_names):
        raise Invalid("`plain_http` and `charts` are for an oci:// address only. Others have a scheme and an index.")
    if len(repository.chart_names) > oci_listing.MAX_CHARTS:
        raise Invalid(f"`charts` takes at most {oci_listing.MAX_CHARTS} names.")
    if bad := [name for name in repository.chart_names if not oci_listing.is_name(name)]:
        raise Invalid(f"`charts` holds {bad[0][:100]!r}. A name is in lower case, without a path or a version.")
    return repository


def at(url: str) -> Repository | None:
    return Repository.objects.filter(url=_address(url)[0]).first()


def _address(url: str) -> tuple[str, str | None]:
    """And its query, if it has a `?`."""
    downloads.require_address(url, "`url`", ("https", "http", "oci"))
    parts = urlsplit(url)
    if "#" in url:
        raise Invalid("`url` must not hold a fragment. In a query, write `#` as `%23`.")
    if parts.scheme == "oci" and "?" in url:
        raise Invalid("An oci:// address must not hold a query. Credentials have fields of their own.")
    path = parts.path.removesuffix("/index.yaml").rstrip("/")
    if parts.scheme == "oci" and path and not oci.PATH.fullmatch(path[1:]):
        raise Invalid("`url` must be what `helm push` takes, such as oci://host/charts: in lower case, without a tag.")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}", parts.query if "?" in url else None


def _require_login(username: str, password: str) -> None:
    if password and not username:
        raise Invalid("A password needs a `username`. With a token, most servers accept any.")
    if ":" in username or not username.isprintable():
        raise Invalid("`username` must not hold a colon or a control character.")
    if len(username) + len(password) > MAX_CREDENTIAL_LENGTH:
        raise Invalid(f"`username` and `password` may have {MAX_CREDENTIAL_LENGTH:,} characters together.")
