"""Rolling a release back. Helm replays the stored manifest, so no chart is needed."""

from functools import partial

from project.common.errors import Conflict, NotFound
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.run import Run
from releases_app.helm import binary, commands, manifests, plans, records
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases import changes, foresight, locks, owners


def target_revision(release: ReleaseRef, history: list[Header], asked: int | None) -> int:
    """Unasked, the newest earlier revision that deployed. Helm would take the one before, even if that failed."""
    if asked is None and history[-1].status == "uninstalled":
        return history[-1].revision
    if asked is None:
        if not (good := [header.revision for header in history[:-1] if header.status in records.GOOD]):
            raise Conflict(f"The release {release} has no earlier revision that was deployed.")
        return good[-1]
    if asked not in (known := [header.revision for header in history]):
        raise NotFound(f"The release {release} has no revision {asked}. Helm keeps {', '.join(map(str, known))}.")
    return asked


def _sides(request: Tree, history: list[Header]) -> tuple[Record, Record]:
    release = changes.release_of(request)
    changes.require_installed(release, history, not_in=())
    return release.read(history[-1].revision), release.read(request["revision"])


def _is_server_side(target: Record) -> bool:
    """Helm 4 applies a rollback the way that its target was applied."""
    return target.is_server_side and binary.find()[1] >= 4


def plan(request: Tree, history: list[Header], masker: Masker) -> Tree:
    release, (current, target) = changes.release_of(request), _sides(request, history)
    notes = changes.notes_on(history) + owners.of(release, history).notes
    if target.header.status not in (*records.GOOD, "uninstalled"):
        notes.append(f"Revision {target.header.revision} was never deployed: its status is {target.header.status}.")
    before = plans.Side.of(None if current.header.status == "uninstalled" else current)
    notes += changes.notes_on_apis(release, [*before.objects, *target.objects])
    body = {
        "from_revision": current.header.revision,
        "to_revision": target.header.revision,
        "chart": target.chart_label,
        "pull_secrets": changes.pull_secrets_named_in(release, target),
        **plans.compare(before, plans.Side.of(target), masker, hooks=target.hooks, event="rollback", notes=notes),
    }
    foresight.rehearse(
        body,
        release,
        before.objects,
        target.objects,
        manifests.of_hooks(target.hooks, release.namespace, "rollback"),
        masker,
        server_side=_is_server_side(target),
        force_conflicts=bool(request.get("force_conflicts")),
    )
    return body


def _plan_step(run: Run) -> kinds.Outcome:
    return changes.planned(run, lambda history: plan(run.request, history, run.masker))


def made_by(run: Run, release: ReleaseRef, target: int, history: list[Header]) -> Header | None:
    """The revision that an earlier attempt of this operation completed."""
    noted = (header for header in history if header.revision in run.memo.get("rollback_revisions", ()))
    deployed = (header for header in noted if header.status in records.GOOD)
    return next((header for header in deployed if release.read(header.revision).replayed_revision == target), None)


def run_helm(run: Run, release: ReleaseRef, target: int, history: list[Header], *, force_conflicts: bool) -> None:
    for record in (sides := _sides({**changes.address(release), "revision": target}, history)):
        plans.Side.of(record).teach(run.masker)
    run.remember(rollback_revisions=[*run.memo.get("rollback_revisions", ()), locks.next_revision(history)])
    changes.helm_for(run, release).rollback(target, force_conflicts=force_conflicts and _is_server_side(sides[1]))


def _apply_step(run: Run) -> kinds.Outcome:
    release, target = changes.release_of(run.request), run.request["revision"]

    def change(history: list[Header]) -> None:
        changes.ensure_pull_secrets(run, release)
        run_helm(run, release, target, history, force_conflicts=bool(run.request.get("force_conflicts")))

    return changes.applied(run, partial(made_by, run, release, target), change)


KIND = kinds.register(
    kinds.Kind(
        "release.rollback",
        steps=(
            kinds.StepKind("plan", "Check the release and plan", _plan_step, kinds.HELM_POOL, changes.PLAN_TIMEOUT),
            kinds.StepKind("apply", "Roll back with Helm", _apply_step, kinds.HELM_POOL, commands.CHANGE_TIMEOUT + 60),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=changes.UNLOCK,
    )
)
