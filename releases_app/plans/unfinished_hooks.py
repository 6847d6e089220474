"""What a failed run of Helm leaves undone or running, and no later one makes up for."""

from collections.abc import Sequence
from contextlib import suppress

from project.common.trees import Tree
from project.kube.errors import ignoring
from project.operations.planning import listed
from releases_app.helm import manifests
from releases_app.helm.records import Damaged
from releases_app.helm.sides import Side
from releases_app.plans import locks
from releases_app.plans.intents import Deploy, Rollback, Uninstall

STILL_RUNNING = "Helm does not stop the hooks of a failed revision, and these still run:"

_REPLACED = "superseded by new release"  # how an install describes the uninstalled revision before it


def skipped(intent: Deploy, hooks: Sequence[Tree]) -> list[str]:
    """The install hooks that this upgrade would not run, although the release's install never finished."""
    if not intent.base or intent.flags.no_hooks or intent.history[-1].is_good:
        return []
    on_install, on_upgrade = (
        [f"{each.kind} {each.name}" for each in manifests.hooks_fired(hooks, event)] for event in ("install", "upgrade")
    )
    missed = [each for each in dict.fromkeys(on_install) if each not in on_upgrade]
    return missed if missed and _was_never_deployed(intent) else []


def notes_on_install(intent: Deploy, after: Side) -> list[str]:
    if not intent.base and intent.history and (newest := intent.history[-1]).status == "failed":
        left = manifests.only_in(intent.release.read(newest.revision).objects, after.objects)
        staying = f"If the failed install made {listed(f'{item.kind} {item.name}' for item in left)}, that stays."
        return ["Its install never finished, so it is installed again.", *[staying] * bool(left)]
    if not (missed := skipped(intent, after.hooks)):
        return []
    return [
        f"Its install never finished, and an upgrade does not run these install hooks: {listed(missed)}. "
        "To run them, retry the install, or uninstall the release and install it again."
    ]


def notes_on_running(intent: Rollback | Uninstall) -> list[str]:
    if not (intent.history and (newest := intent.history[-1]).status == "failed"):
        return []
    with ignoring(403), suppress(Damaged):  # neither may keep anyone from going back
        running = locks.running_hooks(intent.release, newest)
        return [f"{STILL_RUNNING} {listed(running)}."] * bool(running)
    return []


def _was_never_deployed(intent: Deploy) -> bool:
    earlier = next((each for each in reversed(intent.history) if each.status != "failed" and not each.is_pending), None)
    if not earlier or earlier.status != "superseded":
        return not earlier
    return intent.release.read(earlier.revision).info("description") == _REPLACED
