import re
from collections import Counter
from urllib.parse import quote, urlencode

from django.http import HttpResponse
from django.views.decorators.http import require_http_methods, require_safe

from project.accounts import scopes
from project.common import yaml
from project.common.errors import Invalid, Problem
from project.common.trees import Tree
from project.web.pages import PageRequest, go_to, number, page_of, plan_id
from releases_app.inspection import drifting, objects, pods, repair, revisions
from releases_app.inspection.objects import ObjectName
from releases_app.releases import queries, tabs
from releases_app.releases.contents import Contents
from releases_app.releases.models import Release

WORST_FIRST = ("missing", "unhealthy", "degraded", "progressing", "unknown", "healthy", "absent")
TAILS = (100, pods.DEFAULT_TAIL, 2000, pods.MAX_TAIL)

TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def _linked(release: Release, row: Tree) -> Tree:
    """With the address of its page, in two parts so that `/logs` can go between them."""
    path = "/".join(quote(row[field], safe="") for field in ("kind", "name"))
    query = urlencode({"object_namespace": row["namespace"], "api_version": row["api_version"]})
    return {**row, "path": f"{release.get_absolute_url()}/objects/{path}", "query": query}


def _inspected(request: PageRequest, release: Release, kind: str, name: str) -> objects.Inspected:
    place = (request.GET.get(field, "") for field in ("object_namespace", "api_version"))
    return objects.Inspected(release.ref, ObjectName(kind, name, *place))


def _contents(request: PageRequest, release: Release) -> Contents:
    revision = number(request.GET.get("revision"), "revision")
    return Contents.read(request.user.actor, release, revision, reveal="reveal" in request.GET)


def _revision_choice(request: PageRequest, release: Release) -> Tree:
    revision = number(request.GET.get("revision"), "revision") or release.revision
    return {"revision": revision, "revealed": "reveal" in request.GET}


@require_safe
@scopes.aware
def object_list(request: PageRequest, **where: str) -> HttpResponse:
    release, words = queries.get(**where), request.GET.get("q", "").lower().split()

    def read() -> Tree:
        rows = sorted(objects.listing(release.ref, with_hooks=True), key=lambda row: WORST_FIRST.index(row["health"]))
        counts = Counter(row["health"] for row in rows)
        found = [row for row in rows if all(word in "{kind} {name} {health}".format(**row).lower() for word in words)]
        page = page_of(request, found)
        return {"counts": list(counts.items()), "page": page, "rows": [_linked(release, row) for row in page]}

    return tabs.render_tab(request, "inspection/objects.html", release, read)


@require_safe
@scopes.aware
def object_page(request: PageRequest, kind: str, object_name: str, **where: str) -> HttpResponse:
    release = queries.get(**where)

    def read() -> Tree:
        return {"object": _linked(release, _inspected(request, release, kind, object_name).describe())}

    return tabs.render_tab(request, "inspection/object.html", release, read)


@require_safe
@scopes.aware
def log_page(request: PageRequest, kind: str, object_name: str, **where: str) -> HttpResponse:
    release, asked = queries.get(**where), request.GET
    tail = number(asked.get("tail"), "tail") or pods.DEFAULT_TAIL

    def read() -> Tree:
        inspected = _inspected(request, release, kind, object_name)
        context: Tree = {"object": _linked(release, inspected.item.summary())}
        context["pods"] = [pod["metadata"]["name"] for pod in inspected.its_pods]
        try:
            context["containers"] = pods.containers_for_logs(inspected.pod(asked.get("pod", "")))
            log = inspected.log(
                asked.get("pod", ""), asked.get("container", ""), previous="previous" in asked, tail=tail
            )
        except Problem as problem:  # another pod or container may have one
            return {**context, "no_log": problem}
        return {**context, "log": {**log, "log": TERMINAL_CODE.sub("", log["log"])}}

    return tabs.render_tab(request, "inspection/logs.html", release, read, tail=tail, tails=sorted({*TAILS, tail}))


@require_safe
@scopes.aware
def computed_values_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)

    def read() -> Tree:
        values = revisions.computed_values(_contents(request, release))
        return {"text": yaml.dump(values, sort_keys=True) if values else ""}

    return tabs.render_tab(
        request, "inspection/computed_values.html", release, read, **_revision_choice(request, release)
    )


@require_safe
@scopes.aware
def hooks_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)

    def read() -> Tree:
        return {"hooks": [_linked(release, hook) for hook in revisions.hooks(_contents(request, release))]}

    return tabs.render_tab(request, "inspection/hooks.html", release, read, **_revision_choice(request, release))


@require_safe
@scopes.aware
def compare_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)
    start, end = (number(request.GET.get(name), name) for name in ("from", "to"))
    end = end or release.revision
    start = start or next((each.revision for each in release.history if each.revision < end), end)
    return tabs.render_tab(
        request,
        "inspection/compare.html",
        release,
        lambda: {"diff": revisions.diff(release.ref, start, end)},
        start=start,
        end=end,
    )


@require_safe
@scopes.aware
def drift_page(request: PageRequest, **where: str) -> HttpResponse:
    release = queries.get(**where)
    return tabs.render_tab(request, "inspection/drift.html", release, lambda: {"drift": drifting.report(release.ref)})


@require_http_methods(["GET", "HEAD", "POST"])
@scopes.aware
def repair_page(request: PageRequest, **where: str) -> HttpResponse:
    actor, release = request.user.actor, queries.get(**where)
    if request.method == "POST":
        change = repair.repairing(
            actor, release.ref, accept_refusals=request.POST.getlist("accept"), plan=plan_id(request)
        )
        return go_to(request, change.submit().get_absolute_url())

    def read() -> Tree:
        only = [_object_name(text) for text in request.GET.getlist("object")] or None
        return {"plan": repair.repairing(actor, release.ref, only=only).preview()}

    return tabs.render_tab(request, "inspection/repair.html", release, read)


def _object_name(text: str) -> ObjectName:
    if len(parts := text.split("/", 3)) < 2:
        raise Invalid("`object` must be a kind and a name, such as Deployment/web.")
    return ObjectName(*parts)
