"""Reading and steering modules, for pages and the API alike."""

import uuid

from django.db.models import QuerySet

from modules_app.folders.chart import has_chart
from modules_app.lifecycle import deployment, inputs, places, running
from modules_app.models import Global, Module
from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, NotFound
from project.common.trees import Tree, digest
from project.operations import plans
from project.operations.models import Operation
from project.storage import keys
from project.storage.transactions import writing
from releases_app.helm import plans as helm_plans
from releases_app.helm.commands import Helm
from releases_app.helm.records import Header
from releases_app.releases import changes
from releases_app.releases.service import limited


def modules() -> QuerySet[Module]:
    found = Module.objects.select_related("operation").prefetch_related("hooks")
    return found.defer("operation__request", "operation__plan", "operation__memo")


def get(name: str) -> Module:
    if not (module := modules().filter(name=name).first()):
        raise NotFound(f"There is no module named {name!r}.")
    return module


def values(actor: Actor, module: Module, *, reveal: bool) -> Tree:
    """What its hooks get in `VALUES_PATH`."""
    effective = inputs.values(Global.get(), module)
    if reveal:
        actor.require(Role.ADMIN, "reveal secrets")
        audit.record(actor, "module.reveal", module.target)
        return effective
    masked: Tree = keys.new_masker().values(effective)
    return masked


def preview_run(actor: Actor, name: str) -> Tree:
    module = runnable(actor, name)
    release, masker = places.release_of(name), keys.new_masker()
    history = release.history()
    planned_inputs = _plan_inputs(module, history)
    if has_chart(module.folder) and not module.in_maintenance:
        helm = Helm(release.cluster, release.namespace, release.name)
        body = limited(lambda: changes.masked(masker, lambda: deployment.preview(module, history, helm, masker)))
    else:
        body = helm_plans.compare(helm_plans.Side(), helm_plans.Side(), masker, notes=["Only its hooks run."])
    return plans.keep(running.KIND, module.target, {}, planned_inputs, body)


def run(actor: Actor, name: str, plan: uuid.UUID | None = None) -> Operation:
    module = runnable(actor, name)
    if plan:
        kept = plans.find(plan, running.KIND, module.target)
        plans.require_fresh(kept.inputs, _plan_inputs(module, places.release_of(name).history()))
    with writing():
        return running.request(Global.get(), runnable(actor, name), f"Requested by {actor.name}.", actor=actor)


def _plan_inputs(module: Module, history: list[Header]) -> dict[str, str]:
    return {**changes.inputs(history), "the module": digest(inputs.values(Global.get(), module), module.files)}


def runnable(actor: Actor, name: str) -> Module:
    actor.require(Role.OPERATOR, "run a module")
    module = get(name)
    if module.is_held:
        raise Conflict(f"The module {name} cannot run: {module.error or 'its folder or its settings are missing.'}")
    if not module.enabled:
        raise Conflict(f"The module {name} is not enabled. {module.reason}")
    return module
