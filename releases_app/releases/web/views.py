from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import quote, urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from project.accounts import scopes
from project.clusters import access
from project.common import yaml
from project.common.errors import Forbidden, Problem
from project.common.trees import Tree
from project.operations import limits
from project.operations import queries as operations
from project.operations.models import Operation
from project.web.filters import filtered_by
from project.web.pages import PageRequest, number, page_of
from releases_app.live_objects import pods
from releases_app.plans.memo import HelmMemo
from releases_app.releases.models import Release
from releases_app.releases.observed import known_drift, objects, revisions, value_history
from releases_app.releases.observed.objects import ObjectName
from releases_app.releases.observed.revisions import Contents
from releases_app.releases.operations import uninstall
from releases_app.releases.plan import survey
from releases_app.releases.service import queries

RECENT_OPERATIONS = 8
DRAWN_REVISIONS = 30
WORST_FIRST = ("missing", "unhealthy", "degraded", "progressing", "unknown", "healthy", "absent")


def _of_release(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """A page that only reads. The view is given the release that the address names."""

    @wraps(view)
    def found(request: PageRequest, cluster: str, namespace: str, name: str, **more: str) -> HttpResponse:
        return view(request, queries.get(cluster, namespace, name), **more)

    return require_safe(scopes.aware(found))


def render_tab(
    request: PageRequest, template: str, release: Release, read: Callable[[], Tree], **more: Any
) -> HttpResponse:
    """A failure is shown inside the page, whose tabs and choices lead on, and which recovers as it refreshes."""
    context, status = {"release": release, **more}, 200
    try:
        context |= read()
    except Forbidden:
        raise
    except Problem as problem:
        context["problem"], status = problem, problem.status if problem.status < 500 else 200
    return render(request, template, context, status=status)


@require_safe
@filtered_by("cluster", "namespace", "status", "health", "q", "sort")
@scopes.aware
def release_list(request: PageRequest) -> HttpResponse:
    filters = {name: request.GET.get(name, "") for name in ("namespace", "status", "health", "q", "sort")}
    actor = request.user.actor
    chosen = request.GET.get("cluster", "").strip()
    page = page_of(request, queries.search_for(actor, chosen or None, **filters))
    context = {
        "page": page,
        "rows": _with_addresses(queries.complete(page.object_list)),
        "filters": {**filters, "cluster": chosen},
        "is_read": lambda: any(each.listed_at for each in access.seen_by(actor) if chosen in ("", each.name)),
        "namespaces": queries.namespaces(actor),
        "may_change": actor.is_operator,
        "statuses": queries.STATUSES,
        "healths": queries.HEALTH_FILTERS,
    }
    return render(request, "releases/list.html", context)


def _with_addresses(releases: list[Release]) -> list[tuple[Release, str]]:
    """As `get_absolute_url` gives them. Reversing each would take a tenth of the page's time."""
    base = reverse("releases")
    return [(each, base + quote(f"/{each.cluster_id}/{each.namespace}/{each.name}")) for each in releases]


@_of_release
def release_page(request: PageRequest, release: Release) -> HttpResponse:
    context: dict[str, Any] = {
        "page": page_of(request, release.history),
        "drawn": list(release.history[:DRAWN_REVISIONS])[::-1],
        "operations": [
            limits.shown_to(request.user.actor, each)
            for each in operations.search(target=release.ref.key)[:RECENT_OPERATIONS]
        ],
    }
    if release.drifted:
        context["drifted"] = known_drift.of(release.ref)
    if release.held:
        context["gated"] = next((each for each in context["operations"] if _has_made(each, release)), None)
    context["is_ours"] = release.is_locked and any(_is_writing(each, release) for each in context["operations"])
    try:
        contents = Contents.read(request.user.actor, release, None, reveal=False)
        context |= {"resources": contents.resources, "notes": contents.notes}
        context["has_tests"] = bool(contents.record.tests)
    except Problem as problem:  # the history is still worth showing
        context["problem"] = problem
    return render(request, "releases/detail.html", {"release": release, **context})


def _is_writing(operation: Operation, release: Release) -> bool:
    """Then there is nothing to recover: it unlocks what it locked."""
    if release.status == "uninstalling":
        return operation.kind == uninstall.KIND.name and operation.needs_cleanup and not operation.is_finished
    return _has_made(operation, release) and not operation.is_finished


def _has_made(operation: Operation, release: Release) -> bool:
    """A rollback leaves no stamp."""
    if release.writer:
        return operation.uid.hex == release.writer
    return HelmMemo.read(operation.memo).revision == release.revision


def _revision_tab(
    request: PageRequest, template: str, release: Release, read: Callable[[Contents], Tree], **wording: str
) -> HttpResponse:
    revision, reveal = number(request.GET.get("revision"), "revision"), "reveal" in request.GET

    def shown() -> Tree:
        return read(Contents.read(request.user.actor, release, revision, reveal=reveal))

    choice = {"revision": revision or release.revision, "revealed": reveal}
    return render_tab(request, template, release, shown, **choice, **wording)


def _as_yaml(values: Tree, *, sort_keys: bool = False) -> Tree:
    return {"text": yaml.dump(values, sort_keys=sort_keys) if values else ""}


@_of_release
def values_page(request: PageRequest, release: Release) -> HttpResponse:
    if_none = "No values were supplied, so the chart's defaults apply."
    wording = {"heading": "Supplied values", "other": "computed-values", "if_none": if_none}
    return _revision_tab(request, "releases/revision.html", release, lambda each: _as_yaml(each.values), **wording)


@_of_release
def computed_values_page(request: PageRequest, release: Release) -> HttpResponse:
    template = "inspection/computed_values.html"
    return _revision_tab(request, template, release, lambda each: _as_yaml(each.computed_values, sort_keys=True))


@_of_release
def manifest_page(request: PageRequest, release: Release) -> HttpResponse:
    wording = {"heading": "Manifest", "if_none": "It has no objects."}
    return _revision_tab(request, "releases/revision.html", release, lambda each: {"text": each.manifest}, **wording)


@_of_release
def hooks_page(request: PageRequest, release: Release) -> HttpResponse:
    def read(contents: Contents) -> Tree:
        return {"hooks": [_linked(release, hook) for hook in contents.hooks]}

    return _revision_tab(request, "inspection/hooks.html", release, read)


@_of_release
def compare_page(request: PageRequest, release: Release) -> HttpResponse:
    start, end = (number(request.GET.get(name), name) for name in ("from", "to"))
    end = end or release.revision
    start = start or next((each.revision for each in release.history if each.revision < end), end)

    def read() -> Tree:
        return {"diff": revisions.diff(release.ref, start, end)}

    return render_tab(request, "inspection/compare.html", release, read, start=start, end=end)


@filtered_by("q")
@_of_release
def changes_page(request: PageRequest, release: Release) -> HttpResponse:
    def read() -> Tree:
        return {"page": page_of(request, value_history.edits(release.ref, request.GET.get("q", "")))}

    return render_tab(request, "inspection/changes.html", release, read)


def _linked(release: Release, row: Tree) -> Tree:
    """With the address of its page, in two parts so that `/logs` can go between them."""
    path = "/".join(quote(row[field], safe="") for field in ("kind", "name"))
    query = urlencode({"object_namespace": row["namespace"], "api_version": row["api_version"]})
    return {**row, "path": f"{release.get_absolute_url()}/objects/{path}", "query": query}


def _inspected(request: PageRequest, release: Release, kind: str, name: str) -> objects.Inspected:
    place = (request.GET.get(field, "") for field in ("object_namespace", "api_version"))
    return objects.Inspected(release.ref, ObjectName(kind, name, *place))


@_of_release
def object_list(request: PageRequest, release: Release) -> HttpResponse:
    words = request.GET.get("q", "").lower().split()

    def read() -> Tree:
        rows = sorted(objects.listing(release.ref, with_hooks=True), key=lambda row: WORST_FIRST.index(row["health"]))
        counts = Counter(row["health"] for row in rows)
        found = [row for row in rows if all(word in "{kind} {name} {health}".format(**row).lower() for word in words)]
        page = page_of(request, found)
        return {"counts": list(counts.items()), "page": page, "rows": [_linked(release, row) for row in page]}

    return render_tab(request, "inspection/objects.html", release, read)


@_of_release
def object_page(request: PageRequest, release: Release, kind: str, object_name: str) -> HttpResponse:
    def read() -> Tree:
        return {"object": _linked(release, _inspected(request, release, kind, object_name).describe())}

    return render_tab(request, "inspection/object.html", release, read)


@_of_release
def log_page(request: PageRequest, release: Release, kind: str, object_name: str) -> HttpResponse:
    asked = request.GET
    pod, container = asked.get("pod", ""), asked.get("container", "")
    tail = number(asked.get("tail"), "tail") or pods.DEFAULT_TAIL

    def read() -> Tree:
        inspected = _inspected(request, release, kind, object_name)
        context: Tree = {"object": _linked(release, inspected.item.summary())}
        context["pods"] = [each["metadata"]["name"] for each in inspected.its_pods]
        try:
            context["containers"] = pods.containers_for_logs(inspected.pod(pod))
            log = inspected.log(pod, container, previous="previous" in asked, tail=tail)
        except Problem as problem:  # another pod or container may have one
            return {**context, "no_log": problem}
        return {**context, "log": {**log, "log": pods.TERMINAL_CODE.sub("", log["log"])}}

    return render_tab(request, "inspection/logs.html", release, read, tail=tail, tails=sorted({*pods.TAILS, tail}))


@_of_release
def drift_page(request: PageRequest, release: Release) -> HttpResponse:
    return render_tab(request, "inspection/drift.html", release, lambda: {"drift": survey.report(release.ref)})
