"""The health of rendered objects, as the cluster has them now. Nothing here is masked."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from project.common.errors import Problem
from project.common.trees import Tree
from project.kube import health
from project.kube.client import KubeClient
from project.kube.errors import ApiError, Unreachable
from project.kube.health import Health
from releases_app.helm import live
from releases_app.helm.manifests import Rendered
from releases_app.live_objects import pods

# With more troubled workloads than this, all the pods of a namespace are listed once.
MOST_SEARCHED_APART = 3


@dataclass(frozen=True)
class Checked:
    item: Rendered
    live: Tree | None
    health: Health
    is_absent: bool = False

    @property
    def state(self) -> str:
        """Its health's, except that an object which is gone says so: `missing`, or `absent` if that is in order."""
        if self.is_absent:
            return "absent" if self.health.state == health.HEALTHY else "missing"
        return self.health.state


def health_of(client: KubeClient, objects: Iterable[Rendered]) -> list[Checked]:
    """One answer for each object, in order. What cannot be read is unknown, and what is missing is unhealthy."""
    checked = [judged(observed) for observed in live.read(client, objects)]
    troubled = {index: each.live for index, each in enumerate(checked) if each.live and _needs_pods(each)}
    finder = pods.PodFinder(client, for_many=len(troubled) > MOST_SEARCHED_APART)
    with suppress(Unreachable):
        for index, obj in troubled.items():
            with suppress(ApiError):  # its own state is known all the same
                checked[index] = with_pods(checked[index], finder.pods_of(obj))
    return checked


def judged(observed: live.Observed) -> Checked:
    item = observed.item
    if observed.live:
        return Checked(item, observed.live, health.of(observed.live))
    if observed.problem:
        return unread(item, observed.problem)
    if item.is_hook:
        found = Health(health.HEALTHY, "The hook has not run, or was removed afterwards.")
    elif live.may_vanish(item):
        found = Health(health.HEALTHY, "It is gone, as it may be once it has finished.")
    else:
        found = Health(health.UNHEALTHY, "It is missing from the cluster.")
    return Checked(item, None, found, is_absent=True)


def unread(item: Rendered, problem: Problem) -> Checked:
    return Checked(item, None, Health(health.UNKNOWN, f"It could not be read. {problem}"))


def with_pods(checked: Checked, its_pods: list[Tree]) -> Checked:
    """A workload only counts its pods. Why one is not ready is known to that pod."""
    healths = ((pod["metadata"]["name"], health.of(pod)) for pod in its_pods)
    worst = health.worst(Health(found.state, f"Pod {name}: {found.reason}") for name, found in healths)
    if not _needs_pods(checked) or worst.state == health.HEALTHY:
        return checked
    return replace(checked, health=Health(checked.health.state, f"{checked.health.reason} {worst.reason}"))


def _needs_pods(checked: Checked) -> bool:
    is_troubled = checked.health.state != health.HEALTHY and checked.item.kind != "Pod"
    return is_troubled and pods.may_have_pods(checked.live or {})
