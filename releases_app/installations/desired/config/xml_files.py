"""Writes settings as the XML that ClickHouse merges into its configuration."""

import re
from collections.abc import Mapping
from functools import lru_cache
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, indent, tostring

from project.common.errors import Invalid
from releases_app.installations.desired.config.from_secrets import variable_name
from releases_app.installations.desired.manifest.model import SecretKey, Settings

Files = dict[str, str]

REMOVED = "_removed_"
MAX_DEPTH = 50

_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def generated(part: str) -> str:
    return f"chop-generated-{part}.xml"


def is_removed(value: object) -> bool:
    return value in (REMOVED, "_remove_")


def document(*elements: Element) -> str:
    root = Element("yandex")  # old servers know no other root, and new ones take it for `clickhouse`
    root.extend(elements)
    indent(root, "    ")
    return tostring(root, encoding="unicode") + "\n"


def parsed(text: str) -> Element | None:
    try:
        return fromstring(text)
    except (ParseError, ValueError):
        return None


def leaf(name: str, value: object, source: str = "") -> Element:
    """`source` is the field that the value comes from, if a person wrote it."""
    element = Element(name)
    element.text = str(value)
    if found := _UNWRITABLE.search(element.text):
        raise Invalid(f"{source or name} holds the character U+{ord(found[0]):04X}, which XML cannot hold.")
    return element


def branch(name: str, *children: Element) -> Element:
    element = Element(name)
    element.extend(children)
    return element


def leaves(values: Mapping[str, object]) -> list[Element]:
    return [leaf(name, value) for name, value in values.items()]


def section(name: str, settings: Settings, source: str = "") -> Element:
    """Paths become nested elements, and a list repeats its element."""
    root = Element(name)
    branches: dict[tuple[str, ...], Element] = {(): root}
    values: set[tuple[str, ...]] = set()
    for steps, path in sorted((tuple(filter(None, path.split("/"))), path) for path in settings):
        field = f"{source or f'spec.configuration.{name}'}.{path}"
        if not 0 < len(steps) <= MAX_DEPTH:
            raise Invalid(f"{field} must be a path of 1 to {MAX_DEPTH} names.")
        for depth, step in enumerate(steps, 1):
            if not is_name(step):
                raise Invalid(
                    f"{field}: {step!r} cannot name an XML element. "
                    "Begin with a letter or '_', and go on with letters, digits, '_', '-' and '.'."
                )
            if steps[:depth] in values:
                raise Invalid(f"{field} conflicts with {'/'.join(steps[:depth])}, which has a value of its own.")
            if depth < len(steps) and steps[:depth] not in branches:
                branches[steps[:depth]] = SubElement(branches[steps[: depth - 1]], step)
        values.add(steps)
        parent, value = branches[steps[:-1]], settings[path]
        if isinstance(value, SecretKey):
            SubElement(parent, steps[-1], from_env=variable_name(name, path))
        elif is_removed(value):
            SubElement(parent, steps[-1], remove="1")
        else:
            parent.extend([leaf(steps[-1], each, field) for each in ([value] if isinstance(value, str) else value)])
    return root


@lru_cache(maxsize=1024)
def is_name(name: str) -> bool:
    return re.fullmatch(r"[\w.-]+", name) is not None and parsed(f"<{name}/>") is not None
