"""A dogu's objects before and after a change. An upgrade is tried on the live Deployment: edits show as undone."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from project.common.errors import Problem
from project.common.trees import Tree, merge
from project.kube.client import JSON, KubeClient
from project.kube.errors import ApiError
from releases_app.dogus import image
from releases_app.dogus.desired import ecosystem, network, objects
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import configuration, live_objects, network_policies
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.plan import actions
from releases_app.helm import differences
from releases_app.helm.manifests import Rendered
from releases_app.helm.sides import Side


def of_change(client: KubeClient, spec: Spec, seen: Namespace, target: Descriptor) -> tuple[Side, Side, list[str]]:
    """With notes on what the two sides cannot show."""
    live, claim = seen.deployments.get(spec.name), seen.claims.get(spec.name)
    platform = configuration.platform(client, spec.namespace, live)
    facts = image.facts_from_cluster(client, spec.resource, target)
    before, after = _sides(spec, seen, objects.desired(spec.resource, target, facts, claim, platform))
    now = network_policies.read(client, seen, platform)
    policies, with_routes = (
        network.changes(spec.resource, target, now, has_routes=has_routes)
        for has_routes in (bool(target.exposed_ports), True)
    )
    notes = [*_notes(target, platform), *policies.notes]
    notes += (
        f"If the image serves web pages, the {network.KIND} {each['metadata']['name']} is made, to let the gateway in."
        for each in with_routes.made
        if each not in policies.made
    )
    before = replace(before, objects=[*before.objects, *map(leaving, policies.spent)])
    after = replace(after, objects=[*after.objects, *(Rendered(each, spec.namespace, "") for each in policies.made)])
    if live and actions.is_upgrade(spec, seen):
        try:
            before, after = _with_live_deployment(client, spec, target, live, (before, after))
        except Problem as problem:
            if problem.transient:
                raise
            notes.append(f"The diff is between the descriptors, as the dry run of the Deployment failed. {problem}")
    elif not live:
        with suppress(ApiError):  # only for its warnings: the install first makes what the Deployment needs
            live_objects.rehearse_creation(client, spec, _deployment(after))
    return before, after, notes


def of_going_back(spec: Spec, seen: Namespace, installed: Descriptor) -> tuple[Side, Side]:
    return _sides(spec, seen, _plainly(spec, seen, installed))


def leaving(live: Tree) -> Rendered:
    body = {key: live[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": live["metadata"]["name"]}}
    return Rendered(body, live["metadata"]["namespace"], "")


def _notes(target: Descriptor, platform: ecosystem.Ecosystem) -> Iterator[str]:
    yield "The Service's ports and web routes, and the manifests in the image, are known only once the image is read."
    yield f"Its state is written to the ConfigMap {ecosystem.HEALTH_MAP}, which is made if it is absent."
    if ports := ", ".join(f"{each.container}/{each.type}" for each in target.exposed_ports):
        yield f"Its Service asks Cloudogu's service discovery, if that runs, to open {ports} to the outside."
    yield from ecosystem.notes(platform)


def _plainly(spec: Spec, seen: Namespace, described: Descriptor) -> list[Tree]:
    """What is there now need not have what the resource asks for by now."""
    resource = merge(spec.resource, {"spec": {"resources": None, "additionalMounts": None}})
    return objects.desired(resource, described, objects.ImageFacts(), seen.claims.get(spec.name))


def _sides(spec: Spec, seen: Namespace, wanted: list[Tree]) -> tuple[Side, Side]:
    record = seen.record(spec.name)
    running = (record.applied or record.installed) if spec.name in seen.deployments else None
    present = _plainly(spec, seen, running) if running else []
    kept = [body for body in present if body["kind"] not in {each["kind"] for each in wanted}]
    before, after = ([Rendered(body, spec.namespace, "") for body in side] for side in (present, [*wanted, *kept]))
    return Side(before), Side(after)


def _with_live_deployment(
    client: KubeClient, spec: Spec, target: Descriptor, live: Tree, sides: tuple[Side, Side]
) -> list[Side]:
    wanted = objects.marked(_deployment(sides[1]), target.version, "(a new mark)")
    address = live_objects.path(live_objects.DEPLOYMENT, spec.namespace, spec.name)
    outcome = client.send("PUT", address, live_objects.replacement(live, wanted), JSON, {"dryRun": "All"})
    return [_with(side, body, spec) for side, body in zip(sides, (live, outcome), strict=True)]


def _deployment(side: Side) -> Tree:
    return next(item.body for item in side.objects if item.kind == live_objects.DEPLOYMENT)


def _with(side: Side, deployment: Tree, spec: Spec) -> Side:
    body = {**differences.comparable(deployment), "apiVersion": "apps/v1", "kind": live_objects.DEPLOYMENT}
    others = [item for item in side.objects if item.kind != live_objects.DEPLOYMENT]
    return replace(side, objects=[*others, Rendered(body, spec.namespace, "")])
