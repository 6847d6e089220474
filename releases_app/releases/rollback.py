"""Rolling a release back. Helm replays the stored manifest, so no chart is needed."""

from contextlib import suppress
from functools import partial

from project.common.errors import Conflict, NotFound
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.run import Run
from releases_app.helm import records
from releases_app.helm.commands import Flags
from releases_app.helm.records import Damaged, Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, planner
from releases_app.plans.intents import Rollback
from releases_app.releases import changes, options, owners


def target_revision(release: ReleaseRef, history: list[Header], asked: int | None) -> int:
    """Unasked, the newest earlier revision that worked. Helm would take the one before, whatever became of it."""
    if asked is None and history[-1].status == "uninstalled":
        return history[-1].revision
    if asked is None:
        for header in reversed(history[:-1]):
            with suppress(Damaged):
                if header.is_good and not release.read(header.revision).flaw:
                    return header.revision
        raise Conflict(f"The release {release} has no earlier revision that was deployed and passed its health gate.")
    if asked not in (known := [header.revision for header in history]):
        raise NotFound(f"The release {release} has no revision {asked}. Helm keeps {', '.join(map(str, known))}.")
    return asked


def intend(release: ReleaseRef, history: list[Header], revision: int, flags: Flags) -> Rollback:
    """Helm starts from the newest record, whatever its status."""
    changes.require_installed(release, history, not_in=())
    return Rollback(release, history, release.read(history[-1].revision), release.read(revision), flags)


def _intend(request: Tree, history: list[Header]) -> Rollback:
    return intend(changes.release_of(request), history, request["revision"], options.flags(request))


def plan(request: Tree, history: list[Header], masker: Masker) -> changes.Planned:
    draft = planner.draft(intent := _intend(request, history), None, masker)
    notes = changes.notes_on(history) + owners.of(intent.release, history).notes
    if flaw := intent.target.flaw:
        notes.append(f"Revision {intent.target.header.revision} {flaw}.")
    draft.plan.notes[:0] = notes
    return changes.Planned(draft.plan, draft)


def _plan_step(run: Run) -> kinds.Outcome:
    return changes.planned(run, lambda history: plan(run.request, history, run.masker))


def made_by(run: Run, release: ReleaseRef, target: int, history: list[Header]) -> Header | None:
    """The revision that an earlier attempt of this operation completed."""
    noted = (header for header in history if header.revision in run.memo.get("rollback_revisions", ()))
    deployed = (header for header in noted if header.status in records.GOOD)
    return next((header for header in deployed if release.read(header.revision).replayed_revision == target), None)


def _apply_step(run: Run) -> kinds.Outcome:
    def change(history: list[Header]) -> kinds.Wait | None:
        return applier.apply(run, changes.draft_for(run, history, lambda: _intend(run.request, history)))

    return changes.applied(run, partial(made_by, run, changes.release_of(run.request), run.request["revision"]), change)


KIND = kinds.register(
    kinds.Kind(
        "release.rollback",
        steps=(
            kinds.StepKind("plan", "Check the release and plan", _plan_step, kinds.HELM_POOL, changes.PLAN_TIMEOUT),
            kinds.StepKind("apply", "Roll back with Helm", _apply_step, kinds.HELM_POOL, changes.APPLY_TIMEOUT),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=changes.UNLOCK,
    )
)
