"""What the releases of a rollout are doing, for whoever follows it."""

import time
from collections.abc import Iterator

from project.common.trees import Tree
from project.ctl.client import Client

SECONDS = 2
_SECONDS_PER_RELEASE = 0.05  # what Helm takes just to start
_FEW = 6
_KIND = "stack.rollout"
_WITH_CHILDREN = ("deploy", "test", "finish", "undo", "children")
_SHARE_OF_TIME = 0.03  # the answer is long for a large stack
_ASKING = "needs approval"
_UNDER_WAY = ("queued", "waiting")  # a child passes through these between its steps


def is_rollout(operation: Tree) -> bool:
    return bool(operation["kind"] == _KIND)


def undone(operation: Tree) -> str:
    """What `onFailure: rollback` has done. If that failed, the operation's error says so."""
    return "".join(step["note"] for step in _steps(operation) if (step["name"], step["state"]) == ("undo", "succeeded"))


def has_begun(operation: Tree) -> bool:
    """Whether it is a rollout that may have started a child. A step that ended with nothing to say started none."""
    return is_busy(operation) or any(step["state"] == "failed" or step["note"] for step in _steps(operation))


def is_busy(operation: Tree) -> bool:
    return bool(busy_steps(operation))


def busy_steps(operation: Tree) -> list[Tree]:
    return [step for step in _steps(operation) if step["state"] in ("running", "waiting")]


def _steps(operation: Tree) -> list[Tree]:
    steps = operation["steps"] if is_rollout(operation) else ()
    return [step for step in steps if step["name"] in _WITH_CHILDREN and step["state"] != "skipped"]


class Releases:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._states: dict[int, str] = {}  # by the id of its operation
        self._stages: set[str] = set()  # of which a release has been printed
        self._asked: set[tuple[int, str]] = set()
        self._question, self._next_at = "", 0.0
        self._earliest_end = 0.0
        self._first_look: tuple[float, int] | None = None  # when, and how many were ahead
        self.are_nearly_done = False

    @property
    def seconds_left(self) -> float:
        """A low guess, during which there is no need to ask whether the rollout has ended."""
        return self._earliest_end - time.monotonic()

    def among(self, steps: list[str], operation: Tree) -> list[str]:
        """The lines of steps, with those of the releases. A stage's last releases come before the next stage."""
        if not (steps or operation["settled"] or time.monotonic() >= self._next_at):
            return []
        known, news = set(self._stages), list(self._news(operation))
        self._stages.update(stage for stage, _ in news)
        earlier, later = ([line for stage, line in news if (stage in known) == is_known] for is_known in (True, False))
        return [*earlier, *steps, *later]

    def _news(self, operation: Tree) -> Iterator[tuple[str, str]]:
        """Each line with its stage."""
        asked_at = time.monotonic()
        releases = self._client.get(f"/rollouts/{operation['id']}", plans=False)["releases"]
        self._next_at = asked_at + (time.monotonic() - asked_at) / _SHARE_OF_TIME
        ahead = sum(each["state"] in ("pending", "queued") for each in releases)
        since, at_first = self._first_look = self._first_look or (asked_at, ahead)
        pace = (asked_at - since) / (at_first - ahead) if ahead < at_first else 0
        self._earliest_end = asked_at + ahead * max(pace / 2, _SECONDS_PER_RELEASE)
        self.are_nearly_done = ahead <= _FEW
        asks_anew, self._question = operation["wait_id"] != self._question, operation["wait_id"]
        for release in (each for each in releases if each["operation_id"]):
            number, state = release["operation_id"], "running" if release["state"] in _UNDER_WAY else release["state"]
            if self._states.get(number) == state and not (asks_anew and state == _ASKING):  # it may ask twice
                continue
            self._states[number] = state
            child = self._client.get(f"/operations/{number}") if state in ("failed", "retrying", _ASKING) else {}
            if state == _ASKING and (not child["needs_approval"] or (number, child["wait_id"]) in self._asked):
                continue
            place = "/".join(release[part] for part in ("cluster", "namespace", "name"))
            lines = [f"    {state:<9}  {release['action']} {place} (operation {number})"]
            if state == _ASKING:
                self._asked.add((number, child["wait_id"]))
                lines += _question(child)
            elif child:
                lines.append(f"      {child['error']}")
            yield from ((release["stage"], line) for line in lines)


def _question(child: Tree) -> Iterator[str]:
    from project.ctl import plans  # reading a plan takes pydantic, which is slow to import
    from project.operations.planning import Plan

    yield f"      {child['reason']}"
    if child["plan"]:
        yield "\n".join(["", *plans.lines(Plan.read(child["plan"])), ""])
