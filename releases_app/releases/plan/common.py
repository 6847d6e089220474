"""What all plans of a release have in common."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from project.common.errors import Conflict, Problem, Unavailable
from project.common.masking import Masker
from project.common.trees import digest
from project.operations.planning import Plan
from releases_app.helm import store
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans.planner import Draft
from releases_app.releases.plan.guard import GuardPlan
from releases_app.releases.requests import FoundChart

# Each preview starts Helm in the web process.
_previews = threading.BoundedSemaphore(4)
PREVIEW_QUEUE_SECONDS = 20

Result = TypeVar("Result")


@dataclass(frozen=True)
class Planned:
    plan: Plan
    draft: Draft | None = None
    guard: GuardPlan | None = None
    found: FoundChart | None = None
    questions: Sequence[str] = ()  # that a person has to approve, besides its losses


def inputs(history: list[Header]) -> dict[str, str]:
    """What a plan depends on. A record's uid also tells a reinstalled release from the old one."""
    return {"the release": digest([history[-1].uid, store.last_deployed(history).uid] if history else None)}


def inputs_with_stack(history: list[Header]) -> dict[str, str]:
    """Another stack can adopt a release without a revision."""
    return {**inputs(history), "its stack": history[-1].stack if history else ""}


def notes_on(history: list[Header]) -> list[str]:
    if (latest := history[-1]).is_locked:
        return [f"Revision {latest.revision} is {latest.status}. This change waits until that lock is gone."]
    return []


def require_installed(release: ReleaseRef, history: list[Header], *, not_in: tuple[str, ...] = ()) -> None:
    if not history:
        raise Conflict(f"The release {release} no longer exists.")
    if history[-1].status in not_in:
        raise Conflict(f"The release {release} cannot be changed this way while it is {history[-1].status}.")


def masked(masker: Masker, compute: Callable[[], Result]) -> Result:
    """Helm's errors may quote values."""
    try:
        return compute()
    except Problem as problem:
        problem.args = (masker.text(str(problem)),)
        raise


def limited(preview: Callable[[], Result]) -> Result:
    if not _previews.acquire(timeout=PREVIEW_QUEUE_SECONDS):
        raise Unavailable("Too many previews are running. Try again in a moment.")
    try:
        return preview()
    finally:
        _previews.release()
