"""The page and the route of the preflight check, which covers both releases and modules."""

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import urlencode
from django.views.decorators.http import require_safe
from ninja import Field, Router, Schema

from modules_app.service import preflight as modules
from project.accounts import scopes
from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.errors import Invalid
from project.web.api import ApiRequest
from project.web.pages import PageRequest, number
from releases_app.preflight import findings, service
from releases_app.preflight.findings import KubeVersion

router = Router(tags=["clusters"])


class FindingOut(Schema):
    source: str = Field(description="record, hook, rendering or kubeVersion.")
    message: str
    fix: str
    is_broken_now: bool = Field(description="Whether the cluster lacks the API, or fails the constraint, already.")
    api_version: str
    kind: str
    objects: list[str]
    successor: str


class NewerChartOut(Schema):
    chart: str
    version: str


class CheckedOut(Schema):
    namespace: str
    name: str
    module: str
    chart: str
    revision: int | None
    verdict: str = Field(description="breaks or incomplete.")
    findings: list[FindingOut]
    unchecked: list[str]
    newer_chart: NewerChartOut | None = Field(description="One that passes with the release's values.")
    can_repair: bool = Field(description="Whether `repair-record` has something to correct today.")
    notes: list[str]


class PreflightOut(Schema):
    cluster: str
    current_version: str
    kube_version: str = Field(description="As the cluster would report it, with its vendor's suffix.")
    namespaces: list[str] = Field(description="Those that the answer is about. None means all.")
    verdict: str = Field(description="ready, breaks or incomplete. One batch of several is never `ready`.")
    count: int = Field(description="The releases and modules of all batches.")
    checked: int = Field(description="Those of this batch.")
    items: list[CheckedOut] = Field(description="Those of this batch that are not ready.")
    unchecked: list[str] = Field(description="What the check as a whole does not cover.")
    next: str | None = Field(description="Send it as `after` for the next batch. Null in the last one.")


def _batch(actor: Actor, cluster: str, version: str, namespace: str, after: str) -> service.Batch:
    return service.check(actor, cluster, version, namespace, after, modules.charts(actor, cluster))


@router.get("/{cluster}/preflight", response=PreflightOut)
@scopes.aware
def get_preflight(
    request: ApiRequest, cluster: str, kube_version: str = "", namespace: str = "", after: str = ""
) -> service.Batch:
    """The releases and modules that this version of Kubernetes would break, a batch at a time.

    `kube_version` is needed, such as 1.36.
    """
    return _batch(request.auth, cluster, kube_version, namespace, after)


@require_safe
@scopes.aware
def preflight_page(request: PageRequest, cluster: str) -> HttpResponse:
    """The page asks for batch after batch, and each hands the counts so far to the next."""
    (actor := request.user.actor).require(Role.PLANNER, "run a preflight check")
    asked = {name: request.GET.get(name, "").strip() for name in ("kube_version", "namespace")}
    if "after" not in request.GET or "HX-Request" not in request.headers:
        running = access.get(cluster).version
        context = {**asked, "name": cluster, "running": running, "suggested": _following(running)}
        return render(request, "preflight/page.html", {**context, "first": urlencode({**asked, "after": ""})})
    batch = _batch(actor, cluster, asked["kube_version"], asked["namespace"], request.GET["after"])
    breaking = sum(each.verdict == findings.BREAKS for each in batch.items)
    added = {"checked": batch.checked, "breaking": breaking, "doubtful": len(batch.items) - breaking}
    counts = {name: (number(request.GET.get(name), name) or 0) + count for name, count in added.items()}
    verdict = findings.verdict(breaks=bool(counts["breaking"]), has_gaps=bool(counts["doubtful"] or batch.unchecked))
    following = batch.next and f"{urlencode({**asked, 'after': batch.next})}&{urlencode(counts)}"
    return render(request, "preflight/batch.html", {**counts, "batch": batch, "verdict": verdict, "next": following})


def _following(running: str) -> str:
    try:
        return KubeVersion(KubeVersion.parse(running).minor + 1).short
    except Invalid:
        return ""
