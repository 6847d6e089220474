"""From a stack and the clusters' labels to what is wished of each release in each cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from graphlib import CycleError, TopologicalSorter

from project.common.errors import Invalid, Problem, TooLarge
from project.common.targets import HOME_CLUSTER, Target
from project.common.trees import Tree, digest, merge
from project.operations.rollouts import PlannedStage
from project.operations.stored import Stored
from releases_app.releases.desired import SecretValue, accepted, parse_values
from releases_app.stacks.desired.document import StackReleaseIn, StageIn

MAX_WISHES = 5000

Labels = Mapping[str, Mapping[str, str]]  # by cluster


class Goal(StrEnum):
    DEPLOY = "deploy"
    REMOVE = "remove"
    PRUNE = "prune"  # removes it only if its record says that it is the stack's
    LEAVE = "leave"
    UNDO = "undo"


class Wish(Stored):
    stage: str
    cluster: str
    namespace: str
    name: str
    goal: Goal = Goal.DEPLOY
    stack: str = ""
    field: str = ""  # where the request has it
    after: list[str] = []  # the keys of those that go first
    archive: str = ""  # the chart's digest; empty to keep the installed one
    repository: str = ""
    is_local: bool = False
    version: str = ""  # that the installed chart must have, if it is kept
    values: Tree | None = None  # None keeps its own
    values_from: list[SecretValue] = []
    options: Tree = {}  # further fields of its request
    writer: str = ""  # the uid of the operation to undo
    was_installed: bool = False  # by that operation
    known_records: list[str] = []  # the uids of the history that it found
    hazard: str = ""  # in undoing it

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def key(self) -> str:
        return Target.release(self.cluster, self.namespace, self.name).key

    @property
    def place(self) -> str:
        return f"{self.cluster}/{self.namespace}"

    @property
    def fingerprint(self) -> str:
        """It holds nothing from Secrets, since it goes into a label."""
        return digest(self.archive, self.options.get("crds"), self.values, [vars(each) for each in self.values_from])


@contextmanager
def at(field: str, subject: str = "") -> Iterator[None]:
    """Says where in the request a refusal from inside has its cause."""
    try:
        yield
    except Problem as problem:
        if problem.field is None:
            problem.field = field or None
            problem.args = (f"{subject}: {problem}",) if subject else problem.args
        raise


def refuse(field: str, message: str) -> Invalid:
    (problem := Invalid(message)).field = field
    return problem


def selected(selector: Mapping[str, str], clusters: Labels) -> list[str]:
    """A helmfile's context means the cluster of that name, unless that has a label which says otherwise."""
    return [name for name, labels in clusters.items() if selector.items() <= {"kubeContext": name, **labels}.items()]


def staged(stages: Sequence[StageIn] | None, clusters: Labels) -> list[PlannedStage]:
    """A cluster belongs to the first stage that selects it."""
    if stages is None:
        return [PlannedStage(HOME_CLUSTER, [HOME_CLUSTER])]
    found: list[PlannedStage] = []
    for number, stage in enumerate(stages):
        name = stage.name or "-".join(stage.clusters.values()) or "all"
        if any(each.name == name for each in found):
            raise refuse(f"stages.{number}.name", f"There are two stages named {name}.")
        taken, matching = {cluster for each in found for cluster in each.clusters}, selected(stage.clusters, clusters)
        if not (own := [cluster for cluster in matching if cluster not in taken]):
            why = "Those that match are in earlier stages." if matching else f"None has {_shown(stage.clusters)}."
            raise refuse(f"stages.{number}.clusters", f"The stage {name} selects no cluster. {why}")
        found.append(PlannedStage(name, own, stage.soak, stage.tests, stage.at_once, stage.approval))
    return found


def of_stack(
    stack: str, releases: Sequence[StackReleaseIn], stages: Sequence[PlannedStage], clusters: Labels, timeout: float
) -> list[Wish]:
    """By stage and cluster, and each after those that it needs. Their charts are still to be found.

    `timeout` is the longest that a release may ask for.
    """
    placed: dict[str, dict[str, Wish]] = {cluster: {} for stage in stages for cluster in stage.clusters}
    count = 0
    for number, release in enumerate(releases):
        for wish in _placed(stack, f"releases.{number}", release, stages, clusters, timeout):
            if placed[wish.cluster].setdefault(wish.key, wish) is not wish:
                raise refuse(wish.field, f"The release {wish.label} is listed twice for the cluster {wish.cluster}.")
            if (count := count + 1) > MAX_WISHES:
                raise TooLarge(f"A stack may have {MAX_WISHES:,} releases, counted in all its clusters. Split it.")
    return [wish for wishes in placed.values() for wish in _in_order(wishes)]


def _placed(
    stack: str, field: str, release: StackReleaseIn, stages: Sequence[PlannedStage], clusters: Labels, timeout: float
) -> Iterator[Wish]:
    for number, name in enumerate(release.stages or ()):
        if all(stage.name != name for stage in stages):
            raise refuse(f"{field}.stages.{number}", f"There is no stage named {name}.")
    stage_of = {
        cluster: stage.name
        for stage in stages
        if release.stages is None or stage.name in release.stages
        for cluster in stage.clusters
    }
    own = _some(release.clusters, {cluster: clusters[cluster] for cluster in stage_of}, f"{field}.clusters")
    layered = [
        _some(each.clusters, own, f"{field}.perCluster.{number}.clusters")
        for number, each in enumerate(release.per_cluster)
    ]
    with at(field):
        options = release.options(timeout) if release.installed else {}
        options["accept_refusals"] = accepted(release.accept_refusals)

    @cache
    def values(*applies: bool) -> Tree:
        more = (layer for each, does in zip(release.per_cluster, applies, strict=True) if does for layer in each.values)
        with at(f"{field}.values"):
            return parse_values(merge(*release.values, *more))

    needs = [need.split("/") if "/" in need else [release.namespace, need] for need in release.needs]
    for cluster in own:
        yield Wish(
            stage=stage_of[cluster],
            cluster=cluster,
            namespace=release.namespace,
            name=release.name,
            goal=Goal.DEPLOY if release.installed else Goal.REMOVE,
            stack=stack,
            field=field,
            after=[Target.release(cluster, need[0], "/".join(need[1:])).key for need in needs],
            values=values(*(cluster in each for each in layered)),
            values_from=[each.source for each in release.values_from],
            options=options,
        )


def _some(selector: Mapping[str, str], among: Labels, field: str) -> Labels:
    if not (found := selected(selector, among)):
        raise refuse(field, f"None of this release's clusters has {_shown(selector)}.")
    return {name: among[name] for name in found}


def _in_order(wishes: Mapping[str, Wish]) -> list[Wish]:
    """Of one cluster. Removals come last, and each before those that it needs."""
    for wish in wishes.values():
        for number, key in enumerate(wish.after):
            need, label = wishes.get(key), key.partition("/")[2]
            if not need or (wish.goal, need.goal) == (Goal.DEPLOY, Goal.REMOVE):
                why = "has `installed: false`" if need else f"this stack does not have in the cluster {wish.cluster}"
                raise refuse(f"{wish.field}.needs.{number}", f"{wish.label} needs {label}, which {why}.")
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(wishes, ()))
    for key, wish in wishes.items():
        sorter.add(key, *wish.after)
    try:
        ordered = [wishes[key] for key in sorter.static_order()]
    except CycleError as error:
        cycle = [wishes[key] for key in reversed(error.args[1])]
        chain = " needs ".join(each.label for each in cycle)
        raise refuse(f"{cycle[0].field}.needs", f"`needs` goes in a circle: {chain}.") from None
    removals = [each for each in reversed(ordered) if each.goal == Goal.REMOVE]
    return [*(each for each in ordered if each.goal == Goal.DEPLOY), *removals]


def removals_in_turn(wishes: Sequence[Wish]) -> list[Wish]:
    """A cluster's removals go one at a time, after all else there."""
    found, earlier = [], dict[str, list[str]]()
    for wish in wishes:
        before = earlier.setdefault(wish.cluster, [])
        if wish.goal in (Goal.REMOVE, Goal.PRUNE):
            wish = wish.model_copy(update={"after": [*before]})
            before.clear()
        before.append(wish.key)
        found.append(wish)
    return found


def _shown(selector: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{key}={value}" for key, value in selector.items())
    return f"the label{'s' * (len(selector) > 1)} {pairs}"
