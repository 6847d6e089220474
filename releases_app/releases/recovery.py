"""Unlocking a stuck release: on a person's word, or unasked where the dead writer was ours."""

import time
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from project.clusters import access
from project.common.errors import Conflict, Problem, StalePlan
from project.common.trees import digest
from project.operations import kinds
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation, State
from project.operations.planning import Plan
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from releases_app.helm import records
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import planner
from releases_app.releases import changes, locks, owners
from releases_app.releases.models import Release

LOOK_SECONDS = 10
TRY_AGAIN_AFTER = timedelta(minutes=10)


def lanes(release: ReleaseRef) -> dict[str, bool]:
    """Not the release's own, which a change that waits for this very lock is holding."""
    return {f"unlock:{release.key}": EXCLUSIVE}


def locked_revision(release: ReleaseRef, history: list[Header]) -> Header:
    if not (newest := history[-1]).is_locked:
        raise Conflict(f"The release {release} is not locked: revision {newest.revision} is {newest.status}.")
    if (writer := locks.writer_of(release, newest)) and not writer.is_finished:
        raise Conflict(
            f"Operation {writer.id} is changing {release}. Wait for it or cancel it: it unlocks what it locked."
        )
    return newest


def fingerprint(locked: Header) -> str:
    """A record that is written again has a writer."""
    return digest(locked.uid, locked.resource_version)


def plan(release: ReleaseRef, history: list[Header]) -> Plan:
    locked = locked_revision(release, history)
    record = release.read(locked.revision)
    notes = [
        f"Revision {locked.revision} is marked failed instead of {locked.status}. No object is changed and no record "
        "is deleted. Afterwards, upgrade or roll back: the change may have been applied in part.",
        _evidence(release, locked),
        *(each.message for each in planner.unserved(release, record.objects)),
    ]
    if owners.of(release, history).warning:
        notes.append("A module or Flux manages this release, and may be the writer.")
    return Plan(unchanged=len(record.objects), notes=notes, chart=record.chart_label, from_revision=locked.revision)


def _evidence(release: ReleaseRef, locked: Header) -> str:
    if writer := locks.writer_of(release, locked):
        return f"Its writer was operation {writer.id}, which has ended."
    idle = f"It was last written {locks.idle_seconds(locked) / 60:.0f} minutes ago"
    if locks.has_running_hook(release, locked):
        return f"{idle}, and one of its hooks is still running. Its writer may be alive, so this waits for approval."
    if locks.is_abandoned(locked):
        return f"{idle}, and none of its hooks is running."
    return f"{idle}, so its writer may still be at work. Go on only if you know that it is gone."


def _unlock_step(run: Run) -> kinds.Outcome:
    release = changes.release_of(run.request)
    history = release.history()
    if not history or not history[-1].is_locked:
        return kinds.Done("The release is no longer locked.")
    if fingerprint(locked := history[-1]) != run.request["lock"]:
        raise StalePlan(f"{release} was written after this was requested, so its writer is alive. Nothing was changed.")
    run.record_plan(plan(release, history).shown())
    holders = Operation.objects.filter(lanes__has_key=release.key, holds_lanes=True)
    if holder := holders.filter(state__in=(State.QUEUED, State.RUNNING)).first():
        return kinds.Wait(f"Operation {holder.id} is looking at the release.", seconds=1, keep_lanes=True)
    writer = locks.writer_of(release, locked)
    if not writer and not run.approver_of("unlock") and locks.has_running_hook(release, locked):
        text = f"A hook of revision {locked.revision} is still running, so its writer may be alive."
        return kinds.ask(Question(Type.RISK, "unlock", text, Choice("Unlock all the same")), locks.RECHECK_SECONDS)
    why = f"Unlocked by {run.operation.requested_by} in Quarterdeck."
    if writer:
        why = f"Interrupted: Quarterdeck operation {writer.id} ended without finishing it."
    locks.unlock(run, release, history, why, writer)
    return kinds.Done(f"Revision {locked.revision} is marked failed.")


def _confirm(run: Run) -> kinds.Outcome:
    newest = changes.mirrored(run).first()
    return changes.once_listed(run, not newest or digest(newest.uid, newest.resource_version) != run.request["lock"])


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
                _submit_if_own(release, locked_revision(release, release.existing_history()))


def _submit_if_own(release: ReleaseRef, locked: Header) -> None:
    if writer := locks.writer_of(release, locked):
        operations.submit(
            KIND,
            target=release.key,
            title=f"Recover {release}",
            lanes=lanes(release),
            request={**changes.address(release), "lock": fingerprint(locked)},
            cause=f"Operation {writer.id} left revision {locked.revision} {locked.status}.",
        )


def keep_unlocking() -> None:
    while not settings.OBSERVE:
        time.sleep(LOOK_SECONDS)
        unlock_own()


KIND = kinds.register(
    kinds.Kind(
        "release.recover",
        steps=(
            kinds.StepKind("unlock", "Mark the locked revision failed", _unlock_step),
            kinds.StepKind("confirm", changes.CONFIRM.title, _confirm),
        ),
        page=changes.page,
        cleans_up=True,
    )
)
