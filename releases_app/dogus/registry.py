"""The dogu registry, which serves descriptors over HTTP."""

from urllib.parse import urlsplit

from django.conf import settings

from project.common import downloads
from project.common.errors import Conflict, Invalid, NotFound
from releases_app.dogus.desired import descriptor_fields
from releases_app.dogus.desired.descriptor import MAX_BYTES, Descriptor, load_json, parse
from releases_app.dogus.desired.versions import DOGU, newest_first
from releases_app.dogus.desired.versions import parse as parse_version

DEADLINE_SECONDS = 20

# For one version, and for the list of versions.
_ROUTES = {
    "default": ("dogus/{name}/{version}", "dogus/{name}/_versions"),
    "index": ("{name}/{version}/index.json", "{name}/_versions.json"),
}


def is_configured() -> bool:
    return bool(_setting("ENDPOINT"))


def descriptor(name: str, version: str) -> Descriptor:
    name, version = _checked(name), version.strip()
    parse_version(version)
    url = _addresses(name, version)[0]
    found = parse(_fetch(url, f"{name} {version}"), url)
    if found.name != name or DOGU.compare(found.version, version):
        raise Invalid(f"{url} describes {found.name} {found.version}, but {name} {version} was asked for.")
    return found


def versions(name: str) -> list[str]:
    """Newest first."""
    url = _addresses(name := _checked(name))[1]
    listed = load_json(_fetch(url, name), url)
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise Invalid(f"{url} is not a list of versions. Check DOGU_REGISTRY_ENDPOINT and DOGU_REGISTRY_URLSCHEMA.")
    return newest_first(listed)


def _setting(name: str) -> str:
    return str(settings.DOGU_REGISTRY.get(name) or "").strip()


def _checked(name: str) -> str:
    if not descriptor_fields.NAME.fullmatch(name := name.strip()):
        raise Invalid(f"{name[:80]!r} is not a dogu's name. That is {descriptor_fields.NAME_RULE}.")
    return name


def _addresses(name: str, version: str = "") -> list[str]:
    endpoint, schema = _setting("ENDPOINT").rstrip("/"), _setting("URLSCHEMA").lower() or "default"
    if not endpoint:
        raise Conflict(f"{name} cannot be looked up, because no dogu registry is set. Set DOGU_REGISTRY_ENDPOINT.")
    downloads.require_address(endpoint, "DOGU_REGISTRY_ENDPOINT")
    if schema not in _ROUTES:
        raise Invalid(f"DOGU_REGISTRY_URLSCHEMA must be {' or '.join(_ROUTES)}, not {schema!r}.")
    if schema == "default" and urlsplit(endpoint).path.endswith("/dogus"):
        endpoint = endpoint.removesuffix("/dogus")
    return [f"{endpoint}/{route.format(name=name, version=version)}" for route in _ROUTES[schema]]


def _fetch(url: str, what: str) -> bytes:
    login = (_setting("USERNAME"), _setting("PASSWORD"))
    try:
        return downloads.fetch(url, limit=MAX_BYTES, login=login if any(login) else None, seconds=DEADLINE_SECONDS).body
    except downloads.Refused as refusal:
        if refusal.answer.status == 404:
            raise NotFound(f"The dogu registry has no {what}: {refusal}") from None
        if refusal.answer.status in (401, 403):
            refusal.args = (f"{refusal} The login is DOGU_REGISTRY_USERNAME and DOGU_REGISTRY_PASSWORD.",)
        raise
