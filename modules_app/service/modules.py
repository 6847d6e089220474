"""Reading and running modules, for pages and the API alike."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import QuerySet

from modules_app.config import config_map, inputs, places
from modules_app.controller import drift_checks
from modules_app.models import Global, Module
from modules_app.operations import converge, run_module
from modules_app.operations.requests import ConvergeRequest, RunRequest
from modules_app.plan import all_modules
from modules_app.sources import pins
from modules_app.values.layers import Origin
from modules_app.values.names import ENABLED_MODULES, GLOBAL
from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid, NotFound
from project.common.masking import Masker, boundary
from project.common.targets import Target
from project.common.trees import Tree, digest, leaves, pointer
from project.controls.changes import Change
from project.operations import kinds, previews
from project.operations.kinds import R
from project.operations.models import Operation
from project.operations.planning import Plan
from project.storage import keys
from releases_app.guards import checklist
from releases_app.releases import desired
from releases_app.releases.plan import common

Section = Module | Global


@dataclass(frozen=True)
class EffectiveValue:
    parts: tuple[str, ...]
    value: Any
    origin: Origin

    @property
    def path(self) -> str:
        return pointer(self.parts)


def listed() -> QuerySet[Module]:
    return Module.objects.listed()


def get(name: str) -> Module:
    if not (module := Module.objects.with_state().filter(name=name).first()):
        raise NotFound(f"There is no module named {name!r}.")
    return module


def version_of(module: Module) -> pins.Pin | None:
    """Of its source, if it has one."""
    history = pins.loaded(module.source) if module.source else []
    return next((each for each in history if each.digest == module.source_digest), None)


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
        EffectiveValue(path, value, supplied if path == (GLOBAL, ENABLED_MODULES) else layers[path[0]].origin(path[1:]))
        for path, value in leaves(shown)
        if len(path) > 1
    ]


def drift(name: str) -> list[Tree]:
    """Asks the cluster now."""
    module = get(name)
    return drift_checks.check(module) if drift_checks.is_monitored(module) else []


def plan_inputs(scope: Section) -> dict[str, str]:
    shared = Global.get()
    if isinstance(scope, Global):
        return {"the global values": digest(shared.values)}
    release = common.inputs(places.release_of(scope.name).history())
    return {**release, "the module": digest(inputs.values(shared, scope), scope.files)}


class ModuleChange(Change[R]):
    @property
    def is_planned_at_once(self) -> bool:
        return bool(self.named)


@dataclass
class Rerun(ModuleChange[RunRequest]):
    module: Module

    def draw_up(self) -> tuple[Plan, RunRequest]:
        before = plan_inputs(self.module)
        plan = all_modules.of_run(Global.get(), self.module, keys.new_masker(), force=True)
        if self.request.afresh:
            paths = sorted({"/".join(["", *entry["path"]]) for entry in self.module.patches})
            forgotten = ", ".join(paths) or "none"
            plan.notes.insert(0, f"These values are forgotten, unless a hook sets them again: {forgotten}.")
            plan.unknowns += ["The plan takes those values as they are now. A loss without them waits."] * bool(paths)
        return replace(plan, inputs=before | plan.inputs), self.request

    def start(self, request: RunRequest, plan: Plan | None, namespaces: Collection[str]) -> Operation:
        module = runnable(self.actor, request.module)  # as this transaction sees it
        assert isinstance(module, Module)
        return run_module.request(
            Global.get(), module, self.cause, force=True, asked=request, actor=self.actor, namespaces=namespaces
        )


class Reload(ModuleChange[ConvergeRequest]):
    def draw_up(self) -> tuple[Plan, ConvergeRequest]:
        before = plan_inputs(Global.get())
        plan = (found := all_modules.of(config_map.read(), GLOBAL, keys.new_masker())).plan
        note = "Global beforeAll hooks run, then every enabled module, then afterAll. Only changes are applied."
        plan = replace(plan, notes=[note, *plan.notes], inputs=before | plan.inputs)
        return plan, self.request.but(shown_removals=found.removals)

    def start(self, request: ConvergeRequest, plan: Plan | None, namespaces: Collection[str]) -> Operation:
        converge.ask_for_reload()
        return converge.request(self.cause, self.actor, agreed=request, namespaces=namespaces)


def rerunning(
    actor: Actor,
    name: str,
    plan: uuid.UUID | None = None,
    *,
    afresh: bool = False,
    overrides: dict[str, str] | None = None,
    accept_refusals: Sequence[str] | None = None,
) -> Change:
    """Running `global` reloads all modules."""
    scope, cause = runnable(actor, name, afresh=afresh), f"Requested by {actor.name}."
    overrides, target = checklist.checked_overrides(actor, overrides), Target.parse(scope.target)
    if overrides and not (isinstance(scope, Module) and scope.is_guarded):
        raise Invalid(f"{name} is not a guarded module, so it has no premises to override.")
    kind: kinds.Kind = run_module.kind_for(scope) if isinstance(scope, Module) else converge.KIND
    if named := previews.find(plan, target, kind) if plan else None:
        previews.require_fresh(named.inputs, plan_inputs(scope))  # which is quick, and says more than a failed render
    agreed = {"overrides": overrides, "accept_refusals": desired.accepted(accept_refusals)}
    if isinstance(scope, Global):
        reload = named.request if named else ConvergeRequest()
        return Reload(actor, kind, target, "Reload all modules", reload.but(**agreed), named=named, cause=cause)
    request = RunRequest(module=name, afresh=afresh or bool(named and named.request.afresh)).but(**agreed)
    return Rerun(actor, kind, target, f"Run module {name}", request, scope, named=named, cause=cause)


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
