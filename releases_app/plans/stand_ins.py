"""Renders a blindfolded plan, whose templates get masks in the place of the secrets that its caller did not send.

The chart is rendered twice, with different masks, and what differs depends on a secret. A real secret is put back only
into the very entry of a Secret where the release's record has it already.
"""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from typing import Any

from project.clusters import access
from project.common import yaml
from project.common.errors import Invalid, Problem
from project.common.masking import Masker, shapes
from project.common.masking.counterparts import masked_alike
from project.common.masking.layered import Layered
from project.common.masking.masker import PLACEHOLDER
from project.common.trees import Path, Tree, digest, scalars, side_by_side
from project.operations.planning import listed
from project.storage import keys
from releases_app.helm import archives, charts, live, schema_refs
from releases_app.helm.charts import DEFAULTS, Chart
from releases_app.helm.commands import Helm
from releases_app.helm.crd_specs import SKIP_CRDS
from releases_app.helm.failures import HelmFailed
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Damaged
from releases_app.helm.sides import Side
from releases_app.plans import rendering
from releases_app.plans.intents import Deploy

BLIND = "In this preview `lookup` finds nothing, and templates get masks in place of secrets, so objects may differ."

_SCHEMA = "values.schema.json"
_MASK = re.compile(r"(?:<|\\u003c)secret:([0-9a-f]{10})(?:>|\\u003e)")  # also after `toJson`
_PACKED_VERSION = re.compile(r"-v?[0-9]+\.[^/]{0,100}\.tgz\.d/")
_SECRET_DATA = (("data",), ("stringData",))

Objects = dict[tuple[str, ...], Rendered]  # by identity


def render(intent: Deploy, helm: Helm, trusted: Masker) -> tuple[Deploy, Masker, rendering.Output]:
    """With the intent and the masker that the rest of the plan has to use."""
    recorded = intent.base.objects if intent.base else []
    trusted.learn_objects(each.live for each in live.read(access.client(intent.release.cluster), recorded) if each.live)
    masker, masks = Layered(trusted, keys.readers_masker()), _Masks(trusted)
    intent = masks.put_into(intent, trusted.supplied | trusted.secret(dict(intent.secrets)))
    _teach_what_was_sent(masker, intent)
    try:
        output = _checked_output(intent, helm, masker, masks.names)
    except Problem as problem:
        problem.args = (masker.text(str(problem)) + f" {BLIND}" * isinstance(problem, HelmFailed),)
        raise
    Side(output.objects, hooks=output.hooks, release=intent.release.name).teach(masker.own)
    unknowns = [BLIND, *output.unknowns]
    if intent.base and intent.templates.mentions(b".Release.Revision"):
        unknowns.append("In this preview `.Release.Revision` is 1.")
    if not masks.real:
        return intent, masker, replace(output, unknowns=unknowns)

    twins: Objects = {}
    with suppress(HelmFailed):  # then every object counts as unknown
        twins = _by_identity(rendering.output(masks.swapped(intent), helm, masker).objects)
    was = _by_identity(recorded)
    as_installed = cache(partial(_as_installed, intent, helm, masker, masks))
    last = _by_identity(output.objects)  # or each copy of an object could hold another guess
    settled = [
        masks.settled(item, twins.get(item.identity), was.get(item.identity), as_installed)
        if last[item.identity] is item
        else (item, True)
        for item in output.objects
    ]
    if unsure := [f"{item.kind} {item.name}" for item, is_sure in settled if not is_sure]:
        unknowns.append(f"These are made from secrets, and may not turn out as shown: {listed(unsure)}.")
    return intent, masker, replace(output, objects=[item for item, _ in settled], unknowns=unknowns)


def _teach_what_was_sent(masker: Layered, intent: Deploy) -> None:
    """A secret that the caller sent for its own place is a mask by now. They know it, and may use it elsewhere too."""
    trusted, masked = masker.trusted, dict(scalars(intent.values))
    masker.own.learn_values(_rewritten(intent.sent, trusted.supplied.get), intent.values, *intent.chart.defaults)
    for path, _ in scalars(intent.sent):
        if path not in trusted.supplied and path not in intent.secrets:
            masks = PLACEHOLDER.findall(str(masked.get(path)))
            masker.own.learn_secrets(str(trusted.original(each)) for each in masks)


@dataclass
class _Masks:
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

            return _rewritten(tree, default)

        moved, places = dict(scalars(alike(intent.values))), _places_of_defaults(intent.chart)
        return replace(intent, values=_rewritten(intent.values, given), chart=_with_defaults(intent.chart, defaults))

    def swapped(self, intent: Deploy) -> Deploy:
        def twin(found: re.Match[str]) -> str:
            return f"<secret:{_twin(found[1])}>" if found[1] in self.real else found[0]

        def swap(tree: Tree) -> Any:
            return _rewritten(tree, lambda _, value: _MASK.sub(twin, value) if isinstance(value, str) else value)

        chart = _with_defaults(intent.chart, lambda _, tree: swap(tree))
        return replace(intent, values=swap(intent.values), chart=_without(chart, _schemas))

    def settled(
        self, item: Rendered, twin: Rendered | None, recorded: Rendered | None, as_installed: Callable[[], Objects]
    ) -> tuple[Rendered, bool]:
        """With the record's value in each field that no secret is known to change. And whether that is all known."""
        others, was = _leaves(twin or item), _leaves(recorded)
        shown = dict(scalars(self.trusted.object(recorded.body))) if recorded else {}
        is_sure = bool(twin) and others.keys() == _leaves(item).keys()
        earlier = cache(lambda: _leaves(as_installed().get(item.identity)))

        def stays(path: Path, value: Any) -> bool | None:
            """None if nobody can tell."""
            if path not in was:
                return False
            if (real := _with_masks_as(value, self.real)) == str(was[path]):
                return True
            if path in earlier():
                return bool(earlier()[path] == value)
            is_computed = _with_masks_as(value, self.untwinned) != _with_masks_as(others[path], self.untwinned)
            return None if is_computed or _words(real) == _words(str(was[path])) else False

        def settle(path: Path, value: Any) -> Any:
            nonlocal is_sure
            if others.get(path, value) == value:
                return value
            is_data = item.kind == "Secret" and path[:-1] in _SECRET_DATA
            verdict = stays(path, value)
            is_sure = is_sure and bool(verdict)
            if verdict is not False:
                return was[path] if is_data else shown[path]
            return _encoded(value) if is_data and path[0] == "data" and PLACEHOLDER.search(str(value)) else value

        return replace(item, body=_rewritten(item.body, settle)), is_sure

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


def _checked_output(intent: Deploy, helm: Helm, masker: Masker, masked: set[str]) -> rendering.Output:
    """Helm checks the values against the schemas that it can, unless it is only masks that they refuse."""
    chart, why = _without(intent.chart, _reaching_outside), "it refers to a file or an address"
    try:
        output = rendering.output(replace(intent, chart=chart), helm, masker)
    except HelmFailed as failure:
        faults = re.findall(r"(?m)^\s*- (?:at '([^']*)'|(\S+)):", str(failure).partition("of the schema")[2])
        if not faults or any(re.split("[./]", "".join(place))[-1] not in masked for place in faults):
            raise
        chart, why = _without(chart, _schemas), "it refuses the masks of secrets"
        output = rendering.output(replace(intent, chart=chart), helm, masker)
    if chart.files.keys() != intent.chart.files.keys():
        output.unknowns.append(f"The values are not checked against a {_SCHEMA}, since {why}.")
    return output


def _as_installed(intent: Deploy, helm: Helm, masker: Layered, masks: _Masks) -> Objects:
    """The installed chart and values with the same masks. Against these, even a checksum tells whether it changes."""
    if base := intent.base:
        with suppress(charts.SourceNeeded, Damaged, HelmFailed):
            chart = _without((archives.find(base.kept_chart) or charts.rebuild(base)).unfolded, _schemas)
            installed = masks.put_into(replace(intent, chart=chart, values=base.values, crds=SKIP_CRDS), {})
            return _by_identity(rendering.output(installed, helm, masker).objects)
    return {}


def _schemas(name: str, content: bytes) -> bool:
    return name.endswith(_SCHEMA)


def _reaching_outside(name: str, content: bytes) -> bool:
    return _schemas(name, content) and schema_refs.may_lead_outside(content)


def _without(chart: Chart, is_dropped: Callable[[str, bytes], bool]) -> Chart:
    return Chart({name: content for name, content in chart.files.items() if not is_dropped(name, content)})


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


def _with_masks_as(value: Any, by_digits: Mapping[str, str]) -> str:
    def replaced(text: str) -> str:
        return _MASK.sub(lambda found: by_digits.get(found[1], found[0]), text)

    decoded = shapes.decoded(text := str(value))
    return _encoded(replaced(decoded)) if _MASK.search(decoded) else replaced(text)


def _rewritten(tree: Any, rewrite: Callable[[Path, Any], Any], path: Path = ()) -> Any:
    """Of its texts and numbers, by the paths that `scalars` gives them."""
    if isinstance(tree, dict):
        return {key: _rewritten(item, rewrite, (*path, str(key))) for key, item in tree.items()}
    if isinstance(tree, list):
        return [_rewritten(item, rewrite, (*path, str(index))) for index, item in enumerate(tree)]
    return tree if tree in (None, "") or isinstance(tree, bool) else rewrite(path, tree)


def _by_identity(objects: Iterable[Rendered]) -> Objects:
    return {item.identity: item for item in objects}


def _leaves(item: Rendered | None) -> dict[Path, Any]:
    return dict(scalars(item.body)) if item else {}


def _twin(digits: str) -> str:
    return digest(digits)[: len(digits)]


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _words(text: str) -> list[str]:
    """A template may indent a secret of several lines, but not its mask."""
    return (shapes.decoded(text) or text).split()
