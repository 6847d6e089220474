"""What the releases of a rollout are doing, for whoever follows it."""

import time
from collections.abc import Iterator

from project.common.trees import Tree
from project.ctl.client import Client

SECONDS = 2
_KIND = "stack.rollout"
_WITH_CHILDREN = ("deploy", "test", "finish", "undo", "children")
_SHARE_OF_TIME = 0.1  # the answer is long for a large stack
_UNDER_WAY = ("queued", "waiting")  # a child passes through these between its steps


def has_begun(operation: Tree) -> bool:
    """Whether it is a rollout that may have started a child. A step that ended with nothing to say started none."""
    return is_busy(operation) or any(step["state"] == "failed" or step["note"] for step in _steps(operation))


def is_busy(operation: Tree) -> bool:
    return any(step["state"] in ("running", "waiting") for step in _steps(operation))


def _steps(operation: Tree) -> list[Tree]:
    steps = operation["steps"] if operation["kind"] == _KIND else ()
    return [step for step in steps if step["name"] in _WITH_CHILDREN and step["state"] != "skipped"]


class Releases:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._states: dict[int, str] = {}  # by the id of its operation
        self._question, self._next_at = "", 0.0

    def news(self, operation: Tree) -> Iterator[str]:
        if not operation["settled"] and time.monotonic() < self._next_at:
            return
        asked_at = time.monotonic()
        releases = self._client.get(f"/rollouts/{operation['id']}", plans=False)["releases"]
        self._next_at = asked_at + (time.monotonic() - asked_at) / _SHARE_OF_TIME
        # One question is answered at a time, and the same child may ask again.
        asks_anew, self._question = operation["wait_id"] != self._question, operation["wait_id"]
        for release in releases:
            child, state = release["operation_id"], "running" if release["state"] in _UNDER_WAY else release["state"]
            is_news = self._states.get(child) != state or (asks_anew and state == "needs approval")
            if child and is_news:
                self._states[child] = state
                place = "/".join(release[part] for part in ("cluster", "namespace", "name"))
                yield f"    {state:<9}  {release['action']} {place} (operation {child})"
                if state in ("failed", "retrying", "needs approval"):
                    yield from _trouble(self._client.get(f"/operations/{child}"))


def _trouble(child: Tree) -> Iterator[str]:
    yield f"      {child['reason'] if child['needs_approval'] else child['error']}"
    if child["needs_approval"] and child["plan"]:
        from project.ctl import plans  # reading a plan takes pydantic, which is slow to import
        from project.operations.planning import Plan

        yield from plans.lines(Plan.read(child["plan"]))
