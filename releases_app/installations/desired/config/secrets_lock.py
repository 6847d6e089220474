"""Keeps ordinary users from reading the passwords in table definitions.

The server gives that right to every user of a file who has no list of grants. So each gets a profile that is like its
own, but locks the setting that shows them. No profile turns the setting on, since a user can switch to any profile.
"""

from collections import defaultdict
from contextlib import suppress
from xml.etree.ElementTree import Element

from project.common import yaml
from project.common.errors import Invalid
from releases_app.installations.desired.config.built_in import OPERATOR, SECRETS_SINCE, Version
from releases_app.installations.desired.config.xml_files import Files, branch, document, is_name, leaf, parsed

SETTING = "format_display_secrets_in_show_and_select"
_FILE = "zzz-lock-secrets.xml"  # the server merges files by name, and this one has to win
_DISCARDING = {"remove", "replace"}
_RIGHT = "displaysecretsinshowandselect"


def files(version: Version, others: Files) -> Files:
    """`others` are the rest of `users.d`."""
    if version < SECRETS_SINCE:
        return {}
    profiles, users = Element("profiles"), Element("users")
    for name, fields in sorted(_merged_users(others).items()):
        own = [each for each in fields if each.tag == "profile"][-1:]
        # One that the files only add to has a profile elsewhere, which it must not lose.
        is_whole = own or any("password" in each.tag for each in fields)
        if is_whole and name != OPERATOR and not _is_granted(fields):
            locked = f"{name.replace('.', '_')}_without_secrets"  # a dot would be read as a path
            lock = branch("constraints", branch(SETTING, Element("readonly")))
            profiles.append(branch(locked, *(each for each in own if "remove" not in each.attrib), lock))
            users.append(branch(name, choice := leaf("profile", locked)))
            choice.set("replace", "1")
    return {_FILE: document(profiles, users)}


def _merged_users(others: Files) -> dict[str, list[Element]]:
    """The fields of each, in the order in which the server reads them."""
    found: dict[str, list[Element]] = defaultdict(list)
    for section in (section for name in sorted(others) for section in _sections(name, others[name])):
        if _DISCARDING & section.attrib.keys():
            found.clear()
        for user in section if "remove" not in section.attrib else ():
            if _DISCARDING & user.attrib.keys():
                found.pop(user.tag, None)
            if "remove" not in user.attrib:
                found[user.tag] += user
    return found


def _sections(name: str, text: str) -> list[Element]:
    root = None
    if name.endswith((".xml", ".conf")):
        root = parsed(text)
    elif name.endswith((".yaml", ".yml")):
        with suppress(Invalid):  # the server will say so
            tree = yaml.load_mapping(text, name)
            root = _from_yaml("root", tree.get("clickhouse", tree))
    return [] if root is None else root.findall("users")


def _from_yaml(tag: str, value: object) -> Element:
    """As the server reads it: `@` marks an attribute, and a list under a key repeats that element."""
    element = Element(tag)
    if not isinstance(value, dict):
        element.text = "" if value is None else str(value)
        return element
    for key, below in value.items():
        if str(key).startswith("@"):
            element.set(str(key)[1:], str(below))
        elif is_name(str(key)):
            element.extend(_from_yaml(str(key), each) for each in (below if isinstance(below, list) else [below]))
    return element


def _is_granted(fields: list[Element]) -> bool:
    """By name. `GRANT ALL` is how people say "an ordinary user"."""
    queries = ((query.text or "").strip().lower() for each in fields if each.tag == "grants" for query in each)
    naming = [query for query in queries if _RIGHT in query]
    return bool(naming) and naming[-1].startswith("grant")
