"""Reading and running modules, for pages and the API alike."""

import uuid
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from modules_app.lifecycle import converge, inputs, monitor, places, previews, running
from modules_app.models import Global, Module
from modules_app.values.layers import Origin, leaves
from modules_app.values.names import GLOBAL
from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid, NotFound
from project.common.masking import Masker
from project.common.trees import Tree, digest, escape_pointer
from project.operations import plans
from project.operations.models import Operation
from project.storage import keys
from project.storage.transactions import writing
from releases_app.helm.commands import Helm
from releases_app.releases import changes
from releases_app.releases.service import limited
from releases_app.upgrades import checklist

Section = Module | Global


@dataclass(frozen=True)
class EffectiveValue:
    parts: tuple[str, ...]
    value: Any
    origin: Origin

    @property
    def path(self) -> str:
        return "".join(f"/{escape_pointer(part)}" for part in self.parts)


def modules() -> QuerySet[Module]:
    found = Module.objects.select_related("operation").prefetch_related("hooks")
    return found.defer("operation__request", "operation__plan", "operation__memo")


def listed() -> QuerySet[Module]:
    """Without their values, which can be large and have to be decrypted. Every page reads these."""
    return modules().defer("file_values", "schemas", "config_values", "patches", "met_in_secrets")


def get(name: str) -> Module:
    if not (module := modules().filter(name=name).first()):
        raise NotFound(f"There is no module named {name!r}.")
    return module


def section(name: str) -> Section:
    """A module, or under the name `global` what all of them share."""
    return Global.get() if name == GLOBAL and places.is_configured() else get(name)


def masker_unless(actor: Actor, target: str, *, reveal: bool) -> Masker | None:
    if not reveal:
        return keys.new_masker()
    actor.require(Role.ADMIN, "reveal secrets")
    audit.record(actor, "module.reveal", target)
    return None


def values(actor: Actor, scope: Section, *, reveal: bool) -> Tree:
    """What its hooks get in `VALUES_PATH`."""
    shared, masker = Global.get(), masker_unless(actor, scope.target, reveal=reveal)
    effective = inputs.values(shared, scope)
    shown: Tree = masker.learn_secrets(inputs.secrets(shared, scope)).values(effective) if masker else effective
    return shown


def with_origins(scope: Section, shown: Tree) -> list[EffectiveValue]:
    layers = {GLOBAL: Global.get().layers, scope.key: scope.layers}
    supplied = Origin("quarterdeck", "Quarterdeck")
    return [
        EffectiveValue(
            path, value, supplied if path == (GLOBAL, inputs.ENABLED_MODULES) else layers[path[0]].origin(path[1:])
        )
        for path, value in leaves(shown)
        if len(path) > 1
    ]


def drift(name: str) -> list[Tree]:
    """Asks the cluster now."""
    module = get(name)
    return monitor.check(module) if monitor.is_monitored(module) else []


def render(shared: Global, module: Module, masker: Masker, *, force: bool) -> Tree:
    release = places.release_of(module.name)

    def compute() -> Tree:
        helm = Helm(release.cluster, release.namespace, release.name)
        return previews.of_run(shared, module, helm, masker, force=force)

    return limited(lambda: changes.masked(masker, compute))


def plan_inputs(scope: Section) -> dict[str, str]:
    shared = Global.get()
    if isinstance(scope, Global):
        return {"the global values": digest(shared.values)}
    release = changes.inputs(places.release_of(scope.name).history())
    return {**release, "the module": digest(inputs.values(shared, scope), scope.files)}


def preview_run(actor: Actor, name: str, *, afresh: bool = False) -> Tree:
    scope, masker = runnable(actor, name, afresh=afresh), keys.new_masker()
    planned_inputs = plan_inputs(scope)
    if isinstance(scope, Global):
        note = "Global beforeAll hooks run, then every enabled module, then afterAll. Only changes are applied."
        return plans.keep(converge.KIND, scope.target, {}, planned_inputs, previews.nothing(masker, note))
    body = render(Global.get(), scope, masker, force=True)
    if afresh:
        paths = sorted({"/".join(["", *entry["path"]]) for entry in scope.patches})
        body["notes"].insert(
            0, f"These values are forgotten, unless a hook sets them again: {', '.join(paths) or 'none'}."
        )
    return plans.keep(running.kind_for(scope), scope.target, {"afresh": afresh}, planned_inputs, body)


def run(
    actor: Actor,
    name: str,
    plan: uuid.UUID | None = None,
    *,
    afresh: bool = False,
    overrides: dict[str, str] | None = None,
) -> Operation:
    """Running `global` reloads all modules."""
    scope, cause = runnable(actor, name), f"Requested by {actor.name}."
    if (overrides := checklist.checked_overrides(actor, overrides)) and not (
        isinstance(scope, Module) and scope.is_guarded
    ):
        raise Invalid(f"{name} is not a guarded module, so it has no premises to override.")
    if plan:
        kept = plans.find(plan, converge.KIND if isinstance(scope, Global) else running.KIND, scope.target)
        plans.require_fresh(kept.inputs, plan_inputs(scope))
        afresh = afresh or bool(kept.request.get("afresh"))
    with writing():
        if isinstance(scope := runnable(actor, name, afresh=afresh), Module):
            checklist.audit_overrides(actor, scope.target, overrides)
            return running.request(
                Global.get(), scope, cause, force=True, afresh=afresh, overrides=overrides, actor=actor
            )
        converge.ask_for_reload()
        return converge.request(cause, actor)


def runnable(actor: Actor, name: str, *, afresh: bool = False) -> Section:
    actor.require(Role.OPERATOR, "run a module")
    if isinstance(module := section(name), Module):
        if module.is_held:
            raise Conflict(f"The module {name} cannot run: {module.error or 'its folder or its settings are missing.'}")
        if not module.enabled:
            raise Conflict(f"The module {name} is not enabled. {module.reason}")
    elif afresh:
        raise Invalid("Only a module can be run afresh. To forget a global hook's values, rename its file.")
    return module
