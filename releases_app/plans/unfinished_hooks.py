"""What a failed run of Helm leaves undone or running. An upgrade never makes up for the hooks of an install."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from project.clusters import access
from project.common.trees import Tree, at
from project.kube.errors import ignoring
from project.operations.planning import listed
from releases_app.helm import live, manifests, records
from releases_app.helm.records import Damaged, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import locks
from releases_app.plans.intents import Deploy, Rollback, Uninstall

SKIPPED = "Its install never finished, and an upgrade does not run these install hooks:"
STILL_RUNNING = "Helm does not stop the hooks of a failed revision, and these still run:"

_REPLACED = "superseded by new release"  # how an install describes the uninstalled revision before it
_CUT_SHORT = re.compile("^Interrupted:|context canceled")


def has_made_nothing(release: ReleaseRef, history: list[Header]) -> bool:
    """Whether it has only failed installs, and none of their objects exists. Then another install is as the first.

    Over live objects it is not: Helm 3 removes no field of them, and its undo would delete what it had not made.
    """
    if not (attempts := _attempts(release, history)):
        return False
    objects = (item for attempt in attempts for item in attempt.objects)
    return all(each.is_absent for each in live.read(access.client(release.cluster), objects))


def was_cut_short(release: ReleaseRef, history: list[Header], inputs: str) -> bool:
    """Whether only interruptions have kept it from being installed with these very inputs."""
    attempts = _attempts(release, history)
    return bool(attempts) and all(
        each.header.labels.get(records.INPUTS_LABEL) == inputs and _CUT_SHORT.search(each.info("description"))
        for each in attempts
    )


def notes_on_install(intent: Deploy, hooks: Sequence[Tree]) -> list[str]:
    if not intent.base:
        is_again = any(each.status == "failed" for each in intent.history[-1:])
        return ["Its install never finished, so it is installed again."] * is_again
    if intent.flags.no_hooks or not (attempts := _attempts(intent.release, intent.history)):
        return []
    recorded = [hook for attempt in attempts for hook in attempt.hooks]  # also those that only an install renders
    succeeded = [hook for hook in recorded if at(hook, "last_run", "phase") == "Succeeded"]
    covered = {*_names(succeeded, "install"), *_names(hooks, "upgrade")}
    missed = [each for each in _names([*recorded, *hooks], "install") if each not in covered]
    return [f"{SKIPPED} {listed(missed)}. To run them, uninstall the release and install it again."] * bool(missed)


def notes_on_running(intent: Rollback | Uninstall) -> list[str]:
    if not (intent.history and (newest := intent.history[-1]).status == "failed"):
        return []
    with ignoring(403), suppress(Damaged):  # neither may keep anyone from going back
        running = locks.running_hooks(intent.release, newest)
        return [f"{STILL_RUNNING} {listed(running)}."] * bool(running)
    return []


def _attempts(release: ReleaseRef, history: list[Header]) -> list[Record]:
    """Its failed revisions, if it was never deployed."""
    failed = list(takewhile(lambda header: header.status == "failed", reversed(history)))
    earlier = history[: len(history) - len(failed)][-1:]
    if not failed or any(each.status != "superseded" for each in earlier):
        return []
    with suppress(Damaged):
        if all(release.read(each.revision).info("description") == _REPLACED for each in earlier):
            return [release.read(each.revision) for each in failed]
    return []


def _names(hooks: Sequence[Tree], event: str) -> list[str]:
    return list(dict.fromkeys(f"{each.kind} {each.name}" for each in manifests.hooks_fired(hooks, event)))
