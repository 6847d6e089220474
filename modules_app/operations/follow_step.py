"""Follows saved settings until they are in force in every module that they reach, or are known not to be."""

from collections.abc import Iterator
from dataclasses import replace

from django.db.models import Q

from modules_app.models import Global, Module, Scope
from modules_app.operations import steps
from modules_app.operations.requests import FollowMemo, FollowRun, SaveRun
from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import ABSENT, digest, lookup
from project.operations import steering
from project.operations.kinds import Done, Outcome, Wait, ask
from project.operations.models import Operation, State
from project.operations.planning import NAMED, Plan, listed

RECHECK_SECONDS = 5
_AFTER_A_CANCEL = "After a cancel the settings stay saved, but are not applied."
PASSING_ATTEMPTS = 8  # as many as passing trouble gets in any other change


class NotApplied(Problem):
    code = "not-applied"
    title = "The settings are saved, but not applied"


def follow(run: SaveRun) -> Outcome:
    outcome = _follow(run)
    return replace(outcome, on=(steps.OUTCOMES,)) if isinstance(outcome, Wait) else outcome


def _follow(run: SaveRun) -> Outcome:
    converges = list(converges_from(run.memo.converge))
    converge, name = converges[-1] if converges else None, run.request.module
    modules = _reached(run, converges)
    is_converging = converge and not converge.is_finished and not _is_through(run, modules)
    # The question of an older operation is void if the converge is about to replace that.
    taken_up = (each for each in modules if not is_converging or (each.operation_id or 0) > run.memo.converge)
    if asking := next((module for module in taken_up if module.status == "needs approval"), None):
        _record(run, converges, modules)
        return ask_for(run, asking, modules, "Saved", _AFTER_A_CANCEL)
    if converge and is_converging and (not converge.error or may_recover(converge)):
        held = converge.reason if converge.state == State.PAUSED else ""
        return Wait(f"Saved. Waiting for operation {converge.id} to apply it. {held}".strip(), RECHECK_SECONDS)
    if busy := next((module for module in modules if is_under_way(module)), None):
        assert busy.operation
        why = f"It is tried again. {busy.error}" if may_recover(busy.operation) else busy.operation.held_up_because
        return Wait(f"Saved. Waiting for {busy.name}, in operation {busy.operation_id}. {why}".strip(), RECHECK_SECONDS)
    _record(run, converges, modules)
    _require_in_force(run, converge, modules)
    own = next((module for module in modules if module.name == name), None)
    if own and not own.enabled:
        return Done("The module is disabled." + (" Its settings apply once it is enabled." * bool(run.memo.set)))
    return Done(f"The module is {own.status}." if own else "They are in force in all modules.")


def converges_from(first: int) -> Iterator[Operation]:
    """The one that the save requested, and those that have replaced it."""
    converge = Operation.objects.filter(id=first).first()
    while converge:
        yield converge
        converge = converge.superseded_by


def _reached(run: SaveRun, converges: list[Operation]) -> list[Module]:
    """Besides its own, those that a converge has run for it, unless they were in trouble already."""
    name, memo, modules = run.request.module, run.memo, Module.objects.present().with_state()
    if name == Global.name:
        return list(modules.filter(Q(enabled=True) | Q(operation__gt=memo.converge)))
    if memo.troubled is None or memo.enabled in (None, Global.get().enabled_modules):
        return list(modules.filter(name=name))
    started = Operation.objects.filter(parent__in=converges, kind__in=(steps.RUN, steps.REMOVE))
    others = {Target.parse(target).short_name for target in started.values_list("target", flat=True)}
    return list(modules.filter(name__in={name, *(others - set(memo.troubled))}))


def _is_through(run: SaveRun, modules: list[Module]) -> bool:
    """A change that reaches only its own module need not wait for the others."""
    if len(modules) != 1 or Global.get().enabled_modules != run.memo.enabled:
        return False
    (module,) = modules
    has_run = module.operation_id and module.operation_id > run.memo.converge and not module.awaited_from
    return module.name == run.request.module and bool(has_run)


def is_under_way(module: Module) -> bool:
    if not (operation := module.operation) or operation.is_finished:
        return False
    if operation.state == State.PAUSED or operation.ends_as:
        return True
    return may_recover(operation) if module.error else not (module.not_applied or _stuck_requirement(module))


def may_recover(operation: Operation) -> bool:
    is_retrying = operation.error and not operation.is_finished and not operation.paused_by
    return bool(is_retrying and operation.notes.failed_in_passing and operation.failures < PASSING_ATTEMPTS)


def _stuck_requirement(module: Module, seen: frozenset[str] = frozenset()) -> str:
    if module.status != "waiting":
        return ""
    for required in Module.objects.filter(name__in=module.requires):
        is_stuck = required.status in ("failing", "stopped", "paused", required.setback) or required.not_applied
        if required.name in seen or (is_stuck and required.status != "not applied"):
            return required.name
        if _stuck_requirement(required, seen | {module.name}):
            return required.name
    return ""


def ask_for(run: FollowRun, module: Module, modules: list[Module], done: str, after_a_cancel: str) -> Wait:
    """Whoever made the change is asked too, so that a script which waits for it learns of the question."""
    asking = module.operation
    assert asking
    theirs = asking.last_question
    name = f"{theirs.name} in {asking.id}/{asking.wait_id}"
    if answer := run.answer_to(name):
        run.check()
        steering.pass_on(asking.id, asking.wait_id, answer.by, skips=answer.skips)
        return Wait(f"{done}. Waiting for {module.name}, in operation {asking.id}.", RECHECK_SECONDS)
    run.memo.asks_for = [each.operation.id for each in modules if each.operation and each.status == "needs approval"]
    text = f"{done}, but not yet applied to {module.name}. {theirs.text} {after_a_cancel}"
    return ask(replace(theirs, name=name, text=text, asks_for=asking.id), RECHECK_SECONDS)


def withdraw_questions(save: Operation) -> None:
    """Whoever cancels a save that asks has said no, so its modules do not go on asking."""
    if save.state == State.CANCELLED and save.last_question.asks_for:
        unanswered = Operation.objects.filter(question__has_key="name", awaits_second_person=False)
        steering.withdraw(save.cancelled_by, *unanswered.filter(id__in=FollowMemo.read(save.memo).asks_for))


def applied(run: FollowRun, converges: list[Operation], targets: list[str]) -> Plan:
    """What the modules' operations have applied, and what they are asking to."""
    since = Operation.objects.filter(id__gt=run.memo.converge, kind__in=(steps.RUN, steps.REMOVE))
    theirs = [*converges, *since.filter(target__in=targets).order_by("id")]
    plans = [(each.planned, each.needs_approval) for each in theirs if each.plan]
    counted = [plan for plan, is_asking in plans if plan.applied or is_asking]
    whole = Plan.joined(Plan(each.changes, each.unchanged, each.losses, hooks=each.hooks) for each in counted)
    return replace(whole, applied=not any(is_asking for _, is_asking in plans))


def _record(run: SaveRun, converges: list[Operation], modules: list[Module]) -> None:
    shown, whole = run.operation.planned, applied(run, converges, [module.target for module in modules])
    run.record_plan(replace(whole, values_diff=shown.values_diff, dropped_values=shown.dropped_values))


def _require_in_force(run: SaveRun, converge: Operation | None, modules: list[Module]) -> None:
    shared, name = Global.get(), run.request.module
    causes = {module.name: cause for module in modules if (cause := _why_not(run, module))}
    if name == Global.name and (cause := shared.config_error or _why_not_as_saved(run, shared)):
        causes = {name: cause, **causes}
    if converge and not causes and not _is_through(run, modules):
        is_global = name == Global.name or not any((each.operation_id or 0) > converge.id for each in modules)
        if converge.state == State.CANCELLED:
            causes[name] = f"Operation {converge.id}, which was to apply them, was cancelled. Reload all modules."
        elif converge.error and is_global and not converge.steps.filter(name="check", state="failed").exists():
            causes[name] = f"Operation {converge.id} is failing: {converge.error}"
    if causes:
        details = [f"{each}: {cause}" for each, cause in list(causes.items())[: 4 * NAMED]]
        state = f"not applied to {listed(causes)}"
        if causes.keys() <= {module.name for module in modules if module.status == "failing"}:
            state = f"{listed(causes)} {'is' if len(causes) == 1 else 'are'} failing, so they are not applied there"
        raise NotApplied("\n".join([f"The settings are saved, but {state}.", *details]))


def why_held_up(module: Module, *, wants_maintenance: bool = False) -> str:
    if module.error or module.status == "stopped" or module.stopped_in:
        return module.trouble
    if module.not_applied and not (module.in_maintenance and wants_maintenance):
        return module.not_applied
    if required := _stuck_requirement(module):
        return f"It waits for {required}, which it requires, and which is not ready."
    return ""


def _why_not(run: SaveRun, module: Module) -> str:
    is_own = module.name == run.request.module
    if why := why_held_up(module, wants_maintenance=run.memo.only_maintenance):
        return why
    if is_own and (wanted := run.memo.flag) is not None and wanted != bool(module.enabled):
        return f"It is {'enabled' if module.enabled else 'not enabled'}. {module.reason}"
    return _why_not_as_saved(run, module) if is_own and module.enabled else ""


def _why_not_as_saved(run: SaveRun, scope: Scope) -> str:
    saved = dict(run.memo.set)
    if any(_holds(scope, *each) for each in run.memo.unset) or not all(_holds(scope, *each) for each in saved.items()):
        return "Its settings were changed again before these took effect."
    return scope.overriding if any(each["hook"] and tuple(each["path"]) in saved for each in scope.overridden) else ""


def _holds(scope: Scope, path: tuple[str, ...], fingerprint: str) -> bool:
    return (value := lookup(scope.config_values, path)) is not ABSENT and digest(value) == fingerprint
