"""Values as a person or a script supplies them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from project.common import values_files, yaml
from project.common.errors import Invalid, TooLarge
from project.common.masking import Masker
from project.common.trees import Tree, require_portable
from project.storage import keys
from releases_app.helm.commands import HelmFailed
from releases_app.helm.plans import Side
from releases_app.helm.records import Damaged, Header
from releases_app.helm.store import ReleaseRef

SOURCE = "Values"
MAX_VIOLATIONS = 20

# Helm names the place as a JSON pointer, and before 3.18.5 with dots.
_VIOLATION = re.compile(
    r"^\s*- (?:at '(?P<pointer>.*?)'|(?P<dotted>[^\s:]+)): (?P<message>.+)$|^(?P<chart>\S+):$", re.MULTILINE
)
_EXTRA_KEY = re.compile(r"additional properties '(.+?)'|Additional property (\S+) is")


def parse(values: Tree | str, *, replaces: bool = False) -> Tree:
    """`replaces` says that they take the place of values which are there."""
    if isinstance(values, str):
        text, values = values, yaml.load_mapping(values, SOURCE)
        if replaces and not values:
            values_files.require_content(text, "`values`")
    else:
        require_portable(values, SOURCE)
        if len(json.dumps(values, ensure_ascii=False)) > yaml.MAX_BYTES:
            raise TooLarge(f"Values are larger than the limit of {yaml.MAX_BYTES >> 20} MiB.")
    values_files.require_plain(values, SOURCE)
    return values


def unmask(
    values: Tree | None, release: ReleaseRef, history: list[Header], defaults: list[Tree]
) -> tuple[Tree | None, list[Side]]:
    """Puts back the secrets that were masked while editing, and says which revisions were read to find them."""
    masker: Masker = keys.new_masker()
    unread, read = list(history), list[Side]()
    for shown in defaults:
        masker.values(shown)
    while True:
        try:
            return masker.restore(values), read
        except Invalid:
            if not unread:
                raise
        with suppress(Damaged):
            read.append(side := Side.of(release.read(unread.pop().revision)))
            side.teach(masker.forget_searched()).values(side.values)


@contextmanager
def locating(values: Tree | str | None, chart: str) -> Iterator[None]:
    """Adds line and column to what Helm finds against the chart's schema."""
    try:
        yield
    except HelmFailed as failure:
        if isinstance(values, str) and "specifications of the schema" in str(failure):
            failure.args = ("\n".join([str(failure), *_located(str(failure), values, chart)]),)
        raise


def _located(failure: str, text: str, chart: str) -> Iterator[str]:
    prefix: list[str] = []
    places = []
    for found in _VIOLATION.finditer(failure):
        if found["chart"]:
            prefix = [] if found["chart"] == chart else [found["chart"]]
            continue
        if found["dotted"]:
            path = [] if found["dotted"] == "(root)" else found["dotted"].split(".")
        else:
            path = [part.replace("~1", "/").replace("~0", "~") for part in found["pointer"].split("/")[1:]]
        if extra := _EXTRA_KEY.search(found["message"]):
            path.append(extra[1] or extra[2])
        places.append(([*prefix, *path], found["message"]))
    places = places[:MAX_VIOLATIONS]
    for (_, message), place in zip(places, yaml.locate(text, [path for path, _ in places]), strict=True):
        if place:
            yield f"{SOURCE}, line {place[0]}, column {place[1]}: {message}."
