"""Sorts a manifest's `files` into the server's three folders."""

import re
from xml.etree.ElementTree import ParseError, fromstring

from project.common.errors import Invalid
from releases_app.installations.desired.config.built_in import FIXED_NAME
from releases_app.installations.desired.config.xml_files import Files, generated
from releases_app.installations.desired.manifest.model import Settings

COMMON, USERS, HOST = "config.d", "users.d", "conf.d"

_FOLDERS = {"{common}": COMMON, "{users}": USERS, "{hosts}": HOST}
_PARTS = ("remote_servers", "settings", "users", "profiles", "quotas", "macros", "zookeeper", "hostname-ports")


def place(key: str, default: str) -> tuple[str, str]:
    """The folder and the file's name."""
    prefix, _, name = key.rpartition("/")
    return _FOLDERS.get(prefix, prefix or default), name


def within(folder: str, files: Settings, *, default: str, source: str = "spec.configuration.files") -> Files:
    found = {}
    for key in sorted(files):
        (its_folder, name), text, path = place(key, default), files[key], f"{source}.{key}"
        if its_folder != folder or not isinstance(text, str) or FIXED_NAME.fullmatch(name):
            continue
        if not re.fullmatch(r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}", name):
            raise Invalid(f"{path}: a file's name may hold only letters, digits, '-', '_' and '.'.")
        if name in map(generated, _PARTS):
            raise Invalid(f"{path} would replace a generated file. Rename it.")
        if name.endswith(".xml"):
            if not text.strip():
                continue
            try:
                fromstring(text)
            except (ParseError, ValueError) as error:
                raise Invalid(f"{path} is not well-formed XML, so the server would not start: {error}.") from None
        found[name] = text
    return found
