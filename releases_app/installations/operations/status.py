"""The resource's status, in the Altinity operator's fields. Argo CD and scripts read them."""

from importlib import metadata

from project.common.trees import Tree
from releases_app.installations.desired.manifest.macros import expand
from releases_app.installations.desired.manifest.model import SERVICE_NAME
from releases_app.installations.observed import membership
from releases_app.installations.observed.objects import Observed
from releases_app.installations.plan.goal import Goal

IN_PROGRESS, COMPLETED, ABORTED, TERMINATING = "InProgress", "Completed", "Aborted", "Terminating"
KEPT = 10
MAX_ERROR = 1000
COUNTS = [f"hosts{each}" for each in ("Added", "Updated", "Unchanged", "Failed", "Completed", "Delete", "Deleted")]


def taken_up(goal: Goal) -> Tree:
    return {"status": IN_PROGRESS, "observedGeneration": generation_of(goal.snapshot.edition), "error": None}


def started(goal: Goal, seen: Observed, task_id: str) -> Tree:
    return {
        **dict.fromkeys(COUNTS),
        **layout(goal, seen),
        **taken_up(goal),
        "taskID": task_id,
        "taskIDsStarted": _pushed(seen, "taskIDsStarted", task_id),
        "chop-version": f"quarterdeck-{_version()}",
        **dict.fromkeys(("chop-commit", "chop-date", "chop-ip")),
    }


def completed(goal: Goal, seen: Observed) -> Tree:
    return {**layout(goal, seen), **_ended(seen), "status": COMPLETED, "error": None}


def aborted(seen: Observed, edition: str, error: str) -> Tree:
    error = error[:MAX_ERROR]
    errors = {"error": error, "errors": _pushed(seen, "errors", error)}
    return {**_ended(seen), **errors, "status": ABORTED, "observedGeneration": generation_of(edition)}


def layout(goal: Goal, seen: Observed) -> Tree:
    installation, hosts = goal.installation, goal.installation.hosts
    domain = hosts[0].fqdn.partition(".")[2]
    services = [each.service for each in installation.services] or [expand(SERVICE_NAME, installation.macros)]
    endpoints = [f"{name}.{domain}" for name in services]
    joined = [host.fqdn for host in hosts if membership.has_data(seen, host.stateful_set)]
    fields = {
        "clusters": len(installation.clusters),
        "shards": sum(len(cluster.shards) for cluster in installation.clusters),
        "replicas": sum(max(len(shard.hosts) for shard in cluster.shards) for cluster in installation.clusters),
        "hosts": len(hosts),
        "pods": [host.pod for host in hosts],
        "pod-ips": seen.pod_ips(),
        "fqdns": [host.fqdn for host in hosts],
        "endpoint": next(iter(endpoints), ""),
        "endpoints": endpoints,
        "hostsWithTablesCreated": joined,
        "hostsWithReplicaCaughtUp": joined,
        "usedTemplates": [{"namespace": namespace, "name": name} for namespace, name in installation.used_templates],
    }
    return {field: value or None for field, value in fields.items()}


def generation_of(edition: str) -> int | None:
    return int(number) if (number := edition.rpartition("/")[2]).isdigit() else None


def _ended(seen: Observed) -> Tree:
    task_id = seen.status.get("taskID")
    return {"taskIDsCompleted": _pushed(seen, "taskIDsCompleted", task_id)} if task_id else {}


def _pushed(seen: Observed, field: str, item: str) -> list[str]:
    earlier = list(seen.status.get(field) or [])
    return earlier if earlier[:1] == [item] else [item, *earlier][:KEPT]


def _version() -> str:
    try:
        return metadata.version("quarterdeck")
    except metadata.PackageNotFoundError:  # a checkout
        return "source"
