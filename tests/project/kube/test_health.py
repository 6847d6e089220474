import copy

import pytest

from project.kube import health
from project.kube.health import Health

VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "Widget": "example.test/v1",
}
EARLY, LATE = "2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z"


def make(kind, spec=None, created=EARLY, **status):
    metadata = {"generation": 2, "creationTimestamp": created}
    described = {"spec": spec or {}, "status": {"observedGeneration": 2, **status}}
    return {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **described}


def holds(kind, status="True", reason="", **more):
    return [{"type": kind, "status": status, "reason": reason, **more}]


def deployment(present, updated, ready, progress="NewReplicaSetAvailable", seen=2, **spec):
    counts = {"replicas": present, "updatedReplicas": updated, "availableReplicas": ready, "observedGeneration": seen}
    return make("Deployment", {"replicas": 2, **spec}, conditions=holds("Progressing", reason=progress), **counts)


def stateful_set(updated, ready, revision="old", created=EARLY, **strategy):
    counts = {"replicas": 3, "updatedReplicas": updated, "availableReplicas": ready}
    spec = {"replicas": 3, "updateStrategy": strategy}
    return make("StatefulSet", spec, created, currentRevision=revision, updateRevision="new", **counts)


def daemon_set(updated, ready, **strategy):
    counts = {"desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": updated}
    return make("DaemonSet", {"updateStrategy": strategy}, numberAvailable=ready, **counts)


def pod(state, last=None, field="containerStatuses", phase="Running", **status):
    container = {"name": "web", "state": state, "lastState": {"terminated": last} if last else {}}
    return make("Pod", phase=phase, **{field: [container]}, **status)


KILLED = {"exitCode": 137, "reason": "OOMKilled"}
CASES = [
    (deployment(2, 2, 2), "healthy", "2 of 2 ready"),
    (deployment(2, 2, 2, seen=1), "progressing", "has not seen"),
    (deployment(3, 2, 3, "ReplicaSetUpdated"), "progressing", "1 old"),
    (deployment(2, 2, 1, "ReplicaSetUpdated"), "progressing", "1 of 2 ready"),
    (deployment(2, 2, 1), "degraded", "1 of 2 ready"),
    (deployment(2, 2, 0), "unhealthy", "0 of 2 ready"),
    (deployment(3, 1, 2, "ProgressDeadlineExceeded"), "unhealthy", "deadline"),
    (deployment(2, 0, 2, "DeploymentPaused", paused=True), "progressing", "paused"),
    (deployment(2, 2, 2, "DeploymentPaused", paused=True), "healthy", ""),
    (deployment(3, 3, 3), "progressing", "Scaling down"),
    (deployment(0, 0, 0, replicas=0), "healthy", "zero"),
    (stateful_set(3, 3, "new"), "healthy", ""),
    (stateful_set(1, 3), "progressing", "1 of 3 updated"),
    (stateful_set(3, 2), "progressing", "2 of 3 ready"),
    (stateful_set(3, 2, "new"), "degraded", ""),
    (stateful_set(3, 0, "new", "2400-01-01T00:00:00Z"), "progressing", ""),
    (stateful_set(1, 3, rollingUpdate={"partition": 2}), "healthy", "partition keeps 2"),
    (stateful_set(0, 3, rollingUpdate={"partition": 2}), "progressing", "0 of 1 updated"),
    (stateful_set(1, 3, type="OnDelete"), "progressing", "OnDelete"),
    (stateful_set(3, 3, type="OnDelete"), "healthy", ""),
    (daemon_set(2, 2), "healthy", ""),
    (daemon_set(1, 2), "progressing", "1 of 2 updated"),
    (daemon_set(1, 2, type="OnDelete"), "progressing", "OnDelete"),
    (daemon_set(2, 1), "degraded", ""),
    (make("ReplicaSet", conditions=holds("ReplicaFailure", message="over quota")), "unhealthy", "over quota"),
    (make("Job", active=1), "progressing", "1 active"),
    (make("Job", conditions=holds("Complete")), "healthy", ""),
    (make("Job", conditions=holds("Failed", reason="BackoffLimitExceeded")), "unhealthy", "BackoffLimitExceeded"),
    (make("CronJob"), "healthy", "not run"),
    (make("CronJob", lastScheduleTime=EARLY, lastSuccessfulTime=LATE), "healthy", ""),
    (make("CronJob", lastScheduleTime=LATE, lastSuccessfulTime=EARLY), "degraded", "did not succeed"),
    (pod({"running": {}}, KILLED, conditions=holds("Ready")), "healthy", "OOMKilled"),
    (pod({"running": {}}), "progressing", "web is not ready"),
    (pod({"running": {}}, KILLED), "unhealthy", "exit code 137"),
    (pod({"waiting": {"reason": "CrashLoopBackOff"}}, KILLED), "unhealthy", "CrashLoopBackOff, and last ended"),
    (pod({"waiting": {"reason": "ImagePullBackOff"}}, phase="Pending"), "unhealthy", "ImagePullBackOff"),
    (pod({"waiting": {"reason": "ContainerCreating"}}, phase="Pending"), "progressing", "ContainerCreating"),
    (pod({"terminated": KILLED}, field="initContainerStatuses", phase="Pending"), "unhealthy", "Init container web"),
    (make("Pod", conditions=holds("PodScheduled", "False", "Unschedulable", message="no room")), "unhealthy", "room"),
    (make("Pod", phase="Failed", reason="Evicted"), "unhealthy", "Evicted"),
    (make("Pod", phase="Succeeded"), "healthy", "Completed"),
    (make("PersistentVolumeClaim", phase="Pending"), "progressing", "volume"),
    (make("PersistentVolumeClaim", phase="Bound"), "healthy", ""),
    (make("PersistentVolumeClaim", phase="Lost"), "unhealthy", ""),
    (make("Service", {"type": "LoadBalancer"}), "progressing", "address"),
    (make("Service", {"type": "LoadBalancer"}, loadBalancer={"ingress": [{"ip": "192.0.2.1"}]}), "healthy", ""),
    (make("CustomResourceDefinition", conditions=holds("Established")), "healthy", ""),
    (make("CustomResourceDefinition", conditions=holds("NamesAccepted", "False", "Taken")), "unhealthy", "Taken"),
    (make("ConfigMap"), "healthy", ""),
    (make("Widget", conditions=holds("Ready")), "healthy", ""),
    (make("Widget", conditions=holds("Ready", observedGeneration=1)), "progressing", "has not seen"),
    (make("Widget", conditions=holds("Ready", "False", "NoDisk")), "unhealthy", "NoDisk"),
    (make("Widget", conditions=holds("Ready", "False") + holds("Reconciling")), "progressing", "Reconciling"),
    (make("Widget", conditions=holds("Reconciling") + holds("Stalled")), "unhealthy", "Stalled"),
    ({**make("Job"), "apiVersion": "example.test/v1"}, "healthy", ""),
    ({**make("ConfigMap"), "metadata": {"deletionTimestamp": LATE}}, "progressing", "deleted"),
    ({"spec": {}}, "unknown", ""),
]


@pytest.mark.parametrize(("obj", "state", "reason"), CASES)
def test_an_object_is_judged(obj, state, reason):
    found = health.of(obj)
    assert found.state == state, found
    assert reason in found.reason


def with_one_field_replaced(value, odd):
    yield odd
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for replaced in with_one_field_replaced(value[key], odd):
                changed = copy.copy(value)
                changed[key] = replaced
                yield changed


@pytest.mark.parametrize("odd", [None, "text", -1, 1.5, True, [], [None], {}, {"a": []}, "0001-01-01T00:00:00+23:00"])
def test_no_shape_raises(odd):
    for obj, _, _ in CASES:
        for changed in with_one_field_replaced(obj, odd):
            assert health.of(changed).state in health.STATES


def test_the_first_of_the_worst_wins():
    states = ["healthy", "degraded", "unknown", "degraded", "progressing"]
    assert health.worst(Health(state, str(index)) for index, state in enumerate(states)) == Health("degraded", "1")
    assert health.worst([Health("healthy"), Health("unknown")]).state == "unknown"
    assert health.worst([]).state == "healthy"
