"""python -m tests.chaos.stages: kills all of `serve` at each step boundary of rollouts through three clusters."""

import base64
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from project.ctl import local_charts
from project.sandbox.cluster import Sandbox
from tests.chaos import faults, launcher
from tests.chaos.moments import Traps
from tests.chaos.subjects.staged import CHART, STAGES, Failing, Passing
from tests.support.ambient import isolate
from tests.support.cluster import Cluster
from tests.support.files import write_files
from tests.support.server import Server
from tests.support.waiting import eventually

KILLS = 4  # each costs a lease, so a stack is struck several times on its way
PATIENCE_SECONDS = 100  # for all to reach their next boundary; a step that is held longer would miss its deadline
LOOK_SECONDS = 0.5
WORKERS = 12  # in each pool, since a trap holds one

say = partial(print, flush=True)


class Run(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.chart, self.began = folder, folder / "app", time.monotonic()

    def start(self):
        write_files(self.chart, CHART)
        self.pool = self.enter_context(ThreadPoolExecutor(3))
        sandboxes = [Sandbox(self.folder / stage, "simulated") for stage in STAGES]
        self.clusters = {
            stage: Cluster(self.enter_context(each)) for stage, each in zip(STAGES, sandboxes, strict=True)
        }
        self.traps = self.enter_context(Traps(self.folder / "traps", PATIENCE_SECONDS + 10))
        environment = {
            **self.clusters["one"].environment,
            "CHAOS_SOCKET": self.folder / "traps",
            "QUARTERDECK_GATE_STABLE_FOR": "100ms",
            "QUARTERDECK_HELM_WORKERS": WORKERS,
            "QUARTERDECK_HOOK_WORKERS": WORKERS,
        }
        self.server = Server(self.folder, (), environment, (sys.executable, launcher.__file__))
        self.server.start()
        self.callback(self.server.stop)
        self.callback(self.traps.disarm)
        self.api = self.server.api
        for stage, name in list(STAGES.items())[1:]:
            self.api.post("/clusters", {"name": name, "kubeconfig": self.clusters[stage].kubeconfig.read_text()}, 201)

    def undisturbed(self):
        """How each family of stacks ends."""
        stacks = self._apply([(Passing, "calm", ()), (Failing, "calm", ())])
        self._until_all_stand(stacks)
        endings = {type(stack): stack.ending(self.api) for stack in stacks}
        for stack in stacks:
            wrong = _differences(stack.expected, endings[type(stack)])
            assert not wrong, f"Even undisturbed, {stack.name} ends wrongly. {wrong} {stack.operation['error']}"
        self._note("Two undisturbed rollouts have ended as expected.")
        return endings

    def disturbed(self):
        """Each stack with its traps, once all have ended."""
        cases = []
        for family in (Passing, Failing):
            count = math.ceil(len(family.boundaries) / KILLS)
            cases += [(family, number, family.boundaries[number::count]) for number in range(count)]
        stacks = self._apply(cases)
        while held := self._until_all_stand(stacks):
            with faults.everything(self, (), None):
                for trap in held:
                    trap.released.set()
            self._note(f"Killed all of `serve` with {len(held)} rollouts held.")
        return stacks

    def _apply(self, cases):
        stacks, charts = {}, {"./app": base64.b64encode(local_charts.pack(self.chart)).decode()}
        for family, suffix, boundaries in cases:
            stack = family(f"{family.__name__.lower()}-{suffix}", self.clusters)
            stacks[stack] = [self.traps.arm(boundary, stack) for boundary in boundaries]
        list(self.pool.map(lambda stack: stack.prepare(self.chart), stacks))
        # All are planned before one starts, or the first would be held for too long.
        plans = list(
            self.pool.map(lambda stack: self.api.preview("/stacks", stack.file() | {"charts": charts}), stacks)
        )
        for stack, plan in zip(stacks, plans, strict=True):
            stack.operation = self.api.post("/stacks", {"plan": plan["id"]})
        return stacks

    def _until_all_stand(self, stacks):
        """The traps that hold, once each stack is held or has ended. So no kill meets a Helm that is at work."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while moving := [s for s in stacks if not (any(trap.is_holding for trap in stacks[s]) or s.attend(self.api))]:
            assert time.monotonic() < deadline, f"These do not get on: {[stack.operation for stack in moving]}"
            time.sleep(LOOK_SECONDS)
        return [trap for traps in stacks.values() for trap in traps if trap.is_holding]

    def judge(self, stack, traps, expected):
        with suppress(AssertionError):  # the sync state comes from the mirror, which may lag
            eventually(lambda: stack.ending(self.api) == expected, 5)
        findings = _differences(expected, stack.ending(self.api))
        findings += [f"It never came {trap.moment}." for trap in traps if not trap.released.is_set()]
        moments = ", ".join(str(trap.moment).replace("stack.rollout/", "") for trap in traps)
        say(f"{'FAIL' if findings else 'ok':6} {stack.name:10} {moments}", *findings, sep="\n       ")
        return not findings

    def _note(self, text):
        say(f"{time.monotonic() - self.began:4.0f} s {text}")


def _differences(expected, found):
    return [f"{what}: {found[what]}, not {value}" for what, value in expected.items() if found[what] != value]


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    isolate(folder := Path(tempfile.mkdtemp(prefix="chaos-")))
    os.environ |= {"GOGC": "300", "GOMAXPROCS": "1"}  # as in the tests
    verdicts = [False]
    try:
        with Run(folder) as run:
            run.start()
            endings, stacks = run.undisturbed(), run.disturbed()
            verdicts = [run.judge(stack, traps, endings[type(stack)]) for stack, traps in stacks.items()]
        counts = f"{sum(verdicts)} of {len(verdicts)} rollouts, killed at {sum(map(len, stacks.values()))} boundaries"
        say(f"{counts}, ended as undisturbed ones do, in {time.monotonic() - run.began:.0f} s.")
    finally:
        if all(verdicts):
            shutil.rmtree(folder)
        else:
            say(f"Logs: {folder}")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
