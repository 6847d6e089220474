"""The sources that `QUARTERDECK_MODULE_SOURCES` names. No message here quotes an address, which may hold a password."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.conf import settings

from project.common.errors import Invalid, NotFound
from project.common.targets import Target
from releases_app.charts import oci

VARIABLE = "QUARTERDECK_MODULE_SOURCES"
TARGET_KIND = "module-source"

_PREFIX = "QUARTERDECK_MODULE_SOURCE_"
_FILES = ("CA_FILE", "SSH_KEY_FILE", "KNOWN_HOSTS_FILE")
_OPTIONS = ("PATH", "USERNAME", "PASSWORD", "PLAIN_HTTP", *_FILES)
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_SCHEMES = ("https", "http", "ssh", "git", "file", "oci")
_SCP_LIKE = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*:[^:@-][^:]*")  # git@example.com:team/modules.git


@dataclass(frozen=True)
class Source:
    name: str
    url: str  # without credentials
    path: str | None = None  # of the tree within it; None has it looked for
    login: tuple[str, str] | None = field(default=None, repr=False)
    plain_http: bool | None = None
    ca_file: str = ""
    ssh_key_file: str = ""
    known_hosts_file: str = ""

    @property
    def kind(self) -> str:
        return "oci" if self.url.startswith("oci://") else "git"

    @property
    def target(self) -> Target:
        return Target(TARGET_KIND, name=self.name)


def variable(name: str, option: str) -> str:
    return f"{_PREFIX}{name.upper().replace('-', '_')}_{option}"


def every() -> dict[str, Source]:
    return parse(settings.MODULE_SOURCES, settings.MODULE_SOURCE_OPTIONS)


def named(name: str) -> Source:
    if not (source := every().get(name)):
        raise NotFound(f"There is no module source named {name[:80]!r}. Only {VARIABLE} can name one.")
    return source


def check() -> None:
    """At a start."""
    for source in every().values():
        for option in _FILES:
            if (path := getattr(source, option.lower())) and not Path(path).is_file():
                raise Invalid(f"{variable(source.name, option)} names {path}, which is not a file.")


def parse(items: Sequence[str], options: Mapping[str, str]) -> dict[str, Source]:
    sources = {}
    for number, item in enumerate(items, 1):
        name, _, url = (part.strip() for part in item.partition("="))
        if not _NAME.fullmatch(name) or not url:
            raise Invalid(
                f"{VARIABLE} must be a list such as platform=https://example.com/modules.git, but entry {number} is "
                "not NAME=ADDRESS. A name has lower-case letters, digits and dashes."
            )
        if name in sources:
            raise Invalid(f"{VARIABLE} names {name} twice.")
        sources[name] = _source(name, url, {each: options.get(variable(name, each), "") for each in _OPTIONS})
    if unknown := [name for name in options if not name.endswith(tuple(f"_{each}" for each in _OPTIONS))]:
        raise Invalid(f"{unknown[0]} is not a setting. A source has {', '.join(_OPTIONS)}.")
    return sources


def _source(name: str, address: str, options: Mapping[str, str]) -> Source:
    url, username, password = _address(name, address)
    username, password = options["USERNAME"] or username, options["PASSWORD"] or password
    if not (username + password).isprintable():
        raise Invalid(f"The user name or password of the source {name} holds a control character.")
    if ".." in (parts := [part for part in options["PATH"].split("/") if part not in ("", ".")]):
        raise Invalid(f"{variable(name, 'PATH')} must be a folder inside the source.")
    if (plain_http := options["PLAIN_HTTP"].lower()) not in ("", "true", "1", "yes", "false", "0", "no"):
        raise Invalid(f"{variable(name, 'PLAIN_HTTP')} must be true or false.")
    return Source(
        name,
        url,
        "/".join(parts) if options["PATH"] else None,
        (username or "git", password) if username or password else None,  # a token goes with any user name
        plain_http in ("true", "1", "yes") if plain_http else None,
        *(options[each] and str(Path(options[each]).expanduser().absolute()) for each in _FILES),
    )


def _address(name: str, address: str) -> tuple[str, str, str]:
    """Without the user name and password that it may hold, and those two."""
    wrong = f"{VARIABLE}: the address of {name}"
    if address.isprintable() and "://" not in address and (address.startswith("/") or _SCP_LIKE.fullmatch(address)):
        return address, "", ""
    try:
        parts = urlsplit(address)
        is_whole = (
            parts.path if parts.scheme == "file" else re.match(r"[\w:]", parts.hostname or "") and parts.port != 0
        )
    except ValueError:
        is_whole = False
    if not (is_whole and address.isprintable() and parts.scheme in _SCHEMES and "://" in address):
        schemes = ", ".join(f"{each}://" for each in _SCHEMES)
        raise Invalid(f"{wrong} must start with one of {schemes}, or have the form git@host:path.")
    if parts.query or parts.fragment:
        raise Invalid(f"{wrong} must not have a `?` or a `#`. For a folder in it, set {variable(name, 'PATH')}.")
    if parts.scheme == "oci" and not oci.PATH.fullmatch(parts.path.strip("/")):
        raise Invalid(f"{wrong} must be a repository without a tag, such as oci://registry.example.com/team/modules.")
    if parts.scheme not in ("https", "http", "oci"):
        if parts.password is not None:
            raise Invalid(f"{wrong} must not hold a password. For SSH, set {variable(name, 'SSH_KEY_FILE')}.")
        return f"{parts.scheme}://{parts.netloc}{parts.path}", "", ""
    if "@" in parts.path:  # the rest of a password, which would be shown as a part of the address
        raise Invalid(f"{wrong} has an `@` after a `/`. Put a password into {variable(name, 'PASSWORD')}.")
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return url, unquote(parts.username or ""), unquote(parts.password or "")
