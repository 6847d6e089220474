"""Helm's lock is a pending revision, with no owner and no expiry. This decides when one may be broken.

It is broken only on evidence that its writer is gone, and by marking the revision failed. No record is deleted.
"""

import uuid
from contextlib import suppress

from django.conf import settings
from django.utils import timezone

from project.clusters import access
from project.common.errors import Unavailable
from project.kube.client import resource_path
from project.operations.kinds import Wait
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm import manifests, records
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef

RECHECK_SECONDS = 15


def stamp(run: Run, history: list[Header]) -> dict[str, str]:
    """The label by which the next revision is recognised as this operation's."""
    return {records.STAMP_LABEL: f"{run.operation.uid.hex}.{next_revision(history)}"}


def next_revision(history: list[Header]) -> int:
    return history[-1].revision + 1 if history else 1


def is_own(run: Run, header: Header) -> bool:
    """A rollback cannot be labelled, so it notes beforehand which revision it is about to make."""
    noted = header.revision in run.memo.get("rollback_revisions", ())
    unfinished_rollback = noted and header.status in ("pending-rollback", "failed")
    return header.writer == run.operation.uid.hex or unfinished_rollback


def clear(run: Run, release: ReleaseRef, *, sole_writer: bool = False) -> list[Header] | Wait:
    """The release's history once it is not locked, or what to wait for. The caller holds the release's lane.

    `sole_writer` says that no other Quarterdeck writes this release, so a stamp is ours even if the database forgot it.
    """
    history = release.history()
    if not history or not history[-1].is_pending:
        return history
    pending = history[-1]
    idle = (timezone.now() - pending.touched_at).total_seconds()
    forgotten = sole_writer and pending.writer and idle > settings.LEASE_SECONDS
    if _is_ours(run, pending) or forgotten:
        unlock(run, release, history, "Interrupted: the Quarterdeck worker that ran Helm was stopped.")
    elif idle > settings.STUCK_AFTER and not _has_running_hook(release, pending):
        unlock(run, release, history, f"Unlocked by Quarterdeck after {idle / 60:.0f} minutes without a writer.")
    else:
        return Wait(
            f"Revision {pending.revision} is {pending.status}, so someone else may be changing {release}. It is "
            f"unlocked once it has been idle for {settings.STUCK_AFTER / 60:g} minutes with no hook Job running.",
            seconds=RECHECK_SECONDS,
            keep_lanes=not sole_writer,
            give_up_after=settings.STUCK_AFTER + settings.HELM_TIMEOUT,
        )
    if (history := release.history()) and history[-1].is_pending:
        raise Unavailable(f"{release} was locked again right after it was unlocked.")
    return history


def release_own(run: Run, release: ReleaseRef) -> str:
    """For the clean-up after a failure or a cancel. Says what it did."""
    history = release.history()
    if not history or not history[-1].is_pending or not _is_ours(run, history[-1]):
        return "Nothing was left pending."
    unlock(run, release, history, f"Stopped before it finished, in Quarterdeck operation {run.operation.id}.")
    return f"Marked revision {history[-1].revision} as failed."


def unlock(run: Run, release: ReleaseRef, history: list[Header], why: str) -> None:
    pending, manifest = history[-1], None
    if pending.status == "pending-rollback" and is_own(run, pending) and len(history) > 1:
        # A rollback removes what the newest record lists and its target lacks. This record lists the target itself,
        # so the next try would leave behind whatever the interrupted one had not removed yet.
        before, target = release.read(history[-2].revision), release.read(pending.revision)
        manifest = f"{before.manifest}\n{manifests.render(manifests.only_in(target.objects, before.objects))}"
        why += " Its manifest lists every object that may be in the cluster."
    run.check()
    release.mark_failed(pending, why, manifest)
    run.log(f"Revision {pending.revision} was left {pending.status} and is now marked failed. {why}")


def _is_ours(run: Run, header: Header) -> bool:
    """Then its Helm is dead: that ran only while its operation held the lane, which the caller holds now."""
    with suppress(ValueError):
        if Operation.objects.filter(uid=uuid.UUID(header.writer)).exists():
            return True
    return is_own(run, header)


def _has_running_hook(release: ReleaseRef, pending: Header) -> bool:
    client = access.client(release.cluster)
    hooks = (str(hook.get("manifest")) for hook in release.read(pending.revision).hooks if hook.get("kind") == "Job")
    jobs = (job for text in hooks for job in manifests.parse(text, release.namespace) if job.name)
    found = (client.find(resource_path("batch/v1", "jobs", job.namespace, job.name)) for job in jobs)
    return any(job and job.get("status", {}).get("active") for job in found)
