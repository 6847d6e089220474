"""What a person can ask of an installation. Pages and API routes both come through here."""

import uuid
from dataclasses import replace

from project.accounts import scopes_gate
from project.accounts.roles import ALL_NAMESPACES, Actor, Role
from project.clusters import access
from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.errors import Conflict, Invalid, NotFound
from project.common.targets import Target
from project.common.trees import Tree, digest, merge
from project.controls.changes import PlannedChange
from project.kube import api_warnings
from project.kube.client import KubeClient
from project.operations import kinds, previews
from project.operations.planning import CREATE, UPDATE, ObjectChange, Plan
from project.storage import keys
from project.storage.transactions import storable
from releases_app.helm import manifests
from releases_app.installations import crd, masking, resources
from releases_app.installations.desired.manifest import reading
from releases_app.installations.desired.manifest.model import KIND
from releases_app.installations.desired.manifest.normalising import check_template
from releases_app.installations.observed.live import Live
from releases_app.installations.operations.apply_templates import TEMPLATES
from releases_app.installations.operations.common import SUPERSEDE_KEY
from releases_app.installations.operations.delete import DELETE
from releases_app.installations.operations.requests import InstallationRequest
from releases_app.installations.operations.rollout import ROLLOUT, rehearse
from releases_app.installations.plan import shown
from releases_app.installations.plan.deletion import plan_deletion
from releases_app.installations.plan.shown import InstallationPlan, require_accepted
from releases_app.installations.service import queries
from releases_app.specs.history import Step

DATA_STAYS_LOST = "This creates the installation again. Data on volumes that were deleted with it does not come back."
TEMPLATES_WAIT = "A changed template reaches an installation with that installation's next rollout."


class InstallationChange(PlannedChange[InstallationRequest]):
    def require_possible(self, plan: Plan) -> None:
        require_accepted(plan.refusals)


def applying(actor: Actor, manifest: str | Tree, namespace: str = "") -> InstallationChange:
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
            return _rolling(actor, client, "Update" if live else "Create", document, templates=given)
    return _templates_only(actor, client, documents, found)


def planned_manifest(actor: Actor, plan: uuid.UUID | None) -> str:
    actor.require(Role.OPERATOR, "apply an installation")
    if not plan:
        raise Invalid("`manifest` is needed, unless `plan` names a preview.")
    planned = previews.find(plan, None, ROLLOUT, TEMPLATES).request
    return "---\n".join(map(yaml.dump, filter(None, [*planned.templates, planned.manifest])))


def reconciling(actor: Actor, namespace: str, name: str) -> InstallationChange:
    """Takes up changed templates and labels, and tries again what was aborted."""
    return _editing(actor, namespace, name, "Reconcile", {})


def restarting(actor: Actor, namespace: str, name: str) -> InstallationChange:
    return _editing(actor, namespace, name, "Restart", {}, restarts=True)


def stopping(actor: Actor, namespace: str, name: str) -> InstallationChange:
    return _editing(actor, namespace, name, "Stop", {"stop": "yes"})


def starting(actor: Actor, namespace: str, name: str) -> InstallationChange:
    return _editing(actor, namespace, name, "Start", {"stop": "no"})


def going_back(actor: Actor, namespace: str, name: str) -> InstallationChange:
    client = _client(actor, "take an installation back")
    if not (completed := _existing(client, namespace, name).ledger.completed):
        raise Conflict(f"No rollout of {namespace}/{name} has completed, so there is no spec to go back to.")
    return _rolling(actor, client, "Take back", completed.manifest, pinned=completed.templates)


def reverting(actor: Actor, namespace: str, name: str, step: Step) -> InstallationChange:
    """Only the spec goes back. Labels, annotations and templates stay as they are now."""
    scopes_gate.require_unlimited(actor)
    client = _client(actor, "revert a change of an installation")
    access.require_namespace(DEFAULT, namespace)
    step.require_revertible(live := client.find(crd.path(namespace, name)))
    if not step.before:
        return deleting(actor, namespace, name)
    if live:
        manifest = {**resources.manifest_of(live), "spec": step.before["spec"]}
        return _rolling(actor, client, "Revert", manifest, is_edit=True)
    change = _rolling(actor, client, "Recreate", step.before)
    change.plan.notes.insert(0, DATA_STAYS_LOST)
    return change


def deleting(actor: Actor, namespace: str, name: str) -> InstallationChange:
    seen = _existing(_client(actor, "delete an installation"), namespace, name)
    request = InstallationRequest(namespace=namespace, name=name)
    return _change(actor, DELETE, "Delete", request, plan_deletion(seen)[0])


def _client(actor: Actor, action: str) -> KubeClient:
    actor.require(Role.OPERATOR, action)
    queries.require_on()
    if not crd.is_served(client := access.client(DEFAULT)):
        raise Conflict("The cluster does not serve ClickHouseInstallation yet. The controller installs its CRD.")
    return client


def _existing(client: KubeClient, namespace: str, name: str) -> Live:
    access.require_namespace(DEFAULT, namespace)
    # It may go between the two reads.
    is_there = namespace and name and client.find(crd.path(namespace, name))
    if not (is_there and (seen := Live.read(client, namespace, name)).resource):
        raise NotFound(f"There is no installation {storable(name, 80)!r} in {storable(namespace, 80)!r}.")
    return seen


def _editing(
    actor: Actor, namespace: str, name: str, verb: str, edit: Tree, *, restarts: bool = False
) -> InstallationChange:
    client = _client(actor, f"{verb.lower()} an installation")
    manifest = resources.manifest_of(_existing(client, namespace, name).resource or {})
    return _rolling(actor, client, verb, merge(manifest, {"spec": edit}), restarts=restarts, is_edit=True)


def _rolling(actor: Actor, client: KubeClient, verb: str, manifest: Tree, **fields: object) -> InstallationChange:
    namespace, name = resources.place_of(manifest)
    request = InstallationRequest(namespace=namespace, name=name, manifest=manifest).but(**fields)
    with api_warnings.listening() as heard:  # also to the dry run of the resource itself
        rollout = replace(rehearse(client, request), heard=heard)
    if request.restarts and rollout.goal.installation.is_suspended:  # unlike an edit, it could not be saved
        raise Conflict(f"{namespace}/{name} is suspended. Take spec.suspend out of its manifest, then restart it.")
    plan = rollout.plan(keys.new_masker())
    if any(_differs(client, template) for template in request.templates):
        plan.also_touches = [ALL_NAMESPACES]  # an installation in any namespace may use a template
    return _change(actor, ROLLOUT, verb, request, plan)


def _change(actor: Actor, kind: kinds.Kind, verb: str, request: InstallationRequest, plan: Plan) -> InstallationChange:
    target, request = Target.installation(request.namespace, request.name), request.but(inputs=plan.inputs)
    title = f"{verb} the {target.title}"
    return InstallationChange(actor, kind, target, title, request, plan, supersede_key=SUPERSEDE_KEY)


def _differs(client: KubeClient, document: Tree) -> bool:
    live = resources.find(client, document)
    return not live or resources.rehearse(client, document, live) != resources.manifest_of(live)


def _templates_only(
    actor: Actor, client: KubeClient, documents: list[Tree], found: list[Tree | None]
) -> InstallationChange:
    if not documents:
        raise Invalid("The manifest has no installation and no template.")
    changes, before = [], [each and resources.manifest_of(each) for each in found]
    with api_warnings.listening() as heard:
        after = [resources.rehearse(client, document, live) for document, live in zip(documents, found, strict=True)]
    for old, new in zip(before, after, strict=True):
        if new != old:
            diff = manifests.diff(old and queries.masked(old), queries.masked(new))
            changes.append(ObjectChange(**shown.address(new), action=UPDATE if old else CREATE, diff=diff))
    notes = [*(note for each in documents for note in check_template(each)), TEMPLATES_WAIT]
    notes += heard.notes(keys.new_masker().text)
    plan = InstallationPlan(changes, notes=notes, inputs={"the templates": digest(before)})
    namespace, name = resources.place_of(documents[0])
    request = InstallationRequest(namespace=namespace, name=name, templates=documents, plan=plan.shown())
    title = f"Apply the template {namespace}/{name}" + (f" and {len(documents) - 1} more" if documents[1:] else "")
    return InstallationChange(actor, TEMPLATES, Target("installation-templates"), title, request, plan)
