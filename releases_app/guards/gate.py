"""The health gate: workloads must become ready by a deadline, and stay so."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from project.common.errors import Problem
from project.common.trees import Tree, at, mappings_at
from project.kube import health
from project.kube.client import KubeClient
from project.operations.kinds import Done, Wait
from project.operations.planning import Entry
from project.operations.run import Run
from project.operations.stored import Memo, Request
from releases_app.helm import live
from releases_app.helm.manifests import Rendered
from releases_app.live_objects import checkup, live_secrets, pods

FIRST_LOOK_SECONDS, LOOK_SECONDS = 0.2, 2
LOGGED_PODS, LOGGED_LINES = 3, 40


class GateFailed(Problem):
    code = "gate-failed"
    title = "The release did not become healthy"


@dataclass(frozen=True)
class Limits:
    timeout: float
    stable_for: float


@dataclass(frozen=True)
class Streak:
    since: datetime  # when all were first seen ready
    restarts: dict[str, int]  # then, by the pods' uids


class GateMemo(Memo):
    gate_streak: Streak | None = None


def workload(named: Entry) -> Rendered:
    body = {"apiVersion": named.api_version, "kind": named.kind, "metadata": {"name": named.name}}
    return Rendered(body, named.namespace, "")


def watch(
    run: Run[Request, GateMemo], client: KubeClient, workloads: Sequence[Rendered], limits: Limits
) -> Done | Wait:
    """One look. On failure the step's log has the pods' reasons and logs, which an undo would take away."""
    now, since = timezone.now(), run.step.waiting_since
    checked, unreadable = _check(client, workloads)
    if troubled := [each for each in checked if each.health.state != health.HEALTHY]:
        _note(run, None)
        reason = " ".join(f"{each.item.kind} {each.item.name}: {each.health.reason}" for each in troubled[:LOGGED_PODS])
        return _wait_or_fail(run, client, troubled, limits, reason)
    if not any(each.live and _wants_pods(each.live) for each in checked):
        return Done(f"No pods to wait for.{unreadable}")
    # A container that crashes and is ready again between two looks shows only in its restart count.
    restarts, streak = _restarts(client, checked), run.memo.gate_streak if since else None
    if not streak or any(count > streak.restarts.get(uid, count) for uid, count in restarts.items()):
        if streak:
            _note(run, None)
            return _wait_or_fail(run, client, checked, limits, "A container restarted.")
        _note(run, streak := Streak(now, restarts))
    if (remaining := limits.stable_for - (now - streak.since).total_seconds()) > 0:
        return Wait(f"Ready, and watched for {limits.stable_for:g} s.", min(remaining, LOOK_SECONDS), keep_lanes=True)
    return Done((f"Ready for {limits.stable_for:g} s." if limits.stable_for else "Ready.") + unreadable)


def _note(run: Run[Request, GateMemo], streak: Streak | None) -> None:
    if streak != run.memo.gate_streak:
        run.memo.gate_streak = streak
        run.remember()


def _check(client: KubeClient, workloads: Sequence[Rendered]) -> tuple[list[checkup.Checked], str]:
    """What cannot be read is never judged, so that an outage of the API server undoes nothing."""
    checked, unreadable = [], []
    for observed in live.read(client, workloads):
        if observed.problem and observed.problem.transient:
            raise observed.problem
        if observed.problem:
            unreadable.append(f"{observed.item.kind} {observed.item.name}")
        elif (each := checkup.judged(observed)).live and each.health.state != health.HEALTHY:
            checked.append(checkup.with_pods(each, _pods(client, each)))
        else:
            checked.append(each)
    return checked, f" Not checked, since it may not be read: {', '.join(unreadable)}." if unreadable else ""


def _wait_or_fail(run: Run, client: KubeClient, troubled: list[checkup.Checked], limits: Limits, reason: str) -> Wait:
    if (waited := run.step.waited) < limits.timeout:
        pause = min(limits.timeout - waited, FIRST_LOOK_SECONDS + waited, LOOK_SECONDS)
        return Wait(f"Not ready yet. {reason}", pause, keep_lanes=True)
    found = [pod for each in troubled for pod in _pods(client, each)]
    for pod in sorted(found, key=lambda pod: health.of(pod).state == health.HEALTHY)[:LOGGED_PODS]:
        _log_pod(run, client, pod)
    raise GateFailed(f"Not healthy within {limits.timeout:g} s. {reason}")


def _log_pod(run: Run, client: KubeClient, pod: Tree) -> None:
    run.log(f"Pod {pod['metadata']['name']}: {health.of(pod).reason}")
    statuses = [*mappings_at(pod, "status", "initContainerStatuses"), *mappings_at(pod, "status", "containerStatuses")]
    for status in [each for each in statuses if not each.get("ready")] or statuses:
        with suppress(Problem):
            live_secrets.learn(run.masker, client, [], [pod])
            has_crashed = bool(at(status, "state", "waiting") and status.get("restartCount"))
            if text := pods.log_of(client, pod, status["name"], previous=has_crashed, tail=LOGGED_LINES)[0].rstrip():
                run.log(f"The log of its container {status['name']}:\n{text}")


def _pods(client: KubeClient, checked: checkup.Checked) -> list[Tree]:
    with suppress(Problem):
        return pods.pods_of(client, checked.live) if checked.live else []
    return []


def _restarts(client: KubeClient, checked: list[checkup.Checked]) -> dict[str, int]:
    return {
        pod["metadata"]["uid"]: sum(
            each.get("restartCount", 0) for each in mappings_at(pod, "status", "containerStatuses")
        )
        for each in checked
        for pod in _pods(client, each)
    }


def _wants_pods(workload: Tree) -> bool:
    return 0 not in (at(workload, "spec", "replicas"), at(workload, "status", "desiredNumberScheduled"))
