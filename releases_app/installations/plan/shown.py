"""An installation's plan as a person sees it: the objects, as for any subject, and the hosts in their waves."""

from collections import Counter
from dataclasses import dataclass, field

from project.common.errors import Invalid
from project.common.masking import Masker
from project.common.trees import Tree
from project.kube.errors import ApiError
from project.operations.planning import CREATE, DELETE, KEEP, UPDATE, ObjectChange, Plan, Refusal
from releases_app.helm import manifests
from releases_app.installations import masking
from releases_app.installations.observed.objects import SECRET, STATEFUL_SET, label_of, name_of
from releases_app.installations.plan import differences
from releases_app.installations.plan.differences import Difference
from releases_app.installations.plan.verdicts import REMOVE

UNMET = "unmet"  # as the reason of a refusal: the cluster would accept the object, but its host could not join


@dataclass(frozen=True)
class PlannedHost:
    name: str
    cluster: str
    shard: str
    replica: str
    stateful_set: str
    action: str
    reasons: list[str]
    wave: int | None
    downtime: bool = False  # its shard has no serving host meanwhile


@dataclass(frozen=True)
class InstallationName:
    namespace: str
    name: str


@dataclass
class InstallationPlan(Plan):
    accepts_refusals = False

    installation: InstallationName | None = None  # None if only templates are applied
    hosts: list[PlannedHost] = field(default_factory=list)
    is_adoption: bool = False
    restarts: int = 0  # a host may restart although none of its objects changes

    @property
    def summary(self) -> dict[str, int]:
        return {**super().summary, "restart": self.restarts}

    @property
    def going_down(self) -> list[PlannedHost]:
        return [host for host in self.hosts if host.downtime]

    @property
    def host_counts(self) -> list[tuple[str, int]]:
        return Counter(host.action for host in self.hosts).most_common()

    @property
    def waves(self) -> list[tuple[str, list[PlannedHost]]]:
        """The hosts in the order of the rollout, each group with its title."""
        changed = [host for host in self.hosts if host.action != KEEP]
        numbers = sorted({host.wave for host in changed if host.wave is not None})
        groups = [(f"Wave {n}", [host for host in changed if host.wave == wave]) for n, wave in enumerate(numbers, 1)]
        apart = [host for host in changed if host.wave is None]
        groups.append(("Outside the waves" if numbers else "All at once", apart))
        groups.append(("Left as they are", [host for host in self.hosts if host.action == KEEP]))
        return [(title, hosts) for title, hosts in groups if hosts]


def require_accepted(refusals: list[Refusal]) -> None:
    if refusals:
        first, more = refusals[0], len(refusals) - 1
        if first.reason == UNMET:
            rest = f" The plan shows {more} more." if more else ""
            raise Invalid(f"The host {first.name} could not join. {first.message}{rest}")
        rest = f" It refuses {more} more." if more else ""
        raise Invalid(f"A dry run of the {first.kind} {first.name} failed. {first.message}{rest}")


def removal(stateful_set: Tree, reason: str, wave: int) -> PlannedHost:
    chi, cluster, shard, replica = (label_of(stateful_set, each) for each in ("chi", "cluster", "shard", "replica"))
    full_name = name_of(stateful_set)
    name = full_name.removeprefix(f"chi-{chi}-{cluster}-")
    return PlannedHost(name, cluster, shard, replica, full_name, REMOVE, [reason], wave)


def deletion(live: Tree) -> ObjectChange:
    diff = manifests.diff({"kind": live["kind"], "name": name_of(live)}, None)
    return ObjectChange(**address(live), action=DELETE, diff=diff)


def address(obj: Tree) -> Tree:
    place = {"namespace": obj["metadata"]["namespace"], "name": name_of(obj)}
    return {"api_version": obj["apiVersion"], "kind": obj["kind"], **place}


def change(difference: Difference, restarting: set[str], masker: Masker) -> ObjectChange:
    kind = difference.body["kind"]
    # Something new is shown as it is sent, since the server's defaults would bury it.
    after = difference.result if difference.live else difference.body
    sides = (each and masking.obj(masker, differences.content(each)) for each in (difference.live, after))
    return ObjectChange(
        **address(difference.body),
        action=UPDATE if difference.live else CREATE,
        restarts=kind == STATEFUL_SET and name_of(difference.body) in restarting,
        diff="+a random secret" if kind == SECRET else manifests.diff(*sides),
    )


def refusal(obj: Tree, error: ApiError) -> Refusal:
    return Refusal(**address(obj), reason="forbidden" if error.http_status == 403 else "invalid", message=str(error))
