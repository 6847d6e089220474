"""What a change really did, where that may differ from its plan."""

from dataclasses import replace

from project.clusters import access
from project.common.masking import Masker
from project.common.trees import at
from project.operations.planning import CREATE, DELETE, KEEP, Plan
from releases_app.helm import live, rehearsal
from releases_app.helm.records import Record
from releases_app.helm.rehearsal import Forecast
from releases_app.plans import entries
from releases_app.plans.planner import Draft


def observed(draft: Draft, made: Record | None, masker: Masker, *, is_whole: bool) -> Plan:
    """`made` is the new revision. If all went as foreseen, the server's answers stand and nothing is read again."""
    plan, client = draft.plan, access.client(draft.intent.release.cluster)
    foreseen = {each.item.identity: each for each in draft.found.written}
    written = {item.identity: item for item in made.objects} if made else {key: f.item for key, f in foreseen.items()}
    planned = {change.identity: change for change in plan.changes}

    def is_sure(identity: tuple[str, str, str, str]) -> bool:
        if not (forecast := foreseen.get(identity)) or forecast.item.body != written[identity].body:
            return False
        if not is_whole:
            return identity not in planned
        return not forecast.live or (bool(forecast.after) and not forecast.finds(rehearsal.UNKNOWN))

    unsure = [item for identity, item in written.items() if item.name and not is_sure(identity)]
    doubted = [] if is_whole else [each.item for each in draft.found.deleted]
    seen = {each.item.identity: each for each in live.read(client, [*unsure, *doubted]) if not each.problem}
    masker.learn_objects(each.live for each in seen.values() if each.live)

    real = Plan()
    for item in unsure:
        if (now := seen.get(item.identity)) and now.live:
            before = foreseen[item.identity].live if item.identity in foreseen else None
            is_new = at(before, "metadata", "uid") != now.live["metadata"]["uid"]
            entries.add(real, Forecast(item, None if is_new else before, now.live), None, masker)
    changes = real.changes
    for identity, change in planned.items():
        if change.because:
            continue
        if change.action == DELETE:
            now = seen.get(identity)
            has_happened = not (now and now.live) or bool(at(now and now.live, "metadata", "deletionTimestamp"))
        else:
            is_left_out = change.action == CREATE and change.name and identity in foreseen and identity not in written
            has_happened = change.action == KEEP or (identity not in seen and not is_left_out)
        changes += [change] if has_happened else []
    if is_whole or any(change.action == DELETE or change.kind == "StatefulSet" for change in changes):
        changes += [change for change in plan.changes if change.because]
    order = {identity: place for place, identity in enumerate(planned)}
    changes.sort(key=lambda change: order.get(change.identity, len(order)))
    unchanged = plan.unchanged + len(plan.changes) - len(changes)
    return replace(plan, changes=changes, unchanged=max(unchanged, 0), unknowns=[], applied=True)
