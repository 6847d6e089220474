"""Sums a rollout's plan up. What is the same in several places is said once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from project.ctl import diffs, plans
from project.ctl.report import Piece, Report, Row, Stage, counted
from project.operations.checklist import FAILED, MET
from project.operations.planning import Loss, Plan, listed
from project.operations.rollouts import (
    CHANGING,
    UNDO_STAGE,
    Action,
    PlannedRelease,
    PlannedStage,
    RolloutPlan,
    diff_essence,
)

_REPEATED_UP_TO_LINES = 3
_VERBS = {Action.ROLLBACK: "roll back"}

_Changed = list[tuple[PlannedRelease, Plan]]


def report(plan: RolloutPlan, *, full: bool = False) -> Report:
    changed = [(each, Plan.read(each.plan)) for each in plan.releases if each.is_changed]
    planned = [*changed, *((each, Plan.read(each.plan)) for each in plan.releases if each.plan and not each.is_changed)]
    unknowns = [*plan.unknowns, *_gathered(planned, lambda own: own.unknowns, listed)]
    by_stage, by_release = defaultdict[str, list[PlannedRelease]](list), defaultdict[str, _Changed](list)
    for release in plan.releases:
        by_stage[release.stage].append(release)
    for release, own in changed:
        by_release[release.label].append((release, own))
    stages = [Stage(_stage_title(stage), _rows(by_stage.pop(stage.name, []))) for stage in plan.stages]
    stages += [Stage("In no stage", _rows(releases)) for releases in by_stage.values()]
    first_seen, refused = dict[str, str](), set(plan.refusal_ids)
    return Report(
        title=f"Stack {plan.stack}" if plan.stack else "Rollout",
        summary=_summary(plan, has_unknowns=bool(unknowns)),
        plan_id=plan.id,
        losses=_losses(plan, changed),
        refusals=[f"{each.id}: {each.message}" for each in plan.refusals],
        unknowns=unknowns,
        notes=[*plan.notes, *_gathered(changed, lambda own: _notes(own, refused), listed)],
        stages=stages,
        diffs={
            label: pieces for label, each in by_release.items() if (pieces := _pieces(label, each, first_seen, full))
        },
    )


def _summary(plan: RolloutPlan, *, has_unknowns: bool) -> str:
    counts = Counter(each.action for each in plan.releases)
    parts = [f"{counts[action]:,} to {_VERBS.get(action, action)}" for action in CHANGING if counts[action]]
    parts = parts or ["no known changes" if has_unknowns else "no changes"]
    if unchanged := counts[Action.UNCHANGED] + counts[Action.ADOPT]:
        adopted = f" ({counts[Action.ADOPT]:,} to be marked as the stack's)" if counts[Action.ADOPT] else ""
        parts.append(f"{counted(unchanged, 'release')} unchanged{adopted}")
    if counts[Action.ORPHAN]:
        parts.append(f"{counted(counts[Action.ORPHAN], 'orphan')} left installed")
    return f"{', '.join(parts)}."


def _stage_title(stage: PlannedStage) -> str:
    settings = {
        "after an approval": stage.approval,
        "one release at a time" if stage.name == UNDO_STAGE else f"{stage.at_once} at once": stage.at_once > 1,
        "tests": stage.tests and stage.is_checked,
        f"soak {_time(stage.soak)}": stage.soak and stage.is_checked,
    }
    said = ", ".join(setting for setting, holds in settings.items() if holds)
    return f"Stage {stage.name}: {', '.join(stage.clusters)}" + (f" ({said})" if said else "")


def _time(seconds: float) -> str:
    minutes, rest = divmod(seconds, 60)
    return "".join(f"{count:g}{unit}" for count, unit in zip((*divmod(minutes, 60), rest), "hms", strict=True) if count)


def _rows(releases: Iterable[PlannedRelease]) -> list[Row]:
    clusters = defaultdict[tuple[str, str, str], list[str]](list)
    for each in releases:
        if each.is_changed or each.action == Action.ORPHAN:
            chart = " → ".join(dict.fromkeys(filter(None, (each.from_chart, each.chart))))
            clusters[each.action.value, each.label, chart].append(each.cluster)
    return [Row(*same, ", ".join(names)) for same, names in clusters.items()]


def _gathered(
    changed: _Changed, said: Callable[[Plan], Iterable[str]], join: Callable[[list[str]], str] = ", ".join
) -> Iterator[str]:
    """Each text once, with the releases that it is about."""
    places = defaultdict[str, dict[str, dict[str, None]]](lambda: defaultdict(dict))
    for release, plan in changed:
        for text in said(plan):
            places[text][release.label][release.cluster] = None
    for text, releases in places.items():
        labels = defaultdict[str, list[str]](list)
        for label, clusters in releases.items():
            labels[", ".join(clusters)].append(label)
        yield from (f"{join(names)} in {clusters}: {text}" for clusters, names in labels.items())


def _losses(whole: Plan, changed: _Changed) -> list[str]:
    """The whole plan repeats those of its releases."""

    def line(loss: Loss) -> str:
        return f"{loss.label}. {loss.reason}"

    placed = {loss.id for _, plan in changed for loss in plan.losses}
    unplaced = [line(loss) for loss in whole.losses if loss.id not in placed]
    return [*unplaced, *_gathered(changed, lambda plan: map(line, plan.losses))]


def _notes(plan: Plan, refused: set[str]) -> Iterator[str]:
    yield from plan.notes
    yield from (f"Accepted refusal: {each.id}: {each.message}" for each in plan.refusals if each.id not in refused)
    if plan.dropped_values:
        yield f"Dropped values: {', '.join(plan.dropped_values)}"
    if plan.hooks:
        yield f"Hooks that run: {listed(f'{hook.kind} {hook.name} ({hook.event})' for hook in plan.hooks)}"
    yield from (plans.premise_line(each) for each in plan.checklist.premises if each.state not in (MET, FAILED))


def _pieces(label: str, changed: _Changed, first_seen: dict[str, str], full: bool) -> list[Piece]:
    """`first_seen` names where each diff stands already, for other releases of the same chart."""
    clusters, shown = defaultdict[tuple[str, str], list[str]](list), dict[tuple[str, str], str]()
    for release, plan in changed:
        for title, kind, diff in plans.parts(plan, release.namespace):
            clusters[same := (title, diff_essence(diff))].append(release.cluster)
            if same not in shown:
                shown[same] = diffs.shown(diff, kind, full=full)
    pieces = []
    for (title, essence), names in clusters.items():
        heading, diff = f"{title} (in {', '.join(names)})", shown[title, essence]
        if essence in first_seen and diff.count("\n") >= _REPEATED_UP_TO_LINES:
            heading, diff = f"{heading}, with the same diff as {first_seen[essence]}", ""
        first_seen.setdefault(essence, f"{label}: {heading}")
        pieces.append(Piece(heading, diff))
    return pieces
