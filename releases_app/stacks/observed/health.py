"""One look at the workloads and pods of a stage, for its soak."""

from collections.abc import Sequence
from functools import lru_cache

from project.accounts.roles import Actor
from project.clusters import access
from project.common.errors import Problem
from project.common.trees import Tree, mappings_at
from project.kube import health
from project.kube.status_fields import condition, is_going, text_at
from project.operations.planning import Entry
from releases_app.guards import gate
from releases_app.helm import live, store
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.live_objects import checkup
from releases_app.live_objects.pods import PodFinder
from releases_app.releases.observed import neighbours
from releases_app.stacks.desired.soaking import Look, Pod, SoakFailed
from releases_app.stacks.models import Placement
from releases_app.stacks.observed import standing


def look(actor: Actor, placements: Sequence[Placement]) -> Look:
    looks = standing.by_namespace(actor, placements, _patiently)
    return Look(
        {uid: pod for each in looks for uid, pod in each.pods.items()},
        [why for each in looks for why in each.down],
        [why for each in looks for why in each.unsteady],
        [why for each in looks for why in each.unread],
    )


def _patiently(cluster: str, namespace: str, placements: list[Placement]) -> Look:
    try:
        return _look(cluster, namespace, placements)
    except SoakFailed:
        raise
    except Problem as problem:
        return Look(unread=[f"The namespace {namespace} in the cluster {cluster} cannot be read. {problem}"])


def _look(cluster: str, namespace: str, placements: list[Placement]) -> Look:
    client, histories = access.client(cluster), store.histories_in(cluster, namespace, [p.name for p in placements])
    workloads = [
        (placement.ref, gate.workload(entry))
        for placement in placements
        for entry in _workloads(placement.ref, *_rolled_out(placement, histories[placement.name]))
    ]
    finder = PodFinder(client, for_many=len(workloads) > checkup.MOST_SEARCHED_APART)
    pods, down, unsteady = dict[str, Pod](), list[str](), list[str]()
    for (release, _), observed in zip(workloads, live.read(client, (item for _, item in workloads)), strict=True):
        if observed.problem:
            raise observed.problem
        where = f"of {release} in the cluster {cluster}"
        its_pods = [pod for pod in (finder.pods_of(observed.live) if observed.live else ()) if not is_going(pod)]
        pods |= {pod["metadata"]["uid"]: _pod(pod, where) for pod in its_pods}
        if (found := checkup.with_pods(checkup.judged(observed), its_pods).health).state != health.HEALTHY:
            why = f"{observed.item.kind} {observed.item.name} {where}: {found.reason}"
            (down if found.state == health.UNHEALTHY else unsteady).append(why)
    return Look(pods, down, unsteady)


def _rolled_out(placement: Placement, history: list[Header]) -> tuple[int, str]:
    """The revision and the uid of its record. Time that another revision spends healthy proves nothing."""
    if not standing.is_in_force(placement, history):
        raise SoakFailed(f"Someone else changed {placement.ref} in the cluster {placement.cluster} during the soak.")
    return history[-1].revision, history[-1].uid


@lru_cache(maxsize=5000)
def _workloads(release: ReleaseRef, revision: int, uid: str) -> list[Entry]:
    return [Entry(**item.summary()) for item in neighbours.rolling(release.read(revision).objects)]


def _pod(pod: Tree, where: str) -> Pod:
    restarts = sum(each.get("restartCount", 0) for each in mappings_at(pod, "status", "containerStatuses"))
    ready_since = text_at(condition(pod, "Ready", "True"), "lastTransitionTime")
    return Pod(f"Pod {pod['metadata']['name']} {where}", restarts, ready_since)
