"""How one object is doing, judged from that object alone. A workload is healthy only when rolled out and ready."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube import containers
from project.kube.status_fields import condition, count_at, explained, text_at, time_at

HEALTHY, UNKNOWN, PROGRESSING, DEGRADED, UNHEALTHY = STATES = (  # from best to worst
    "healthy",
    "unknown",
    "progressing",
    "degraded",
    "unhealthy",
)
# Only a Deployment says whether its first rollout is still under way. Others get as long as its default deadline.
FIRST_START = timedelta(minutes=10)
LONGEST_REASON = 400


@dataclass(frozen=True)
class Health:
    state: str
    reason: str = ""


def of(obj: Tree) -> Health:
    """`obj` needs its `apiVersion` and `kind`, which the items of a list lack. No shape makes this raise."""
    if not (text_at(obj, "apiVersion") and text_at(obj, "kind")):
        return Health(UNKNOWN, "It does not say what kind it is.")
    if at(obj, "metadata", "deletionTimestamp"):
        return Health(PROGRESSING, "It is being deleted.")
    judge = _JUDGES.get((text_at(obj, "apiVersion").rpartition("/")[0], obj["kind"]), _by_conditions)
    found = judge(obj)
    return Health(found.state, " ".join(found.reason.split())[:LONGEST_REASON])


def worst(healths: Iterable[Health]) -> Health:
    """The first of those in the worst state. Nothing at all is healthy."""
    return max(healths, key=lambda health: STATES.index(health.state), default=Health(HEALTHY))


def _deployment(obj: Tree) -> Health:
    wanted, updated = count_at(obj, "spec", "replicas", default=1), count_at(obj, "status", "updatedReplicas")
    ready, old = count_at(obj, "status", "availableReplicas"), count_at(obj, "status", "replicas") - updated
    progress, refusal = condition(obj, "Progressing"), explained(condition(obj, "ReplicaFailure", "True"))
    if _is_unseen(obj):
        return _UNSEEN
    if updated == wanted and old <= 0 and ready >= wanted:
        return _by_readiness(ready, wanted, starting=False)
    if progress.get("reason") == "ProgressDeadlineExceeded":
        state = f"{updated} of {wanted} updated, {ready} ready"
        return Health(UNHEALTHY, f"The rollout passed its deadline (ProgressDeadlineExceeded): {state}. {refusal}")
    if at(obj, "spec", "paused") is True and (old > 0 or updated < wanted):
        return Health(PROGRESSING, f"The rollout is paused with {updated} of {wanted} updated.")
    if old > 0:
        return Health(PROGRESSING, f"{updated} of {wanted} updated, {old} old left. {refusal}")
    # This reason stays from the end of one rollout to the start of the next, whatever happens to the pods.
    has_settled = progress.get("reason") in ("NewReplicaSetAvailable", "DeploymentPaused")
    starting = not has_settled if progress else _is_new(obj)
    return _by_readiness(ready, wanted, starting=starting, surplus=updated - wanted, cause=refusal)


def _stateful_set(obj: Tree) -> Health:
    if _is_unseen(obj):
        return _UNSEEN
    wanted, updated = count_at(obj, "spec", "replicas", default=1), count_at(obj, "status", "updatedReplicas")
    present, ready = count_at(obj, "status", "replicas"), _available(obj)
    held = min(wanted, count_at(obj, "spec", "updateStrategy", "rollingUpdate", "partition"))
    is_changing = at(obj, "status", "currentRevision") != at(obj, "status", "updateRevision")
    if text_at(obj, "spec", "updateStrategy", "type") == "OnDelete":
        if updated < present:
            return _awaiting_deletion(updated, wanted)
        is_changing = False  # under OnDelete the controller may never advance `currentRevision`
    elif is_changing and updated < wanted - held:
        return Health(PROGRESSING, f"{updated} of {wanted - held} updated.")
    found = _by_readiness(ready, wanted, starting=(is_changing and not held) or _is_new(obj), surplus=present - wanted)
    if is_changing and updated < wanted:
        return Health(found.state, f"{found.reason} The partition keeps {wanted - updated} at the old revision.")
    return found


def _daemon_set(obj: Tree) -> Health:
    if _is_unseen(obj):
        return _UNSEEN
    wanted, updated = (count_at(obj, "status", field) for field in ("desiredNumberScheduled", "updatedNumberScheduled"))
    if not wanted:
        return Health(HEALTHY, "No node matches it.")
    if updated < wanted:
        has_old = updated < count_at(obj, "status", "currentNumberScheduled")
        if has_old and text_at(obj, "spec", "updateStrategy", "type") == "OnDelete":
            return _awaiting_deletion(updated, wanted)
        return Health(PROGRESSING, f"{updated} of {wanted} updated.")
    return _by_readiness(count_at(obj, "status", "numberAvailable"), wanted, starting=_is_new(obj))


def _replica_set(obj: Tree) -> Health:
    if _is_unseen(obj):
        return _UNSEEN
    wanted = count_at(obj, "spec", "replicas", default=1)
    refusal = explained(condition(obj, "ReplicaFailure", "True"))
    surplus = count_at(obj, "status", "replicas") - wanted
    ready = count_at(obj, "status", "availableReplicas")
    return _by_readiness(ready, wanted, starting=_is_new(obj) and not refusal, surplus=surplus, cause=refusal)


def _by_readiness(ready: int, wanted: int, *, starting: bool, surplus: int = 0, cause: str = "") -> Health:
    if ready < wanted:
        state = PROGRESSING if starting else DEGRADED if ready else UNHEALTHY
        return Health(state, f"{ready} of {wanted} ready. {cause}")
    if surplus > 0:
        return Health(PROGRESSING, f"Scaling down to {wanted}.")
    return Health(HEALTHY, f"{wanted} of {wanted} ready." if wanted else "Scaled to zero.")


def _awaiting_deletion(updated: int, wanted: int) -> Health:
    return Health(PROGRESSING, f"{updated} of {wanted} updated. Under OnDelete, the rest wait to be deleted.")


def _job(obj: Tree) -> Health:
    if failure := condition(obj, "Failed", "True") or condition(obj, "FailureTarget", "True"):
        return Health(UNHEALTHY, f"It failed. {explained(failure)}")
    if condition(obj, "Complete", "True"):
        return Health(HEALTHY, "Completed.")
    if at(obj, "spec", "suspend") is True:
        return Health(HEALTHY, "Suspended.")
    counts = (f"{count_at(obj, 'status', field)} {field}" for field in ("active", "succeeded", "failed"))
    return Health(PROGRESSING, f"Pods: {', '.join(counts)}.")


def _cron_job(obj: Tree) -> Health:
    if at(obj, "spec", "suspend") is True:
        return Health(HEALTHY, "Suspended.")
    if at(obj, "status", "active"):
        return Health(HEALTHY, "A run is under way.")
    if not (scheduled := time_at(obj, "status", "lastScheduleTime")):
        return Health(HEALTHY, "It has not run yet.")
    if (succeeded := time_at(obj, "status", "lastSuccessfulTime")) and succeeded >= scheduled:
        return Health(HEALTHY, "Its last run succeeded.")
    return Health(DEGRADED, "Its last run did not succeed.")


def _pod(obj: Tree) -> Health:
    phase = text_at(obj, "status", "phase")
    if phase == "Succeeded":
        return Health(HEALTHY, "Completed.")
    statuses = [
        (f"{role} {text_at(status, 'name')}", status)
        for role, field in (("Init container", "initContainerStatuses"), ("Container", "containerStatuses"))
        for status in mappings_at(obj, "status", field)
    ]
    fault = next(filter(None, (containers.fault(*each) for each in statuses)), "")
    if phase == "Failed":
        return Health(UNHEALTHY, explained(mapping_at(obj, "status")) or fault or "It failed.")
    if fault:
        return Health(UNHEALTHY, fault)
    if (unplaced := condition(obj, "PodScheduled", "False")).get("reason") == "Unschedulable":
        return Health(UNHEALTHY, explained(unplaced))
    if phase == "Unknown":
        return Health(UNKNOWN, "Its node does not report.")
    is_ready = phase == "Running" and condition(obj, "Ready", "True")
    if is_ready and text_at(obj, "spec", "restartPolicy") in ("Never", "OnFailure"):
        return Health(PROGRESSING, "Running.")
    if is_ready:
        restarted = (f"{label}{ending}." for label, status in statuses if (ending := containers.last_ending(status)))
        return Health(HEALTHY, f"Ready. {next(restarted, '')}")
    for label, status in statuses:
        if status.get("ready") is not True and not mapping_at(status, "state", "terminated"):
            if ending := containers.last_ending(status):  # between two back-offs, a crash loop looks like this
                return Health(UNHEALTHY, f"{label} is not ready, and{ending}.")
            waiting = explained(mapping_at(status, "state", "waiting"))
            return Health(PROGRESSING, f"{label} is not ready. {waiting}")
    return Health(PROGRESSING, explained(unplaced or condition(obj, "Ready", "False")) or "It is not ready yet.")


def _claim(obj: Tree) -> Health:
    phase = text_at(obj, "status", "phase")
    if phase == "Lost":
        return Health(UNHEALTHY, "Its volume is lost.")
    return Health(HEALTHY, "Bound.") if phase == "Bound" else Health(PROGRESSING, "It is waiting for a volume.")


def _service(obj: Tree) -> Health:
    if text_at(obj, "spec", "type") == "LoadBalancer" and not at(obj, "status", "loadBalancer", "ingress"):
        return Health(PROGRESSING, "It is waiting for a load balancer's address.")
    return Health(HEALTHY)


def _definition(obj: Tree) -> Health:
    if refused := condition(obj, "NamesAccepted", "False"):
        return Health(UNHEALTHY, explained(refused))
    if condition(obj, "Established", "True"):
        return Health(HEALTHY, "Established.")
    return Health(PROGRESSING, "It is not established yet.")


def _api_service(obj: Tree) -> Health:
    down = condition(obj, "Available", "False")
    return Health(UNHEALTHY, explained(down)) if down else Health(HEALTHY)


def _by_conditions(obj: Tree) -> Health:
    """An object that reports nothing, such as a ConfigMap, is healthy by being there."""
    ready = condition(obj, "Ready")
    seen = (count_at(each, "observedGeneration") for each in (mapping_at(obj, "status"), ready))
    if any(0 < generation < count_at(obj, "metadata", "generation") for generation in seen):
        return _UNSEEN
    for kind, state in (("Stalled", UNHEALTHY), ("Reconciling", PROGRESSING)):
        if holding := condition(obj, kind, "True"):
            return Health(state, explained(holding) or f"{kind}.")
    if not ready:
        return Health(HEALTHY)
    if condition(obj, "Ready", "True"):
        return Health(HEALTHY, "Ready.")
    state = UNHEALTHY if condition(obj, "Ready", "False") else PROGRESSING
    return Health(state, explained(ready) or "It is not ready.")


def _is_unseen(obj: Tree) -> bool:
    return count_at(obj, "status", "observedGeneration") < count_at(obj, "metadata", "generation", default=1)


def _is_new(obj: Tree) -> bool:
    created = time_at(obj, "metadata", "creationTimestamp")
    return created is not None and datetime.now(UTC) - created < FIRST_START


def _available(stateful_set: Tree) -> int:
    """Old servers do not report `availableReplicas` for a StatefulSet."""
    return count_at(
        stateful_set, "status", "availableReplicas", default=count_at(stateful_set, "status", "readyReplicas")
    )


_UNSEEN = Health(PROGRESSING, "Its controller has not seen the latest change yet.")
_JUDGES: dict[tuple[str, str], Callable[[Tree], Health]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
    ("batch", "Job"): _job,
    ("batch", "CronJob"): _cron_job,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apiregistration.k8s.io", "APIService"): _api_service,
}
