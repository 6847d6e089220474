"""A dogu's requests and limits, which are among its settings, under `container_config`."""

import re

from project.common.errors import Invalid
from project.common.trees import Tree, at
from releases_app.dogus.descriptor import Descriptor

_RESOURCES = {"memory": "memory", "cpu_core": "cpu", "storage": "ephemeral-storage"}
_SUFFIXES = {"": "", "b": "", "k": "Ki", "m": "Mi", "g": "Gi"}
_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)([bkmg]?)")
_CORES = re.compile(r"[0-9]{0,6}\.?[0-9]{1,9}m?")


def requirements(descriptor: Descriptor, settings: Tree) -> Tree:
    """A setting that is present replaces the descriptor's default, also if it is empty."""
    defaults = {each.name: each.default for each in descriptor.configuration}
    found: Tree = {}
    for bound in ("request", "limit"):
        for name, resource in _RESOURCES.items():
            key = f"container_config/{name}_{bound}"
            setting = at(settings, *key.split("/"))
            if text := str(defaults.get(key, "") if setting is None else setting).strip():
                source = f"The default of {key} in the descriptor" if setting is None else f"The setting {key}"
                found.setdefault(f"{bound}s", {})[resource] = _quantity(text, resource, source)
    return found


def _quantity(text: str, resource: str, source: str) -> str:
    if resource == "cpu" and _CORES.fullmatch(text):
        return text
    if resource != "cpu" and (size := _SIZE.fullmatch(text.lower())):
        return size[1] + _SUFFIXES[size[2]]
    form = "a number of cores, such as 0.5" if resource == "cpu" else "a number with b, k, m or g, such as 512m"
    raise Invalid(f"{source} must be {form}, not {text[:80]!r}.")
