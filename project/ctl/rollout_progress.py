"""What the releases of a rollout are doing, for whoever follows it."""

import time
from collections.abc import Iterator

from project.common.trees import Tree
from project.ctl.client import Client

SECONDS = 2.0
_SHARE_OF_TIME = 0.1  # the answer is long for a large stack
_WITH_RELEASES = ("deploy", "remove", "test")


def has_releases(operation: Tree) -> bool:
    is_rollout = operation["target"].startswith(("stack:", "promotion:"))
    return is_rollout and any(step["name"] in _WITH_RELEASES for step in operation["steps"])


class Releases:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._states: dict[int, str] = {}  # by the id of its operation
        self._question, self._next_at = "", 0.0

    def news(self, operation: Tree) -> Iterator[str]:
        if not operation["settled"] and time.monotonic() < self._next_at:
            return
        asked_at = time.monotonic()
        releases = self._client.get(f"/rollouts/{operation['id']}")["releases"]
        self._next_at = asked_at + (time.monotonic() - asked_at) / _SHARE_OF_TIME
        is_new_question = operation["needs_approval"] and operation["wait_id"] != self._question
        self._question = operation["wait_id"]
        for release in (each for each in releases if each["operation_id"]):
            place = "/".join(release[part] for part in ("cluster", "namespace", "name"))
            if self._states.get(release["operation_id"]) != (state := release["state"]):
                self._states[release["operation_id"]] = state
                if state != "queued":
                    yield f"    {state:<9}  {release['action']} {place}"
                if state == "failed":
                    yield f"      Operation {release['operation_id']}: {self._child(release)['error']}"
            if is_new_question and state == "waiting" and (child := self._child(release))["needs_approval"]:
                yield from _asked(place, child)

    def _child(self, release: Tree) -> Tree:
        return self._client.get(f"/operations/{release['operation_id']}")


def _asked(place: str, child: Tree) -> Iterator[str]:
    from project.ctl import plans  # reading a plan takes pydantic, which is slow to import

    yield f"\n{place} asks: {child['reason']}"
    if child["plan"]:
        yield from plans.details(plans.Plan.read(child["plan"]))
