"""Helm's lock is a pending revision, with no owner and no expiry. This decides when one may be broken.

It is broken only on evidence that its writer is gone, and by marking the revision failed. No record is deleted.
"""

import uuid
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from project.clusters import access
from project.common.errors import Unavailable
from project.common.trees import mapping_at
from project.kube import events
from project.kube.client import resource_path
from project.operations.kinds import Wait
from project.operations.models import Operation
from releases_app.helm import manifests, records
from releases_app.helm.commands import Signature
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans.memo import HelmMemo, HelmRun

RECHECK_SECONDS = 15
SKEW = timedelta(seconds=2)  # between the cluster's clock and ours

_RUNNING_HOOKS = {"Job": ("batch/v1", "jobs"), "Pod": ("v1", "pods")}


def stamped(run: HelmRun, history: list[Header], signature: Signature) -> Signature:
    """With the label by which the next revision is recognised as this operation's."""
    stamp = f"{run.operation.uid.hex}.{next_revision(history)}"
    return Signature(signature.description, {records.STAMP_LABEL: stamp, **signature.labels})


def next_revision(history: list[Header]) -> int:
    return history[-1].revision + 1 if history else 1


def is_own(run: HelmRun, header: Header) -> bool:
    """Whether this operation made the revision."""
    return _made(run.operation, run.memo, header)


def own_revision(run: HelmRun, history: list[Header]) -> Header | None:
    """The one that this operation has deployed, if it has."""
    return next((each for each in history if is_own(run, each) and each.status in records.GOOD), None)


def writer_of(release: ReleaseRef, locked: Header) -> Operation | None:
    """The operation of ours that set this lock, if one did."""
    with suppress(ValueError):
        if locked.is_pending and (stamped := Operation.objects.filter(uid=uuid.UUID(locked.writer)).first()):
            return stamped
    # A note only says what an operation was about to do, so it says nothing of a record written after its end.
    started_helm = Operation.objects.filter(target=release.key, needs_cleanup=True)
    candidates = started_helm.exclude(finished_at__lt=locked.touched_at - SKEW)
    return next((operation for operation in candidates if _set(operation, locked)), None)


def idle_seconds(locked: Header) -> float:
    return max((timezone.now() - locked.touched_at).total_seconds(), 0)


def is_abandoned(locked: Header) -> bool:
    return bool(idle_seconds(locked) > settings.STUCK_AFTER)


def clear(
    run: HelmRun,
    release: ReleaseRef,
    just_read: list[Header] | None = None,
    *,
    sole_writer: bool = False,
    finishes_uninstall: bool = False,
) -> list[Header] | Wait:
    """The release's history once it is not locked, or what to wait for. The caller holds the release's lane.

    `sole_writer` says that no other Quarterdeck writes this release, so a stamp is ours even if the database forgot it.
    """
    history = release.history() if just_read is None else just_read
    if not history or not history[-1].is_locked:
        return history
    if not (locked := history[-1]).is_pending and (sole_writer or finishes_uninstall):
        return history
    forgotten = sole_writer and locked.writer and idle_seconds(locked) > settings.LEASE_SECONDS
    # Its Helm is dead: that ran only while its operation held the lane, which the caller holds now.
    if (writer := writer_of(release, locked)) or forgotten:
        unlock(run, release, history, "Interrupted: Quarterdeck's run of Helm was cut short.", writer)
    elif is_abandoned(locked) and not running_hooks(release, locked):
        why = f"Unlocked by Quarterdeck after {idle_seconds(locked) / 60:.0f} minutes without a writer."
        unlock(run, release, history, why)
    else:
        return Wait(
            f"Revision {locked.revision} is {locked.status}, so someone else may be changing {release}. It is "
            f"unlocked once it has been idle for {settings.STUCK_AFTER / 60:g} minutes with no hook Job running, "
            "or when someone recovers the release.",
            seconds=RECHECK_SECONDS,
            keep_lanes=not sole_writer,
            give_up_after=settings.STUCK_AFTER + settings.HELM_TIMEOUT,
        )
    if (history := release.history()) and history[-1].is_locked:
        raise Unavailable(f"{release} was locked again right after it was unlocked.")
    return history


def release_own(run: HelmRun, release: ReleaseRef) -> str:
    """For the clean-up after a failure or a cancel. Says what it did."""
    history = release.history()
    if not history or not history[-1].is_locked or not (writer := writer_of(release, history[-1])):
        return "Nothing was left pending."
    unlock(run, release, history, f"Stopped before it finished, in Quarterdeck operation {writer.id}.", writer)
    return f"Marked revision {history[-1].revision} as failed."


def unlock(run: HelmRun, release: ReleaseRef, history: list[Header], why: str, writer: Operation | None = None) -> None:
    locked, manifest = history[-1], None
    if locked.status == "pending-rollback" and writer and len(history) > 1:
        # A rollback removes what the newest record lists and its target lacks. This record lists the target itself,
        # so the next try would leave behind whatever the interrupted one had not removed yet.
        before, target = release.read(history[-2].revision), release.read(locked.revision)
        manifest = f"{before.manifest}\n{manifests.render(manifests.only_in(target.objects, before.objects))}"
        why += " Its manifest lists every object that may be in the cluster."
    run.check()
    release.mark_failed(locked, why, manifest)
    run.log(said := f"Revision {locked.revision} was left {locked.status} and is now marked failed. {why}")
    events.emit(access.client(release.cluster), release.reference(locked), "Unlocked", said, warning=True)


def running_hooks(release: ReleaseRef, header: Header) -> list[str]:
    client, running = access.client(release.cluster), []
    for hook in release.read(header.revision).hooks:
        for item in manifests.parse(str(hook.get("manifest")), release.namespace):
            if item.name and (collection := _RUNNING_HOOKS.get(item.kind)):
                status = mapping_at(client.find(resource_path(*collection, item.namespace, item.name)), "status")
                if status.get("active") or status.get("phase") in ("Pending", "Running"):
                    running.append(f"{item.kind} {item.namespace}/{item.name}")
    return running


def _made(operation: Operation, memo: HelmMemo, header: Header) -> bool:
    is_stamped = bool(header.writer) and header.writer in (operation.uid.hex, memo.heir_of)
    is_unfinished = header.status in ("pending-rollback", "failed")
    return is_stamped or (
        header.revision in memo.rollback_revisions and (header.revision == memo.revision or is_unfinished)
    )


def _set(operation: Operation, locked: Header) -> bool:
    memo = HelmMemo.read(operation.memo)
    return _made(operation, memo, locked) if locked.is_pending else memo.uninstalling_record == locked.uid
