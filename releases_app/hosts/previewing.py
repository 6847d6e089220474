"""The plan for a manifest that is not applied yet."""

from project.common.errors import Conflict
from project.common.trees import Tree
from project.kube.client import KubeClient
from releases_app.hosts import resources
from releases_app.hosts.manifest.normalising import check_template
from releases_app.hosts.rollout import planning, scene, snapshots


def plan(client: KubeClient, request: Tree) -> planning.Plan:
    seen = scene.read(client, request["namespace"], request["name"])
    if scene.is_going(seen.resource):
        raise Conflict(f"{seen.namespace}/{seen.name} is being deleted.")
    for template in request["templates"]:
        check_template(template)
    given = [resources.rehearse(client, each, resources.find(client, each)) for each in request["templates"]]
    templates = request.get("pinned")
    if templates is None:
        templates = resources.with_templates(resources.templates(client), given)
    restart = "preview" if request.get("restarts") else ""
    snapshots.take(seen, request["manifest"], templates)  # its messages name the field better than the cluster's
    manifest = resources.rehearse(client, request["manifest"], seen.resource)
    return planning.make(snapshots.take(seen, manifest, templates, restart=restart), seen)
