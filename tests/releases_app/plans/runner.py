"""Plays histories, two at a time, on one server for each Helm version, and counts what they met."""

import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

from project.kube.errors import ApiError
from tests.releases_app.plans import snapshots
from tests.releases_app.plans.edits import ELSEWHERE
from tests.releases_app.plans.histories import History, Player
from tests.releases_app.plans.subjects import Module, Release
from tests.support.cluster import helm_binary
from tests.support.files import write_files

LENGTH = 8
NAMESPACES = "/api/v1/namespaces"


def histories(seed, changes):
    return [History(seed, number, LENGTH) for number in range(-(-changes // LENGTH))]


class Runner:
    def __init__(self, cluster, serve, folder, report=lambda steps: None):
        """`serve` starts a server with these environment variables. `report` gets each history's steps."""
        self.cluster, self.serve, self.folder, self.report = cluster, serve, folder, report
        self._turns = {3: threading.Lock(), 4: threading.Lock()}

    def run(self, histories):
        majors = sorted({each.major for each in histories})
        namespaces = [ELSEWHERE, *map(_modules_namespace, majors)]
        for name in namespaces:
            self.cluster.api.create(NAMESPACES, {"metadata": {"name": name}})
        pool = ThreadPoolExecutor(2)
        try:
            self._apis = {major: self._start(major, histories).api for major in majors}
            return [step for steps in pool.map(self._play, histories) for step in steps]
        finally:
            pool.shutdown(cancel_futures=True)
            self._delete(f"{NAMESPACES}/{name}" for name in namespaces)

    def _start(self, major, histories):
        modules = self.folder / f"modules-{major}"
        modules.mkdir()
        for each in histories:
            if (each.subject, each.major) == ("module", major):
                write_files(modules / f"010-{each.name}", each.chart.files(section=each.name))
        return self.serve(
            KUBECONFIG=self.cluster.kubeconfig,
            MODULES_DIR=modules,
            ADDON_OPERATOR_NAMESPACE=_modules_namespace(major),
            QUARTERDECK_HELM=helm_binary(major),
            QUARTERDECK_GATE_STABLE_FOR="0s",
            QUARTERDECK_DRIFT_INTERVAL="24h",  # or a module might undo an edit between preview and request
        )

    def _play(self, history):
        api, is_module = self._apis[history.major], history.subject == "module"
        with self._turns[history.major] if is_module else nullcontext():
            if is_module:
                subject = Module(api, history.chart, _modules_namespace(history.major), self.cluster)
            else:
                self.cluster.api.create(NAMESPACES, {"metadata": {"name": history.name}})
                subject = Release(api, history.chart, history.name)
            steps = list(Player(history, self.cluster, subject).steps(self.folder))
            self.report(steps)
            subject.close()
        self._delete([*snapshots.cluster_paths(history.name), f"{NAMESPACES}/{history.name}"])
        return steps

    def _delete(self, paths):
        for path in paths:
            with suppress(ApiError):  # most histories have only some of them
                self.cluster.api.delete(path)


def _modules_namespace(major):
    return f"gen-modules-{major}"


def counts(steps):
    found = defaultdict(Counter)
    for step in steps:
        found["differences"].update(each.kind for each in step.differences)
        if not step.number:
            continue
        found["subjects"][step.history.subject] += 1
        found["Helm"][str(step.history.major)] += 1
        found["verbs"][step.verb] += 1
        found["outcomes"]["applied" if step.has_succeeded else "not applied"] += 1
        for plan in step.plans:
            found["actions"].update(each["action"] for each in plan["changes"])
            found["losses"].update(each["kind"] for each in plan["losses"])
            found["refusals"].update(each["reason"] for each in plan["refusals"])
            found["unknowns"].update(["sentences"] * len(plan["unknowns"]))
    return found


def failures(steps):
    """The history up to its last difference, since the cause may lie in an earlier step."""
    last = max((index for index, step in enumerate(steps) if step.differences), default=-1)
    return "\n".join(str(step) for step in steps[: last + 1] if step.story or step.differences)
