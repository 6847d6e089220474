"""Reading and running modules, for pages and the API alike."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from modules_app.lifecycle import config_map, consent, converge, inputs, monitor, outlook, places, running
from modules_app.models import Global, Module
from modules_app.values.layers import Origin, leaves
from modules_app.values.names import GLOBAL
from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid, NotFound
from project.common.masking import Masker, boundary
from project.common.trees import Tree, digest, escape_pointer
from project.controls import reach
from project.operations import plans
from project.operations.models import Operation
from project.operations.planning import Plan
from project.storage import keys
from project.storage.transactions import writing
from releases_app.plans import clearance
from releases_app.releases import changes, options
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


def listed() -> QuerySet[Module]:
    return Module.objects.listed()


def get(name: str) -> Module:
    if not (module := Module.objects.with_state().filter(name=name).first()):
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
    boundary.open_up()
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


def plan_inputs(scope: Section) -> dict[str, str]:
    shared = Global.get()
    if isinstance(scope, Global):
        return {"the global values": digest(shared.values)}
    release = changes.inputs(places.release_of(scope.name).history())
    return {**release, "the module": digest(inputs.values(shared, scope), scope.files)}


def preview_run(actor: Actor, name: str, *, afresh: bool = False) -> Tree:
    scope = runnable(actor, name, afresh=afresh)
    planned_inputs, (plan, request) = plan_inputs(scope), _plan_of_run(scope, afresh)
    kind = converge.KIND if isinstance(scope, Global) else running.kind_for(scope)
    return plans.keep(kind, scope.target, request, planned_inputs | plan.inputs, plan.shown())


def _plan_of_run(scope: Section, afresh: bool) -> tuple[Plan, Tree]:
    masker = keys.new_masker()
    if isinstance(scope, Global):
        found = outlook.of(config_map.read(), GLOBAL, masker)
        note = "Global beforeAll hooks run, then every enabled module, then afterAll. Only changes are applied."
        found.plan.notes.insert(0, note)
        return found.plan, {consent.SHOWN_REMOVALS: found.removals}
    plan = outlook.of_run(Global.get(), scope, masker, force=True)
    if afresh:
        paths = sorted({"/".join(["", *entry["path"]]) for entry in scope.patches})
        plan.notes.insert(
            0, f"These values are forgotten, unless a hook sets them again: {', '.join(paths) or 'none'}."
        )
        plan.unknowns += ["The plan takes those values as they are now. A loss without them waits."] * bool(paths)
    return plan, {"afresh": afresh}


def run(
    actor: Actor,
    name: str,
    plan: uuid.UUID | None = None,
    *,
    afresh: bool = False,
    overrides: dict[str, str] | None = None,
    accept_refusals: Sequence[str] | None = None,
) -> Operation:
    """Running `global` reloads all modules."""
    scope, cause = runnable(actor, name), f"Requested by {actor.name}."
    if (overrides := checklist.checked_overrides(actor, overrides)) and not (
        isinstance(scope, Module) and scope.is_guarded
    ):
        raise Invalid(f"{name} is not a guarded module, so it has no premises to override.")
    agreed: Tree = {clearance.ACCEPTED: options.accepted(accept_refusals)}
    if plan:
        kept = plans.find(plan, converge.KIND if isinstance(scope, Global) else running.KIND, scope.target)
        plans.require_fresh(kept.inputs, plan_inputs(scope))
        plans.require_fresh(kept.inputs, _plan_of_run(scope, False)[0].inputs)
        afresh = afresh or bool(kept.request.get("afresh"))
        agreed |= {key: value for key, value in kept.request.items() if key != "afresh"}
    foreseen = reach.foresee(running.KIND, scope.target, lambda: _plan_of_run(scope, False)[0].shown())
    with writing():
        if isinstance(scope := runnable(actor, name, afresh=afresh), Module):
            checklist.audit_overrides(actor, scope.target, overrides)
            return running.request(
                Global.get(),
                scope,
                cause,
                force=True,
                afresh=afresh,
                overrides=overrides,
                agreed=agreed,
                actor=actor,
                namespaces=foreseen.namespaces,
            )
        converge.ask_for_reload()
        return converge.request(cause, actor, agreed=agreed, namespaces=foreseen.namespaces)


def runnable(actor: Actor, name: str, *, afresh: bool = False) -> Section:
    actor.require(Role.OPERATOR, "run a module")
    if isinstance(module := section(name), Module):
        if module.is_held:
            raise Conflict(f"The module {name} cannot run: {module.error or 'its folder or its settings are missing.'}")
        if module.stopped_in:  # it would run with the settings from before
            raise Conflict(f"The module {name} cannot run by itself. {module.trouble}")
        if not module.enabled:
            raise Conflict(f"The module {name} is not enabled. {module.reason}")
    elif afresh:
        raise Invalid("Only a module can be run afresh. To forget a global hook's values, rename its file.")
    return module
