"""Puts masks in the place of the secrets in a blindfolded plan's values and chart, and knows what each stands for."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from project.common import yaml
from project.common.errors import Invalid
from project.common.masking import Masker, shapes
from project.common.masking.counterparts import masked_alike
from project.common.masking.layered import Layered
from project.common.masking.masker import PLACEHOLDER
from project.common.trees import Path, Tree, digest, scalars, side_by_side
from project.storage import keys
from releases_app.helm.charts import DEFAULTS, Chart
from releases_app.plans.intents import Deploy

_MASK = re.compile(r"(?:<|\\u003c)secret:([0-9a-f]{10})(?:>|\\u003e)")  # also after `toJson`
_PACKED_VERSION = re.compile(r"-v?[0-9]+\.[^/]{0,100}\.tgz\.d/")


@dataclass
class Masks:
    trusted: Masker
    real: dict[str, str] = field(default_factory=dict)  # by the digits of a mask, and by those of its twin
    untwinned: dict[str, str] = field(default_factory=dict)  # the mask itself, by the same digits
    names: set[str] = field(default_factory=set)  # of the values that hold one

    def put_into(self, intent: Deploy, unsent: Mapping[Path, Any]) -> Deploy:
        """A value that the release has in the same place becomes what a viewer sees there. `unsent` are other masks."""
        base, trusted = intent.base, self.trusted
        sides = [(tree, trusted.values(tree)) for tree in ((base.defaults, base.values) if base else ())]
        shown = {(path, str(value)): mask for tree, masked in sides for path, value, mask in _paired(tree, masked)}

        def alike(tree: Tree) -> Any:
            for old, masked in sides:
                tree = masked_alike(tree, old, masked, trusted.original)
            return tree

        def given(path: Path, value: Any) -> Any:
            return self._noted(path, value, shown.get((path, str(value)), unsent.get(path, moved[path])))

        def defaults(name: str, tree: Tree) -> Any:
            is_top, apart = name == "values.yaml", keys.new_masker("masking.defaults")
            hidden = dict(scalars(apart.learn_values(tree).values(alike(tree) if is_top else tree)))
            place = f"{intent.release} {places[name]}"

            def default(path: Path, value: Any) -> Any:
                if is_top and (path, str(value)) in shown:
                    return self._noted(path, value, shown[path, str(value)])
                return self._bound(path, value, hidden[path], apart, place)

            return rewritten(tree, default)

        moved, places = dict(scalars(alike(intent.values))), _places_of_defaults(intent.chart)
        return replace(intent, values=rewritten(intent.values, given), chart=_with_defaults(intent.chart, defaults))

    def swapped(self, intent: Deploy) -> Deploy:
        def twin(found: re.Match[str]) -> str:
            return f"<secret:{_twin(found[1])}>" if found[1] in self.real else found[0]

        def swap(tree: Tree) -> Any:
            return rewritten(tree, lambda _, value: _MASK.sub(twin, value) if isinstance(value, str) else value)

        return replace(
            intent, values=swap(intent.values), chart=_with_defaults(intent.chart, lambda _, tree: swap(tree))
        )

    def _noted(self, path: Path, value: Any, shown: Any) -> Any:
        for found in _MASK.finditer(str(shown)) if shown != value else ():
            self._note(path, found[1], value if shown == found[0] else self.trusted.original(found[0]))
        return shown

    def _bound(self, path: Path, value: Any, shown: Any, hider: Masker, file: str) -> Any:
        """The masks of a chart's defaults count only in their own place. A local chart could hold any guess."""
        numbers = count()

        def bound(found: re.Match[str]) -> str:
            if (real := hider.original(found[0])) == found[0]:  # the release has it in the same place
                digits, real = found[1], self.trusted.original(found[0])
            else:
                digits = keys.derive(f"masking.place {digest(file, path, next(numbers), found[1])}").hex()[:10]
            self._note(path, digits, real)
            return f"<secret:{digits}>"

        return value if shown == value else _MASK.sub(bound, shown)

    def _note(self, path: Path, digits: str, real: Any) -> None:
        self.names.update(path[-1:])
        for each in (digits, _twin(digits)):
            self.real[each], self.untwinned[each] = str(real), f"<secret:{digits}>"


def teach_what_was_sent(masker: Layered, intent: Deploy) -> None:
    """A secret that the caller sent for its own place is a mask by now. They know it, and may use it elsewhere too."""
    trusted, masked = masker.trusted, dict(scalars(intent.values))
    masker.own.learn_values(rewritten(intent.sent, trusted.supplied.get), intent.values, *intent.chart.defaults)
    for path, _ in scalars(intent.sent):
        if path not in trusted.supplied and path not in intent.secrets:
            masks = PLACEHOLDER.findall(str(masked.get(path)))
            masker.own.learn_secrets(str(trusted.original(each)) for each in masks)


def _with_defaults(chart: Chart, edit: Callable[[str, Tree], Tree]) -> Chart:
    """Unfolded. A values.yaml that cannot be read is for Helm to report."""
    files = dict(chart.unfolded.files)
    for name in filter(DEFAULTS.fullmatch, chart.unfolded.files):
        with suppress(Invalid):
            if (edited := edit(name, defaults := yaml.load_mapping(files[name], name))) != defaults:
                files[name] = yaml.dump(edited).encode()
    return Chart(files)


def _places_of_defaults(chart: Chart) -> dict[str, str]:
    """By file. A subchart keeps its place when its version changes, and no two share one."""
    places, counts = {}, Counter[str]()
    for name in sorted(filter(DEFAULTS.fullmatch, chart.unfolded.files)):
        counts[bare := _PACKED_VERSION.sub("/", name)] += 1
        places[name] = f"{bare} {counts[bare]}"
    return places


def _paired(tree: Tree, masked: Tree) -> Iterator[tuple[Path, Any, Any]]:
    return side_by_side(tree, masked, lambda value, _: isinstance(value, dict | list))


def with_masks_as(value: Any, by_digits: Mapping[str, str]) -> str:
    def replaced(text: str) -> str:
        return _MASK.sub(lambda found: by_digits.get(found[1], found[0]), text)

    decoded = shapes.decoded(text := str(value))
    return encoded(replaced(decoded)) if _MASK.search(decoded) else replaced(text)


def rewritten(tree: Any, rewrite: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """Of its texts and numbers, by the paths that `scalars` gives them."""
    if isinstance(tree, dict):
        return {key: rewritten(item, rewrite, (*path, str(key))) for key, item in tree.items()}
    if isinstance(tree, list):
        return [rewritten(item, rewrite, (*path, str(index))) for index, item in enumerate(tree)]
    return tree if tree in (None, "") or isinstance(tree, bool) else rewrite(path, tree)


def _twin(digits: str) -> str:
    return digest(digits)[: len(digits)]


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
