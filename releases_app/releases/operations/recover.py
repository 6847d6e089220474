"""Unlocking a stuck release: on a person's word, or unasked where the dead writer was ours."""

import time
from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from project.clusters import access, observing
from project.common.errors import Problem, StalePlan
from project.common.trees import digest
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, StepKind, Wait
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation, State
from project.operations.questions import Choice, Question, Type
from releases_app.helm import records
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import locks
from releases_app.releases.models import Release
from releases_app.releases.operations import steps
from releases_app.releases.operations.steps import ReleaseRun
from releases_app.releases.plan import remedies
from releases_app.releases.requests import RecoveryRequest

LOOK_SECONDS = 10
TRY_AGAIN_AFTER = timedelta(minutes=10)


def lanes(release: ReleaseRef) -> dict[str, bool]:
    """Not the release's own, which a change that waits for this very lock is holding."""
    return {f"unlock:{release.key}": EXCLUSIVE}


def _unlock_step(run: ReleaseRun[RecoveryRequest]) -> Outcome:
    release = run.request.release
    history = release.history()
    if not history or not history[-1].is_locked:
        return Done("The release is no longer locked.")
    if remedies.fingerprint(locked := history[-1]) != run.request.lock:
        raise StalePlan(f"{release} was written after this was requested, so its writer is alive. Nothing was changed.")
    run.record_plan(remedies.of_recovery(run.request, history, run.masker).plan)
    holders = Operation.objects.holding(release.key)
    if holder := holders.filter(state__in=(State.QUEUED, State.RUNNING)).first():
        return Wait(f"Operation {holder.id} is looking at the release.", seconds=1, keep_lanes=True)
    writer = locks.writer_of(release, locked)
    if not writer and not run.approver_of("unlock") and locks.running_hooks(release, locked):
        text = f"A hook of revision {locked.revision} is still running, so its writer may be alive."
        return kinds.ask(Question(Type.RISK, "unlock", text, Choice("Unlock all the same")), locks.RECHECK_SECONDS)
    why = f"Unlocked by {run.operation.requested_by} in Quarterdeck."
    if writer:
        why = f"Interrupted: Quarterdeck operation {writer.id} ended without finishing it."
    locks.unlock(run, release, history, why, writer)
    return Done(f"Revision {locked.revision} is marked failed.")


def _confirm(run: ReleaseRun[RecoveryRequest]) -> Outcome:
    newest = steps.mirrored(run).first()
    return steps.once_listed(run, not newest or digest(newest.uid, newest.resource_version) != run.request.lock)


def unlock_own() -> None:
    """An operation's clean-up gives up if the cluster stays away, and then leaves its revision locked."""
    for listed in Release.objects.filter(status__in=records.LOCKED, damage=""):
        release = listed.ref
        ended = Operation.objects.filter(lanes__has_key=release.key, finished_at__gte=listed.updated_at - locks.SKEW)
        tried = Operation.objects.filter(kind=KIND.name, target=release.key, created_at__gte=listed.updated_at)
        recent = tried.exclude(finished_at__lt=timezone.now() - TRY_AGAIN_AFTER)
        if ended.filter(needs_cleanup=True).exists() and not recent.exists():
            with suppress(Problem):
                access.require_reachable(release.cluster)
                _submit_if_own(release, remedies.locked_revision(release, release.existing_history()))


def _submit_if_own(release: ReleaseRef, locked: Header) -> None:
    if writer := locks.writer_of(release, locked):
        operations.submit(
            KIND,
            target=release.target,
            title=f"Recover {release}",
            lanes=lanes(release),
            request=RecoveryRequest.about(release, lock=remedies.fingerprint(locked)),
            cause=f"Operation {writer.id} left revision {locked.revision} {locked.status}.",
        )


def keep_unlocking() -> None:
    while not observing.is_on():
        time.sleep(LOOK_SECONDS)
        unlock_own()


KIND = steps.register(
    "recover",
    RecoveryRequest,
    StepKind("unlock", "Mark the locked revision failed", _unlock_step),
    steps.confirming(_confirm),
    cleans_up=True,
    is_remedy=True,
)
