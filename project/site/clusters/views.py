"""The forms are sent by htmx, so a refused kubeconfig stays in the browser and never has to be sent back."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from project.accounts.roles import Role
from project.administration import clusters
from project.clusters import access
from project.clusters.models import Cluster, Credentials
from project.storage.transactions import writing
from project.web import authorship, newer_edits
from project.web.filters import filtered_by, matching
from project.web.form_fields import Credential, Text
from project.web.pages import PageRequest, go_to, posted


@require_http_methods(["GET", "HEAD", "POST"])
@filtered_by("q", statuses=("connected", "connecting", "unreachable"))
def cluster_list(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        names = ("name", "kubeconfig", "context", "namespaces", "labels")
        fields = {field: request.POST.get(field, "") for field in names}
        return go_to(request, clusters.register(request.user.actor, **fields).get_absolute_url())
    found = matching(request, access.every(), lambda cluster: f"{cluster.name} {cluster.server} {cluster.labels_text}")
    return render(request, "clusters/list.html", {"clusters": found})


@require_http_methods(["GET", "HEAD", "POST"])
def cluster_page(request: PageRequest, name: str) -> HttpResponse:
    if request.method == "POST":
        text, context = posted(request, "kubeconfig", "context")
        kubeconfig = text if text.strip() else None
        namespaces, labels = request.POST.get("namespaces"), request.POST.get("labels")
        request.user.actor.require(Role.ADMIN, "change a cluster")
        with writing():
            newer_edits.refuse(request, _state(access.get(name)))
            changed = clusters.change(
                request.user.actor, name, kubeconfig=kubeconfig, context=context, namespaces=namespaces, labels=labels
            )
        messages.success(request, "Saved.")
        return go_to(request, changed.get_absolute_url())
    cluster = access.get(name)
    shown = {"cluster": cluster, "unfinished": clusters.unfinished_operations(name), "state": lambda: _state(cluster)}
    is_uploaded = Credentials.objects.filter(cluster=cluster).exists()
    return render(request, "clusters/detail.html", {**shown, "is_uploaded": is_uploaded})


def _state(cluster: Cluster) -> newer_edits.State:
    credentials = Credentials.objects.filter(cluster=cluster).first()
    fields = {
        "kubeconfig": Credential("Kubeconfig", credentials and credentials.kubeconfig),
        "namespaces": Text("Namespaces", ", ".join(cluster.namespaces)),
        "labels": Text("Labels", cluster.labels_text),
    }
    return newer_edits.State(fields, authorship.audited(cluster.name, "cluster.change", "cluster.register"))


@require_POST
def remove(request: PageRequest, name: str) -> HttpResponse:
    clusters.remove(request.user.actor, name)
    messages.success(request, f"The cluster {name} is forgotten. Nothing in it was touched.")
    return go_to(request, reverse("clusters"))
