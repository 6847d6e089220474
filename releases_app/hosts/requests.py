"""What a person can ask of an installation. Pages and API routes both come through here."""

import uuid
from dataclasses import dataclass

from django.conf import settings

from project.accounts.roles import ALL_NAMESPACES, Actor, Role
from project.clusters import access, confinement
from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.errors import Conflict, ControllerOff, Invalid, NotFound, StalePlan
from project.common.trees import Tree, digest, merge
from project.controls import approvals
from project.kube.client import KubeClient
from project.operations import kinds, plans
from project.operations.models import Operation
from project.operations.planning import namespaces_of
from project.storage import keys
from project.storage.transactions import storable
from releases_app.helm import manifests
from releases_app.hosts import crd, masking, operations, previewing, resources
from releases_app.hosts.manifest import reading
from releases_app.hosts.manifest.model import KIND
from releases_app.hosts.manifest.normalising import check_template
from releases_app.hosts.rollout import deleting as deletion
from releases_app.hosts.rollout import planning, scene

TEMPLATES_WAIT = "A changed template reaches an installation with that installation's next rollout."


@dataclass(frozen=True)
class Change:
    """A request that has been checked and planned. Nothing is written before `submit`."""

    actor: Actor
    kind: kinds.Kind
    title: str
    request: Tree
    inputs: dict[str, str]
    plan: Tree

    def preview(self) -> Tree:
        return plans.keep(self.kind, operations.target(self.kind, self.request), self.request, self.inputs, self.plan)

    def submit(self, plan: uuid.UUID | None = None, *, asks: bool = False) -> Operation:
        """`plan` names a preview of the same request. The losses that it showed are approved, unless this `asks`."""
        shown = []
        if plan:
            kept = plans.find(plan, self.kind, operations.target(self.kind, self.request))
            plans.require_fresh(kept.inputs, self.inputs)
            shown = kept.request.pop(plans.SHOWN_LOSSES, [])
            if kept.request != self.request:
                raise StalePlan("The plan is stale: it was previewed for another change. Preview again.")
        planning.require_accepted(self.plan["refusals"])
        target = operations.target(self.kind, self.request)
        is_planned = bool(plan) or approvals.is_needed(self.kind, target, namespaces_of(self.plan))
        request = {
            **self.request,
            "inputs": self.inputs,
            "is_planned": is_planned,
            plans.SHOWN_LOSSES: [] if asks else shown,
        }
        return operations.submit(self.kind, self.title, request, actor=self.actor, plan=self.plan)


def is_on() -> bool:
    return "installations" in settings.CONTROLLERS


def require_on() -> None:
    if not is_on():
        raise ControllerOff("The installations controller is off. Add `installations` to QUARTERDECK_CONTROLLERS.")


def masked(manifest: Tree) -> Tree:
    return masking.manifest(keys.new_masker(), manifest)


def templates() -> list[Tree]:
    require_on()
    client = access.client(DEFAULT).unrestricted
    found = resources.templates(client) if crd.is_served(client) else []
    return [masked(each) for each in found if confinement.sees(DEFAULT, each["metadata"]["namespace"])]


def applying(actor: Actor, manifest: str | Tree, namespace: str = "") -> Change:
    client = _client(actor, "apply an installation")
    documents, found = [], []
    for document in reading.read(manifest, namespace):
        access.require_namespace(DEFAULT, document["metadata"]["namespace"])
        found.append(live := resources.find(client, document))
        masker = keys.new_masker()
        masking.manifest(masker, resources.manifest_of(live or document | {"spec": {}}))
        documents.append(masker.restore(document))
    given = [each for each in documents if each["kind"] != KIND]
    for document, live in zip(documents, found, strict=True):
        if document["kind"] == KIND:
            return _rolling(actor, client, "Update" if live else "Create", document, {"templates": given})
    return _templates_only(actor, client, documents, found)


def planned_manifest(actor: Actor, plan: uuid.UUID | None) -> str:
    actor.require(Role.OPERATOR, "apply an installation")
    if not plan:
        raise Invalid("`manifest` is needed, unless `plan` names a preview.")
    planned = plans.request_of(plan, operations.ROLLOUT, operations.TEMPLATES)
    return "---\n".join(map(yaml.dump, filter(None, [*planned["templates"], planned.get("manifest")])))


def reconciling(actor: Actor, namespace: str, name: str) -> Change:
    """Takes up changed templates and labels, and tries again what was aborted."""
    return _editing(actor, namespace, name, "Reconcile", {})


def restarting(actor: Actor, namespace: str, name: str) -> Change:
    return _editing(actor, namespace, name, "Restart", {}, restarts=True)


def stopping(actor: Actor, namespace: str, name: str) -> Change:
    return _editing(actor, namespace, name, "Stop", {"stop": "yes"})


def starting(actor: Actor, namespace: str, name: str) -> Change:
    return _editing(actor, namespace, name, "Start", {"stop": "no"})


def going_back(actor: Actor, namespace: str, name: str) -> Change:
    client = _client(actor, "take an installation back")
    if not (completed := _existing(client, namespace, name).ledger.completed):
        raise Conflict(f"No rollout of {namespace}/{name} has completed, so there is no spec to go back to.")
    return _rolling(actor, client, "Take back", completed.manifest, {"pinned": completed.templates})


def deleting(actor: Actor, namespace: str, name: str) -> Change:
    seen = _existing(_client(actor, "delete an installation"), namespace, name)
    title, request = f"Delete the installation {namespace}/{name}", {"namespace": namespace, "name": name}
    return Change(actor, operations.DELETE, title, request, deletion.inputs(seen), deletion.plan(seen))


def _client(actor: Actor, action: str) -> KubeClient:
    actor.require(Role.OPERATOR, action)
    require_on()
    if not crd.is_served(client := access.client(DEFAULT)):
        raise Conflict("The cluster does not serve ClickHouseInstallation yet. The controller installs its CRD.")
    return client


def _existing(client: KubeClient, namespace: str, name: str) -> scene.Scene:
    access.require_namespace(DEFAULT, namespace)
    # It may go between the two reads.
    is_there = namespace and name and client.find(crd.path(namespace, name))
    if not (is_there and (seen := scene.read(client, namespace, name)).resource):
        raise NotFound(f"There is no installation {storable(name, 80)!r} in {storable(namespace, 80)!r}.")
    return seen


def _editing(actor: Actor, namespace: str, name: str, verb: str, edit: Tree, *, restarts: bool = False) -> Change:
    client = _client(actor, f"{verb.lower()} an installation")
    manifest = resources.manifest_of(_existing(client, namespace, name).resource or {})
    return _rolling(actor, client, verb, merge(manifest, {"spec": edit}), {"restarts": restarts, "is_edit": True})


def _rolling(actor: Actor, client: KubeClient, verb: str, manifest: Tree, more: Tree) -> Change:
    namespace, name = resources.place_of(manifest)
    request = {"namespace": namespace, "name": name, "manifest": manifest, "templates": [], **more}
    plan = previewing.plan(client, request)
    if request.get("restarts") and plan.wanted.installation.is_suspended:  # unlike an edit, it could not be saved
        raise Conflict(f"{namespace}/{name} is suspended. Take spec.suspend out of its manifest, then restart it.")
    title = f"{verb} the installation {namespace}/{name}"
    shown = plan.shown(keys.new_masker())
    if any(_differs(client, template) for template in request["templates"]):
        shown["also_touches"] = [ALL_NAMESPACES]  # an installation in any namespace may use a template
    return Change(actor, operations.ROLLOUT, title, request, plan.inputs, shown)


def _differs(client: KubeClient, document: Tree) -> bool:
    live = resources.find(client, document)
    return not live or resources.rehearse(client, document, live) != resources.manifest_of(live)


def _templates_only(actor: Actor, client: KubeClient, documents: list[Tree], found: list[Tree | None]) -> Change:
    if not documents:
        raise Invalid("The manifest has no installation and no template.")
    changes, before = [], [each and resources.manifest_of(each) for each in found]
    for document, live, old in zip(documents, found, before, strict=True):
        if (new := resources.rehearse(client, document, live)) != old:
            diff = manifests.diff(old and masked(old), masked(new))
            changes.append(
                {**planning.address(new), "action": "update" if old else "create", "restarts": False, "diff": diff}
            )
    plan = planning.outline(
        None, changes, [], [], [*(note for each in documents for note in check_template(each)), TEMPLATES_WAIT]
    )
    namespace, name = resources.place_of(documents[0])
    request = {"namespace": namespace, "name": name, "templates": documents, "plan": plan}
    title = f"Apply the template {namespace}/{name}" + (f" and {len(documents) - 1} more" if documents[1:] else "")
    return Change(actor, operations.TEMPLATES, title, request, {"the templates": digest(before)}, plan)
