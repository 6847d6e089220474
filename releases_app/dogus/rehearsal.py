"""What an upgrade makes of a dogu's live Deployment, by a dry run. Edits that were made to it show as undone."""

from dataclasses import replace

from project.common.trees import Tree, merge
from project.kube.client import JSON, KubeClient
from releases_app.dogus import applying, image, objects
from releases_app.dogus.descriptor import Descriptor
from releases_app.dogus.record import pin
from releases_app.dogus.spec import Spec
from releases_app.helm import differences, plans
from releases_app.helm.manifests import Rendered


def with_live_deployment(
    client: KubeClient, spec: Spec, target: Descriptor, live: Tree, sides: tuple[plans.Side, plans.Side]
) -> list[plans.Side]:
    wanted = objects.desired(spec.resource, target, image.facts_from_cluster(client, spec.resource, target))[-1]
    wanted = merge(wanted, {"spec": {"template": {"metadata": {"annotations": {applying.CHANGE: "(a new mark)"}}}}})
    pin(wanted, target.version)
    address = applying.path(applying.DEPLOYMENT, spec.namespace, spec.name)
    outcome = client.send("PUT", address, applying.replacement(live, wanted), JSON, {"dryRun": "All"})
    return [_with(side, body, spec) for side, body in zip(sides, (live, outcome), strict=True)]


def _with(side: plans.Side, deployment: Tree, spec: Spec) -> plans.Side:
    body = {**differences.comparable(deployment), "apiVersion": "apps/v1", "kind": applying.DEPLOYMENT}
    others = [item for item in side.objects if item.kind != applying.DEPLOYMENT]
    return replace(side, objects=[*others, Rendered(body, spec.namespace, "")])
