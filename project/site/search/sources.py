"""Each kind of thing that can be found. All read the mirror only, and nothing that is encrypted."""

from collections.abc import Callable, Iterator

from django.urls import reverse

from modules_app.models import Hook
from modules_app.service import modules
from project.accounts import scopes
from project.clusters import access
from project.clusters.models import DEFAULT
from project.operations import queries as operations
from project.operations.models import Operation
from project.site.search import pages
from project.site.search.hits import Hit, Query
from releases_app.charts import browsing
from releases_app.dogus.service import queries as dogus
from releases_app.installations.models import Host
from releases_app.installations.service import queries as installations
from releases_app.releases.models import Release
from releases_app.stacks.operations.rollout import KIND as ROLLOUT
from releases_app.stacks.service import queries as stacks
from releases_app.stacks.web import drawing


def _releases(query: Query) -> Iterator[Hit]:
    reached = scopes.narrow(Release.objects.all(), query.actor)
    for each in query.best(reached, "name", "namespace", "chart", "cluster__name"):
        place = each.namespace if each.cluster_id == DEFAULT else f"{each.cluster_id}/{each.namespace}"
        detail = f"{place} · {each.chart} {each.chart_version}"
        yield Hit("release", each.name, detail, each.get_absolute_url(), each.shown_status)


def _modules(query: Query) -> Iterator[Hit]:
    for each in () if query.actor.is_limited else query.best(modules.listed(), "name"):
        yield Hit("module", each.name, each.phase, each.get_absolute_url(), each.status)


def _hooks(query: Query) -> Iterator[Hit]:
    for each in () if query.actor.is_limited else query.best(Hook.objects.all(), "name"):
        yield Hit("hook", each.name, each.owner_name, each.get_absolute_url(), each.status)


def _installations(query: Query) -> Iterator[Hit]:
    for each in query.best(scopes.narrow(installations.search(), query.actor, cluster=None), "name", "namespace"):
        url = reverse("installation", args=[each.namespace, each.name])
        yield Hit("installation", each.name, each.namespace, url, each.state)


def _hosts(query: Query) -> Iterator[Hit]:
    reached = scopes.narrow(installations.search(), query.actor, cluster=None)
    hosts = Host.objects.filter(installation__in=reached).select_related("installation")
    for each in query.best(hosts.defer("installation__manifest"), "stateful_set", "installation__namespace"):
        namespace, name = each.installation.namespace, each.installation.name
        url = reverse("installation-host", args=[namespace, name, each.stateful_set])
        yield Hit("host", each.stateful_set, f"{namespace}/{name}", url, each.health)


def _dogus(query: Query) -> Iterator[Hit]:
    for each in query.best(scopes.narrow(dogus.search(), query.actor, cluster=None), "name", "full_name", "namespace"):
        url = reverse("dogu", args=[each.namespace, each.name])
        yield Hit("dogu", each.name, f"{each.namespace} · {each.full_name} {each.installed_version}", url, each.state)


def _charts(query: Query) -> Iterator[Hit]:
    if pages.may_open(query.actor, "charts"):
        for each in browsing.search(" ".join(query.words))[: query.limit]:
            yield Hit("chart", each.name, f"{each.repository_id} · {each.version}", each.get_absolute_url())


def _clusters(query: Query) -> Iterator[Hit]:
    named = [each for each in access.every() if all(word in each.name for word in query.words)]
    if pages.may_open(query.actor, "cluster", DEFAULT):
        for each in [each for each in named if query.actor.reaches_into(each.name)][: query.limit]:
            yield Hit("cluster", each.name, each.version, each.get_absolute_url(), each.status)


def _operations(query: Query) -> Iterator[Hit]:
    """By its number, or else the newest that match."""
    reached = operations.within_reach(Operation.objects.brief(), query.actor)
    number = "".join(query.words).removeprefix("#")
    found = list(reached.filter(id=int(number))) if number.isdecimal() and len(number) < 10 else []
    for each in found or query.best(operations.notable(reached).exclude(kind=ROLLOUT.name), "title", "requested_by"):
        yield _of_operation("operation", each, each.status)


def _rollouts(query: Query) -> Iterator[Hit]:
    """Apart from other operations, since their own children would crowd them out."""
    reached = operations.within_reach(Operation.objects.brief().filter(kind=ROLLOUT.name), query.actor)
    for each in query.best(reached, "title", "requested_by", "kind"):
        yield _of_operation("rollout", each, drawing.status(each))


def _of_operation(kind: str, operation: Operation, status: str) -> Hit:
    detail = f"#{operation.id} · {operation.requested_by or 'the controller'} · {operation.created_at:%F %R} UTC"
    return Hit(kind, operation.title, detail, operation.get_absolute_url(), status)


def _stacks(query: Query) -> Iterator[Hit]:
    for each in stacks.search(query.actor, max(query.words, key=len)):
        if all(word in each.stack.name for word in query.words):
            stages = " → ".join(stage["name"] for stage in each.stack.stages)
            yield Hit("stack", each.stack.name, stages, each.stack.get_absolute_url(), each.state)


SOURCES: dict[str, Callable[[Query], Iterator[Hit]]] = {
    "page": pages.matching,
    "module": _modules,
    "release": _releases,
    "stack": _stacks,
    "installation": _installations,
    "dogu": _dogus,
    "cluster": _clusters,
    "chart": _charts,
    "hook": _hooks,
    "host": _hosts,
    "rollout": _rollouts,
    "operation": _operations,
}
