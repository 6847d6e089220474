"""What the simulated node reports about a pod."""

import math
from enum import Enum, auto

from project.kube.client import Object
from project.kube.status_fields import condition, timestamp

START_SECONDS = "sandbox.quarterdeck.io/start-seconds"


class Stage(Enum):
    WAITING = auto()
    STARTING = auto()
    READY = auto()
    SUCCEEDED = auto()
    FAILED = auto()


FINISHED = (Stage.SUCCEEDED, Stage.FAILED)
PHASES = {Stage.STARTING: "Running", Stage.READY: "Running", Stage.SUCCEEDED: "Succeeded", Stage.FAILED: "Failed"}


def start_seconds(pod: Object) -> float:
    try:
        seconds = float(pod["metadata"].get("annotations", {}).get(START_SECONDS, 0))
    except ValueError:
        return 0
    return seconds if math.isfinite(seconds) and seconds > 0 else 0


def current_stage(pod: Object) -> Stage:
    match pod.get("status", {}).get("phase"):
        case "Succeeded":
            return Stage.SUCCEEDED
        case "Failed":
            return Stage.FAILED
        case "Running":
            return Stage.READY if condition(pod, "Ready", "True") else Stage.STARTING
    return Stage.WAITING


def due_stage(pod: Object, age_seconds: float) -> Stage:
    stage = current_stage(pod)
    runs_once = pod["spec"].get("restartPolicy", "Always") != "Always"
    if stage in FINISHED:
        return stage
    if "deletionTimestamp" in pod["metadata"]:
        # A Job must not count a pod that was cut short as done.
        return Stage.FAILED if runs_once else Stage.SUCCEEDED
    if stage is not Stage.READY and age_seconds < start_seconds(pod):
        return Stage.STARTING
    return Stage.SUCCEEDED if runs_once else Stage.READY


def status_at(stage: Stage, pod: Object, address: str) -> Object:
    """A strategic merge patch for the pod's status."""
    now = timestamp()
    started_at = pod.get("status", {}).get("startTime", now)
    ready = stage is Stage.READY
    conditions = {
        "PodReadyToStartContainers": stage not in FINISHED,
        "Initialized": True,
        "ContainersReady": ready,
        "Ready": ready,
    }

    def container_status(container: Object, at: Stage) -> Object:
        state: Object = {"running": {"startedAt": started_at}}
        if at in FINISHED:
            code, reason = (0, "Completed") if at is Stage.SUCCEEDED else (137, "Error")
            state = {"terminated": {"exitCode": code, "reason": reason, "startedAt": started_at, "finishedAt": now}}
        return {
            "name": container["name"],
            "image": container.get("image", ""),
            "imageID": "",
            "restartCount": 0,
            "started": at not in FINISHED,
            "ready": at is Stage.READY,
            "state": state,
        }

    return {
        "phase": PHASES[stage],
        "startTime": started_at,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [
            {"type": kind, "status": str(holds), "lastTransitionTime": now, "reason": None, "message": None}
            for kind, holds in conditions.items()
        ],
        "initContainerStatuses": [
            # One with a restart policy is a sidecar, which runs as long as the pod does.
            container_status(container, stage if container.get("restartPolicy") == "Always" else Stage.SUCCEEDED)
            for container in pod["spec"].get("initContainers", [])
        ],
        "containerStatuses": [container_status(container, stage) for container in pod["spec"]["containers"]],
    }
