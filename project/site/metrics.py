"""The routes that machines poll. The figures are read from the database, so every web process reports the same."""

import gzip
import io
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from modules_app.metrics import report
from modules_app.models import Global
from modules_app.operations import steps
from modules_app.service import modules
from project.accounts import scopes
from project.clusters.models import Cluster
from project.common.errors import Unavailable
from project.common.masking import boundary
from project.operations.models import UNFINISHED, Operation, State
from project.runtime.models import Instance
from project.web import errors
from project.web.api import authenticated
from releases_app.installations.server_metrics import exposition
from releases_app.installations.service import metrics as installations
from releases_app.releases.models import Release
from releases_app.releases.service import queries


def _gauge(name: str, description: str, labels: list[str], values: dict[Any, int]) -> Metric:
    family = GaugeMetricFamily(f"quarterdeck_{name}", description, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


class _State(Collector):
    def collect(self) -> Iterator[Metric]:
        is_active = Instance.objects.filter(controller_until__gt=timezone.now()).exists()
        yield _gauge("controller_up", "Whether a controller holds the lease.", [], {(): is_active})
        clusters = list(Cluster.objects.all())
        reachable = {(cluster.name,): int(cluster.status == "connected") for cluster in clusters}
        yield _gauge("cluster_up", "Whether the cluster is being watched.", ["cluster"], reachable)
        unread = {(cluster.name,): len(cluster.unread) for cluster in clusters}
        yield _gauge("cluster_unread_namespaces", "Named namespaces that cannot be read.", ["cluster"], unread)
        statuses = Counter((module.name, module.status) for module in modules.listed())
        yield _gauge("module_status", "1 for each module's current status.", ["module", "status"], {**statuses})
        releases = Release.objects.order_by().values_list("cluster", "status").annotate(Count("id"))
        yield _gauge("releases", "Helm releases.", ["cluster", "status"], {row[:2]: row[2] for row in releases})
        healths = Release.objects.exclude(health="").order_by().values_list("cluster", "health").annotate(Count("id"))
        by_health = {row[:2]: row[2] for row in healths}
        yield _gauge("release_health", "Releases that have workloads.", ["cluster", "health"], by_health)
        stuck = Counter(queries.stuck().values_list("cluster"))
        by_cluster = {labels: stuck[labels] for labels in reachable}
        yield _gauge("releases_stuck", "Releases that were left locked.", ["cluster"], by_cluster)
        states = dict(Operation.objects.unfinished().order_by().values_list("state").annotate(Count("id")))
        unfinished = {(state.value,): states.get(state, 0) for state in UNFINISHED}
        yield _gauge("operations", "Operations that have not finished.", ["state"], unfinished)
        offered = Counter(Operation.objects.unfinished().exclude(pool="").values_list("pool", flat=True))
        by_pool = {(pool,): offered[pool] for pool in settings.WORKER_POOLS}
        yield _gauge("operations_unclaimed", "Operations that wait for a free worker.", ["pool"], by_pool)
        failed = Operation.objects.filter(state=State.FAILED, finished_at__gt=timezone.now() - timedelta(minutes=15))
        by_kind = Counter(failed.values_list("kind"))
        yield _gauge("operations_failed_recently", "Those of the last 15 minutes.", ["kind"], {**by_kind})
        yield from installations.collect()


def _scraped(view: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    @login_not_required
    @require_safe
    def guarded(request: HttpRequest) -> HttpResponse:
        return view(request) if settings.PUBLIC_METRICS else authenticated(view)(request)

    return guarded


@_scraped
def metrics(request: HttpRequest) -> HttpResponse:
    text = generate_latest(_State()).decode() + report.of_operators()
    return HttpResponse(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)


@_scraped
def hook_metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(report.written_by_hooks(), content_type=CONTENT_TYPE_PLAIN_0_0_4)


@_scraped
@scopes.aware
def clickhouse_metrics(request: HttpRequest) -> HttpResponse:
    """A hundred hosts make some 30 MB, which pack to 1 MB."""
    boundary.open_up()  # the labels were masked when they were read, and searching so much text would take seconds
    try:
        parts = (family.encode(errors="replace") for family in exposition.families(getattr(request, "auth", None)))
    except Unavailable as problem:
        return errors.document(request, problem)
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(parts, content_type=CONTENT_TYPE_PLAIN_0_0_4)
    with gzip.open(packed := io.BytesIO(), "wb", compresslevel=1) as file:
        file.writelines(parts)
    return HttpResponse(packed.getvalue(), content_type=CONTENT_TYPE_PLAIN_0_0_4, headers={"Content-Encoding": "gzip"})


@_scraped
def converge_status(request: HttpRequest) -> HttpResponse:
    """Under addon-operator's keys, which scripts that wait for a converge look for."""
    shared, pending = Global.get(), Operation.objects.unfinished().filter(kind__in=steps.CONVERGING).count()
    if shared.has_converged:
        status: dict[str, int] = {
            "STARTUP_CONVERGE_DONE": True,
            **({"CONVERGE_IN_PROGRESS": pending} if pending else {"CONVERGE_WAIT_TASK": True}),
        }
    else:
        status = {"STARTUP_CONVERGE_IN_PROGRESS": pending} if pending else {"STARTUP_CONVERGE_WAIT_TASKS": True}
    if request.GET.get("output") == "json":
        return JsonResponse(status)
    lines = (f"{key}\n" if count is True else f"{key}: {count} tasks\n" for key, count in status.items())
    return HttpResponse("".join(lines), content_type="text/plain")
