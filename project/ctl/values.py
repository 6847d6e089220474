"""The values that a command line asks for."""

import re
from collections.abc import Sequence
from typing import Any

from project.common import values_files, yaml
from project.common.errors import Invalid
from project.common.trees import MAX_DEPTH, Tree, merge
from project.ctl import files, helm_set


def from_files(paths: Sequence[str]) -> Tree:
    if list(paths).count("-") > 1:
        raise Invalid("Standard input can be read only once.")
    contents = [("standard input" if path == "-" else path, files.read(path)) for path in paths]
    layers = [yaml.load_mapping(content, source) for source, content in contents]
    for (source, _), layer in zip(contents, layers, strict=True):
        values_files.require_plain(layer, source)
    if contents and not any(layers) and not any(yaml.load_all(content, source) for source, content in contents[1:]):
        values_files.require_content(contents[0][1], contents[0][0])
    return merge(*layers)


def assignment(text: str, *, typed: bool) -> Tree:
    """`a.b=c`. As in Helm, only whole numbers, true, false and null are not text, so `1.10` stays as it is."""
    path, sign, value = text.partition("=")
    names = [name.replace("\\.", ".") for name in re.split(r"(?<!\\)\.", path.strip())]
    if not sign or not all(names) or len(names) >= MAX_DEPTH:
        raise Invalid("--set takes PATH=VALUE, such as image.tag=1.2.3.")
    if "[" in path or (typed and (value.startswith("{") or re.search(r",[\w.-]+=", value))):
        raise Invalid(
            f"--set {path}: give one --set for each value, and put lists into a values file. "
            "--set-string takes a value as it is."
        )
    tree: Any = helm_set.typed(value) if typed else value
    for name in reversed(names):
        tree = {name: tree}
    return dict(tree)
