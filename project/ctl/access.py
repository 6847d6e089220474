"""Which server to ask, and with which token."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from project.common import environment as env
from project.common import yaml
from project.common.downloads import require_address
from project.common.errors import Invalid
from project.ctl import files

_FIELDS = ("url", "token", "token_file", "ca_file")


@dataclass(frozen=True)
class Access:
    url: str
    token: str = field(repr=False)
    ca_file: str


def find(url: str = "", token_file: str = "", ca_file: str = "", config: str = "") -> Access:
    """Options come first, then the environment, then the file."""
    saved = _saved(config)
    if not (url := url or env.text("QUARTERDECK_URL") or saved.get("url", "")):
        raise Invalid("Name the server with QUARTERDECK_URL, --url, or `url` in the file that --config names.")
    url = _base(url)
    if "url" in saved and _base(saved["url"]) != url:
        saved = {}  # its token is for another server
    token = _token(token_file, "") or _token(env.text("QUARTERDECK_TOKEN_FILE"), env.text("QUARTERDECK_TOKEN"))
    if not (token := token or _token(saved.get("token_file", ""), saved.get("token", ""))):
        raise Invalid(f"There is no token for {url}. Set QUARTERDECK_TOKEN, or name a file with --token-file.")
    if ca_file := ca_file or env.text("QUARTERDECK_CA_FILE") or saved.get("ca_file", ""):
        try:
            ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise Invalid(f"{ca_file} cannot be read as PEM certificates: {error.strerror}.") from None
    return Access(url, token, ca_file)


def _saved(config: str) -> dict[str, str]:
    usual = Path(env.text("XDG_CONFIG_HOME", default="~/.config"), "quarterdeck", "ctl.yaml")
    if not (path := config or env.text("QUARTERDECK_CTL_CONFIG")):
        path = _at_home(usual)
        if not os.access(path, os.F_OK):
            return {}
    saved = yaml.load_mapping(files.read(path), path)
    if any(name not in _FIELDS or not isinstance(value, str) for name, value in saved.items()):
        raise Invalid(f"{path} may hold only {', '.join(_FIELDS)}, each as text.")
    beside = Path(path).parent
    return saved | {name: str(beside / _at_home(saved[name])) for name in saved if name.endswith("_file")}


def _at_home(path: str | Path) -> str:
    return os.path.expanduser(path)  # noqa: PTH111  # pathlib raises where a container's user has no home


def _base(url: str) -> str:
    require_address(url := url.strip(), "The server's URL")
    if "?" in url or "#" in url:
        raise Invalid("The server's URL must have no `?` or `#`.")
    return url.rstrip("/").removesuffix("/api/v1")


def _token(path: str, given: str) -> str:
    """In a file it is the last line, so that the output of `quarterdeck token` can be saved as it is."""
    lines = (files.text(path) if path and not given else given).strip().splitlines()
    if path and not lines:
        raise Invalid(f"{path} is empty.")
    token = lines[-1].strip("\ufeff \t") if lines else ""
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise Invalid("The token holds a space or another character that no token has.")
    return token
