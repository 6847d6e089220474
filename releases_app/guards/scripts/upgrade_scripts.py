"""Upgrade scripts. One whose outcome is unknown is never run again without a person's word."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from django.conf import settings
from django.utils import timezone

from project.clusters import access
from project.common.errors import Problem
from project.common.trees import Tree, at, mappings_at
from project.kube import exec
from project.kube.client import resource_path
from project.kube.errors import ApiError, Unreachable
from project.operations.interruptions import Cancelled
from project.operations.kinds import Done, Wait, ask
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from releases_app.guards.scripts import shell
from releases_app.guards.scripts.container import ERRAND_SECONDS, CannotStart, Container
from releases_app.guards.scripts.journal import FAILED, STARTED, SUCCEEDED, UNKNOWN, Entry, Journal
from releases_app.live_objects import live_secrets

# For a step that calls `run_once`: the longest script, and the commands around it.
STEP_TIMEOUT: float = settings.SCRIPT_TIMEOUT + 9 * ERRAND_SECONDS
LOOK_SECONDS = 2
ASK_POD_AGAIN_SECONDS = 30

_NO_ANSWER = (Unreachable, ApiError, exec.ExecFailed)


class ScriptFailed(Problem):
    code = "script-failed"
    title = "An upgrade script failed"


@dataclass(frozen=True)
class Script:
    phase: str  # such as `pre-upgrade`
    content: bytes | None  # without it, `path` is in the image
    path: str
    arguments: Sequence[str]
    timeout: float
    container: str = ""

    @property
    def seconds(self) -> float:
        return min(self.timeout, float(settings.SCRIPT_TIMEOUT))


def has_started(journal: Journal, key: str, basis: str = "") -> bool:
    return (entry := journal.read(key)) is not None and entry.is_about(basis)


def is_due(journal: Journal, key: str, basis: str = "") -> bool:
    """Whether `run_once` would start it."""
    return not (entry := journal.read(key)) or not entry.is_about(basis) or entry.state == FAILED


def run_once(
    run: Run, journal: Journal, key: str, script: Script, find_pod: Callable[[], Tree | Wait], basis: str = ""
) -> Done | Wait:
    """`key` names the script between two versions. `basis` changes whenever the old version is installed anew."""
    return _Turn(run, journal, key, script, basis).take(find_pod)


@dataclass
class _Turn:
    run: Run
    journal: Journal
    key: str
    script: Script
    basis: str
    entry: Entry | None = None

    @property
    def subject(self) -> str:
        return f"The {self.script.phase} script"

    def take(self, find_pod: Callable[[], Tree | Wait]) -> Done | Wait:
        entry = self.entry = self.journal.read(self.key)
        if entry and not entry.is_about(self.basis):
            entry = None
        if entry and entry.state == SUCCEEDED:
            return Done(f"Not run again. {entry.detail}")
        if entry and entry.state == FAILED and entry.request == self.run.request_id:
            raise ScriptFailed(entry.detail)
        if entry and entry.state != FAILED and (settled := self._take_over(entry)):
            return settled
        pod = find_pod()
        return pod if isinstance(pod, Wait) else self._start(pod)

    def _start(self, pod: Tree) -> Done | Wait:
        name, pod_name = self.script.container or exec.default_container(pod), pod["metadata"]["name"]
        cannot = f"{self.subject} cannot start in the container {name} of the pod {pod_name}"
        if name not in (names := [each["name"] for each in mappings_at(pod, "spec", "containers")]):
            raise ScriptFailed(f"{cannot}: the pod has only {', '.join(names)}.")
        if not (container_id := _running_id(pod, name)):
            if self.run.step.waited > settings.GATE_TIMEOUT:
                raise ScriptFailed(f"{cannot}: it is not running.")
            return Wait(f"The container {name} of the pod {pod_name} is not running.", LOOK_SECONDS, keep_lanes=True)
        container = self._container(pod, name)
        try:
            folder, command = container.prepare(self.script.content, self.script.path)
        except CannotStart as reason:
            raise ScriptFailed(f"{cannot}: {reason}.") from reason
        except _NO_ANSWER as problem:
            if problem.transient:
                raise
            raise ScriptFailed(f"{cannot}. {problem}") from problem
        self.run.check()
        now = timezone.now().isoformat(timespec="seconds")
        entry = self._record(
            Entry(self.key[:300], STARTED, now, self.run.request_id, pod_name, name, container_id, folder)
        )
        words = " ".join([self.script.path, *self.script.arguments])
        self.run.log(f"Running {words} in the container {name} of the pod {pod_name}.")
        command += self.script.arguments
        return self._attend(entry, container, lambda: container.start(folder, command, self.script.seconds))

    def _take_over(self, entry: Entry) -> Done | Wait | None:
        """Learns what became of a script that was started. None if it is to be run now."""
        if entry.state == UNKNOWN:
            return self._ask(entry, entry.detail)
        client = access.client(self.journal.cluster)
        if not (pod := client.find(resource_path("v1", "pods", self.journal.namespace, entry.pod))):
            return self._ask(entry, "That pod is gone.")
        container = self._container(pod, entry.container)
        try:
            outcome = container.outcome(entry.folder)
        except _NO_ANSWER as problem:
            return self._ask(entry, f"It may still be running, but the pod does not answer. {problem}", again=True)
        if outcome == shell.NEVER_STARTED:
            self._record(replace(entry, state=FAILED, request="", detail="It never started."))
            container.tidy(entry.folder)
            return None
        # After a restart, another process may have the supervisor's number.
        if outcome in (shell.RUNNING, shell.LOST) and _running_id(pod, entry.container) != entry.container_id:
            return self._ask(entry, "Its container has been restarted since.")
        if outcome != shell.RUNNING and not _is_final(outcome):
            return self._ask(entry, "It is not running, and has left no exit code.")
        self.run.log(f"{self.subject} was started earlier in the pod {entry.pod}. Its output from the beginning:")
        return self._attend(entry, container, lambda: container.follow(entry.folder, self.script.seconds))

    def _attend(self, entry: Entry, container: Container, stream: Callable[[], str]) -> Done | Wait:
        try:
            last_line = stream()
            outcome = container.outcome(entry.folder)
        except Cancelled:
            with suppress(Problem):
                container.stop(entry.folder)
            raise
        except _NO_ANSWER as problem:
            return Wait(f"Lost sight of the script. {problem}", LOOK_SECONDS, keep_lanes=True)
        if outcome == shell.NEVER_STARTED:
            state, detail = FAILED, f"{self.subject} could not be started in the pod {entry.pod}."
        elif not _is_final(outcome):
            return Wait("Lost sight of the script.", LOOK_SECONDS, keep_lanes=True)
        elif outcome == shell.STOPPED:
            state, detail = UNKNOWN, "It was stopped part-way, because its operation was cancelled."
        elif outcome == "0":
            state, detail = SUCCEEDED, f"{self.subject} succeeded in the pod {entry.pod}."
        else:
            late = f"was stopped at its deadline of {self.script.seconds:g} s"
            ending = late if outcome == shell.TIMED_OUT else f"ended with exit code {outcome}"
            state, detail = FAILED, f"{self.subject} {ending} in the pod {entry.pod}."
        self._record(replace(entry, state=state, detail=detail, request=self.run.request_id))
        container.tidy(entry.folder)
        if state == FAILED:
            raise ScriptFailed(f"{detail} Its last line: “{last_line}”." if last_line else detail)
        return Done(detail) if state == SUCCEEDED else self._question(entry, detail)

    def _ask(self, entry: Entry, known: str, *, again: bool = False) -> Done | Wait | None:
        if not (answer := self.run.answer_to(entry.folder)):
            return self._question(entry, known, again=again)
        if not answer.skips:
            self.run.log(f"{answer.by} approved running the script again.")
            return None
        detail = f"{answer.by} said that the {self.script.phase} script has finished."
        self._record(replace(entry, state=SUCCEEDED, detail=detail))
        return Done(detail)

    def _question(self, entry: Entry, known: str, *, again: bool = False) -> Wait:
        text = f"{self.subject} was started at {entry.started_at} in the pod {entry.pod}, and its outcome is unknown."
        question = Question(
            Type.SCRIPT_OUTCOME,
            entry.folder,
            f"{text} {known}".strip(),
            Choice("Run the script again", "Run the script again? It may have done some or all of its work already."),
            Choice("Skip: it did finish", "Go on as if the script had succeeded?"),
        )
        return ask(question, ASK_POD_AGAIN_SECONDS if again else None, keep_lanes=True)

    def _container(self, pod: Tree, name: str) -> Container:
        client = access.client(self.journal.cluster)
        live_secrets.learn(self.run.masker, client, [], [pod])
        return Container(self.run, client, pod, name)

    def _record(self, entry: Entry) -> Entry:
        self.journal.write(self.key, entry := replace(entry, basis=self.basis), replacing=self.entry)
        self.entry = entry
        return entry


def _is_final(outcome: str) -> bool:
    return outcome.isdecimal() or outcome in (shell.TIMED_OUT, shell.STOPPED)


def _running_id(pod: Tree, container: str) -> str:
    for status in mappings_at(pod, "status", "containerStatuses"):
        if status.get("name") == container and at(status, "state", "running") is not None:
            return str(status.get("containerID") or "unnamed")
    return ""
