"""From what the server answered to the entries of a plan."""

from collections.abc import Iterable
from dataclasses import replace

from project.common.masking import Masker
from project.common.masking.layered import Layered
from project.common.trees import Tree, at, digest, merge
from project.operations.planning import CREATE, DELETE, PART, UPDATE, Loss, ObjectChange, Plan
from releases_app.helm import comparison, differences, manifests
from releases_app.helm.manifests import Rendered
from releases_app.helm.rehearsal import Forecast

MAX_MESSAGE = 1000
LIVE_OBJECTS = "the objects in the cluster"


def change(item: Rendered, action: str, before: Tree | None, after: Tree | None, masker: Masker) -> ObjectChange:
    templates = [at(side, "spec", "template") for side in (before, after)]
    restarts = action == UPDATE and item.kind in manifests.WORKLOADS and templates[0] != templates[1]
    names = {**item.summary(), "name": masker.text(item.name)}
    return ObjectChange(**names, action=action, restarts=restarts, diff=differences.diff(before, after, masker))


def consequence(item: Rendered, because: str) -> ObjectChange:
    return ObjectChange(**item.summary(), action=DELETE, because=because)


def masked(losses: Iterable[Loss], masker: Masker) -> list[Loss]:
    return [replace(each, name=masker.text(each.name), reason=masker.text(each.reason)) for each in losses]


def add(plan: Plan, forecast: Forecast, old: Rendered | None, masker: Masker) -> None:
    """For an object that is to be there afterwards. `old` is its counterpart in the record."""
    item = forecast.item
    before, after = _sides(forecast, forecast.live, old) if forecast.live else (None, item.body)
    if isinstance(masker, Layered):  # from here on a mask equals the secret that it stands for
        recorded = [old.body, comparison.claimed(old.body)] if old else []
        before, after = masker.sides(before, after, comparison.claimed(item.body), recorded)
    if before is None:
        record(plan, change(item, CREATE, None, after, masker.own))
    elif before == after:
        plan.unchanged += 1
    else:
        record(plan, change(item, UPDATE, before, after, masker.own), differences.overwritten(before, after))


def record(plan: Plan, entry: ObjectChange, fingerprint: str = "") -> None:
    plan.changes.append(entry)
    what = entry.kind if entry.action == CREATE else entry.identity  # a new object's name may be random
    plan.inputs[LIVE_OBJECTS] = digest(plan.inputs.get(LIVE_OBJECTS), what, entry.action, fingerprint)
    if entry.action != CREATE:
        plan.inputs[f"{LIVE_OBJECTS}{PART}{entry.label}"] = digest(entry.action, fingerprint)


def outcome(forecast: Forecast) -> Tree:
    """As far as it can be told, also where the server did not say."""
    return forecast.after or merge(forecast.live or {}, comparison.claimed(forecast.item.body))


def _sides(forecast: Forecast, live: Tree, old: Rendered | None) -> tuple[Tree, Tree]:
    item = forecast.item
    if after := forecast.after:
        if (item.api_version, item.kind) == ("v1", "Service"):
            after = differences.without_allocations(after, item.body, live)
        return differences.comparable(live), differences.comparable(after)
    # Without the server's answer, only the fields that the manifests set can be compared.
    wanted = comparison.claimed(item.body)
    shape = comparison.claimed(old.body) if old else wanted
    seen = comparison.shown(comparison.view(shape, live, lenient=True))
    return {**seen, "apiVersion": item.api_version}, comparison.shown(wanted)
