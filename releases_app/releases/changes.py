"""What upgrades and rollbacks have in common: the steps around Helm, and the check for a stale plan."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from django.urls import reverse
from django.utils import timezone

from project.clusters import access
from project.common.errors import Conflict, Problem, StalePlan
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.kube.client import resource_path
from project.kube.errors import ApiError
from project.operations import plans
from project.operations.kinds import Done, Outcome, Repeat, StepKind, Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm import records, store
from releases_app.helm.commands import Helm, HelmFailed
from releases_app.helm.manifests import Rendered
from releases_app.helm.plans import Side
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.releases import locks
from releases_app.releases.models import Revision

MIRROR_PATIENCE_SECONDS = 5

_API_VERSION = re.compile(r"([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+")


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


def notes_on_apis(release: ReleaseRef, objects: Iterable[Rendered]) -> list[str]:
    """Helm cannot work from a stored manifest that names a kind which the cluster has dropped."""
    used = {(item.api_version, item.kind) for item in objects if _API_VERSION.fullmatch(item.api_version)}
    client, served = access.client(release.cluster), set()
    for version in {version for version, _ in used}:
        try:
            listing = client.find(resource_path(version, "").rstrip("/")) or {}
        except ApiError:  # an aggregated API that is down has not been removed
            served |= {pair for pair in used if pair[0] == version}
        else:
            served |= {(version, resource["kind"]) for resource in listing.get("resources") or []}
    return [
        f"The cluster does not serve {version} {kind}, which the stored manifest uses. Helm will fail on it."
        for version, kind in sorted(used - served)
    ]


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
    if history and _was_overtaken(run, history, current):
        raise StalePlan(
            f"This change is stale: someone else has changed {release} since its first attempt, and it would undo "
            "that. Nothing was changed. Preview and request it again."
        )
    run.remember(inputs=current)  # before anything can fail, so that a retry knows what this attempt saw
    plan = compute(history)
    run.record_plan(plan)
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
        try:
            change(history)
        except HelmFailed:
            # The error may quote a rendered Secret, and only Helm's new record says what those hold.
            with suppress(Problem):
                Side.of(release.read(locks.next_revision(history))).teach(run.masker)
            raise
        if not (revision := made(release.history())):
            raise Conflict("Helm reported success, but its revision is not recorded as deployed.")
    run.remember(revision=revision.revision)
    return Done(f"Revision {revision.revision} is deployed.")


def _was_overtaken(run: Run, history: list[Header], current: dict[str, str]) -> bool:
    """A request that names no plan takes the release as its first attempt finds it, and only so."""
    if "inputs" in run.memo:
        return bool(run.memo["inputs"] != current)
    return run.step.attempts > 1 and store.last_deployed(history).uid not in run.request["known_records"]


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
