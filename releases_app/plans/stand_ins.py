"""Renders a blindfolded plan, whose templates get masks in the place of the secrets that its caller did not send.

The chart is rendered twice, with different masks, and what differs depends on a secret. A real secret is put back only
into the very entry of a Secret where the release's record has it already.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from project.clusters import access
from project.common.errors import Problem
from project.common.masking import Masker, shapes
from project.common.masking.layered import Layered
from project.common.masking.masker import PLACEHOLDER
from project.common.trees import Path, scalars
from project.operations.planning import listed
from project.storage import keys
from releases_app.helm import archives, charts, live, schema_refs
from releases_app.helm.charts import Chart
from releases_app.helm.commands import Helm
from releases_app.helm.crd_specs import SKIP_CRDS
from releases_app.helm.failures import HelmFailed
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Damaged
from releases_app.helm.sides import Side
from releases_app.plans import rendering
from releases_app.plans.blindness import UNKNOWN_CHECKSUM
from releases_app.plans.intents import Deploy
from releases_app.plans.masks import Masks, encoded, rewritten, teach_what_was_sent, with_masks_as

BLIND = "In this preview `lookup` finds nothing, and templates get masks in place of secrets, so objects may differ."

_CHECKSUM = re.compile(r"(?<!secret:)\b[0-9a-f]{7,}\b")
_SCHEMA = "values.schema.json"
_SECRET_DATA = (("data",), ("stringData",))

Objects = dict[tuple[str, ...], Rendered]  # by identity


def render(intent: Deploy, helm: Helm, trusted: Masker) -> tuple[Deploy, Masker, rendering.Output]:
    """With the intent and the masker that the rest of the plan has to use."""
    recorded = intent.base.objects if intent.base else []
    trusted.learn_objects(each.live for each in live.read(access.client(intent.release.cluster), recorded) if each.live)
    masker, masks = Layered(trusted, keys.readers_masker()), Masks(trusted)
    intent = masks.put_into(intent, trusted.supplied | trusted.secret(dict(intent.secrets)))
    teach_what_was_sent(masker, intent)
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
        swapped = masks.swapped(replace(intent, chart=_without(intent.chart.unfolded, _schemas)))
        twins = _by_identity(rendering.output(swapped, helm, masker).objects)
    was = _by_identity(recorded)
    as_installed = cache(partial(_as_installed, intent, helm, masker, masks))
    last = _by_identity(output.objects)  # or each copy of an object could hold another guess
    settled = [
        _settled(masks, item, twins.get(item.identity), was.get(item.identity), as_installed)
        if last[item.identity] is item
        else (item, True)
        for item in output.objects
    ]
    if unsure := [f"{item.kind} {item.name}" for item, is_sure in settled if not is_sure]:
        unknowns.append(f"These are made from secrets, and may not turn out as shown: {listed(unsure)}.")
    return intent, masker, replace(output, objects=[item for item, _ in settled], unknowns=unknowns)


def _settled(
    masks: Masks, item: Rendered, twin: Rendered | None, recorded: Rendered | None, as_installed: Callable[[], Objects]
) -> tuple[Rendered, bool]:
    """With the record's value in each field that no secret is known to change. And whether that is all known."""
    others, was = _leaves(twin or item), _leaves(recorded)
    shown = dict(scalars(masks.trusted.object(recorded.body))) if recorded else {}
    is_sure = bool(twin) and others.keys() == _leaves(item).keys()
    earlier = cache(lambda: _leaves(as_installed().get(item.identity)))

    def stays(path: Path, value: Any) -> bool | None:
        """None if nobody can tell."""
        if path not in was:
            return False
        if (real := with_masks_as(value, masks.real)) == str(was[path]):
            return True
        if path in earlier():
            return bool(earlier()[path] == value)
        is_computed = with_masks_as(value, masks.untwinned) != with_masks_as(others[path], masks.untwinned)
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
        if not is_data:
            return _without_checksums(value, others[path])
        return encoded(value) if path[0] == "data" and PLACEHOLDER.search(str(value)) else value

    return replace(item, body=rewritten(item.body, settle)), is_sure


def _without_checksums(value: Any, twin: Any) -> Any:
    """The checksum of a mask would pass for that of its secret."""
    if not isinstance(value, str):
        return value
    same = set(_CHECKSUM.findall(str(twin)))
    return _CHECKSUM.sub(lambda found: found[0] if found[0] in same else UNKNOWN_CHECKSUM, value)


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


def _as_installed(intent: Deploy, helm: Helm, masker: Layered, masks: Masks) -> Objects:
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


def _by_identity(objects: Iterable[Rendered]) -> Objects:
    return {item.identity: item for item in objects}


def _leaves(item: Rendered | None) -> dict[Path, Any]:
    return dict(scalars(item.body)) if item else {}


def _words(text: str) -> list[str]:
    """A template may indent a secret of several lines, but not its mask."""
    return (shapes.decoded(text) or text).split()
