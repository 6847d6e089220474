"""What upgrades and rollbacks have in common: the steps around Helm, and the check for a stale plan."""

from collections.abc import Callable

from django.urls import reverse
from django.utils import timezone

from project.common.errors import Conflict, Problem
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.operations import plans
from project.operations.kinds import Done, Outcome, Repeat, StepKind, Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm import records, store
from releases_app.helm.commands import Helm
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.releases import locks
from releases_app.releases.models import Revision

MIRROR_PATIENCE_SECONDS = 5


def release_of(request: Tree) -> ReleaseRef:
    return ReleaseRef(request["cluster"], request["namespace"], request["name"])


def page(operation: Operation) -> str:
    release = release_of(operation.request)
    return reverse("release", args=[release.cluster, release.namespace, release.name])


def helm_for(run: Run, release: ReleaseRef) -> Helm:
    return Helm(release.cluster, release.namespace, release.name, run, run.log)


def inputs(history: list[Header]) -> dict[str, str]:
    """What a plan depends on. A record's uid also tells a reinstalled release from the old one."""
    return {"the release": digest([history[-1].uid, store.last_deployed(history).uid] if history else None)}


def notes_on(history: list[Header]) -> list[str]:
    latest, notes = history[-1], []
    if latest.is_pending:
        notes.append(f"Revision {latest.revision} is {latest.status}. This change waits until that lock is gone.")
    if module := latest.labels.get(records.MODULE_LABEL):
        notes.append(f"The module {module} manages this release, and its next run will undo this change.")
    return notes


def require_installed(release: ReleaseRef, history: list[Header], *, not_in: tuple[str, ...]) -> None:
    if not history:
        raise Conflict(f"The release {release} no longer exists.")
    if history[-1].status in not_in:
        raise Conflict(f"The release {release} cannot be changed this way while it is {history[-1].status}.")


def masked(masker: Masker, compute: Callable[[], Tree]) -> Tree:
    """Helm's errors may quote values."""
    try:
        return compute()
    except Problem as problem:
        problem.args = (masker.text(str(problem)),)
        raise


def planned(run: Run, compute: Callable[[list[Header]], Tree]) -> Outcome:
    """The first step: the same plan as the preview's, from the release as it is now."""
    release = release_of(run.request)
    if isinstance(history := locks.clear(run, release), Wait):
        return history
    current = _inputs_apart_from_own(run, history)
    plans.require_fresh(run.request.get("planned_inputs", {}), current)
    # A queued request must not reach a release that took this one's name, here or in another cluster.
    if history and not any(header.uid in run.request["known_records"] for header in history):
        raise Conflict(f"The release {release} was replaced after this change was requested.")
    plan = compute(history)
    run.record_plan(plan)
    run.remember(inputs=current)
    counts = [f"{count} to {action}" for action, count in plan["summary"].items() if count and action != "unchanged"]
    return Done(f"Objects: {', '.join(counts)}." if counts else "No object changes.")


def applied(run: Run, made: Callable[[list[Header]], Header | None], change: Callable[[list[Header]], None]) -> Outcome:
    """The second step. `made` finds the revision that an earlier attempt completed, and `change` runs Helm."""
    release = release_of(run.request)
    if not (revision := made(release.history())):
        if isinstance(history := locks.clear(run, release), Wait):
            return history
        if _inputs_apart_from_own(run, history) != run.memo["inputs"]:
            return Repeat("plan", "The release changed after the plan was made.")
        run.require_cleanup()
        change(history)
        if not (revision := made(release.history())):
            raise Conflict("Helm reported success, but its revision is not recorded as deployed.")
    run.remember(revision=revision.revision)
    return Done(f"Revision {revision.revision} is deployed.")


def _inputs_apart_from_own(run: Run, history: list[Header]) -> dict[str, str]:
    return inputs([header for header in history if not locks.is_own(run, header)])


def _confirm(run: Run) -> Outcome:
    """So that whoever sees the operation succeed also sees the new revision in lists."""
    release, revision = release_of(run.request), run.memo["revision"]
    mirrored = Revision.objects.filter(cluster=release.cluster, namespace=release.namespace, name=release.name)
    if mirrored.filter(revision=revision, status__in=records.GOOD).exists():
        return Done()
    if (since := run.step.waiting_since) and (timezone.now() - since).total_seconds() >= MIRROR_PATIENCE_SECONDS:
        return Done("The watch is behind, so lists may show the old revision for a while.")
    return Wait(f"Waiting for the watch to report revision {revision}.", MIRROR_PATIENCE_SECONDS, keep_lanes=True)


CONFIRM = StepKind("confirm", "See it in the release list", _confirm)
UNLOCK = StepKind(
    "unlock", "Leave no revision pending", lambda run: Done(locks.release_own(run, release_of(run.request)))
)
