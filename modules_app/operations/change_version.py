"""The operations that install another version of a source, and see it take effect."""

from dataclasses import replace

from django.conf import settings
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from modules_app.config import config_map, inputs
from modules_app.models import Global, Module, Phase
from modules_app.models.sources import version_of
from modules_app.operations import converge, follow_step, steps
from modules_app.operations.requests import VersionMemo, VersionRequest, VersionRun
from modules_app.plan import source_version
from modules_app.plan.source_version import VersionPlan
from modules_app.sources import pins, setting, trees
from project.common.errors import Problem, StalePlan
from project.common.targets import Target
from project.common.trees import digest
from project.operations import congestion, kinds, previews, steering
from project.operations.kinds import Done, Outcome, Wait
from project.operations.models import Operation, State
from project.operations.planning import NAMED, listed

_AFTER_A_CANCEL = "After a cancel the version stays installed, but is not applied. A rollback goes back."


class NotInForce(Problem):
    code = "not-applied"
    title = "The version is installed, but not in force"


def _keep(run: VersionRun) -> Outcome:
    request = run.request
    run.record_plan(VersionPlan.read(request.plan))
    trees.ensure(setting.named(request.source), request.pin)
    return Done(f"They are kept as {request.pin.digest}.")


def _switch(run: VersionRun) -> Outcome:
    request, operation = run.request, run.operation

    def change(records: pins.Records) -> pins.History | None:
        history = (installed := source_version.histories(records))[setting.named(request.source).name]
        if any(each.operation == str(operation.uid) for each in history):  # as after a crash
            return None
        previews.require_fresh(
            request.planned_inputs, source_version.plan_inputs(request.source, installed, config_map.read())
        )
        if history and history[0].is_same(request.pin):
            return None
        _require_no_clash(request)
        run.check()
        signed = {"by": operation.requested_by, "at": timezone.now(), "operation": str(operation.uid)}
        return [request.pin.model_copy(update=signed), *history]

    if not run.memo.gave_others:  # first, since any converge may load the version once it is recorded
        run.memo.troubled = [module.name for module in Module.objects.listed() if module.needs_attention]
        run.memo.gave_others, run.memo.reached = _gives_others(request), _left_open(operation)
        run.remember()
    pins.update(request.source, change)
    with run.writing():
        for module in _own(request):  # asking for a version again tries what it failed at, or was cancelled
            if module.status == "stopped" or module.setback:
                steps.change(module, requested_with={**module.requested_with, inputs.FILES: "again"})
        cause = f"{operation.requested_by} chose {request.pin.label} of {request.source}."
        run.memo.converge = converge.request(cause, parent=operation).id
        run.remember()
    return Done(f"{request.source} is at {request.pin.label}.")


def _left_open(operation: Operation) -> list[str]:
    """What the change before this one broke is no trouble that was there anyway."""
    before = Operation.objects.filter(target=operation.target, id__lt=operation.id).order_by("-id")
    for each in before.only("memo", "state"):
        if (memo := VersionMemo.read(each.memo)).gave_others:
            return [] if each.state == State.SUCCEEDED else memo.reached
    return []


def _require_no_clash(request: VersionRequest) -> None:
    names = [each.name for each in VersionPlan.read(request.plan).modules if each.action != source_version.REMOVED]
    if taken := [it.name for it in Module.objects.present().filter(name__in=names) if it.source != request.source]:
        raise StalePlan(f"Another module named {listed(taken)} has appeared meanwhile. The running version stays.")


def _gives_others(request: VersionRequest) -> str:
    """Global values, and its part of the enabled set. Unless they change, other modules' failures are not its own."""
    enabled = Module.objects.of_source(request.source).filter(enabled=True).values_list("name", flat=True)
    return digest(Global.get().root_values.get(request.source, {}).get(Global.name) or {}, list(enabled))


def _own(request: VersionRequest) -> list[Module]:
    return list(Module.objects.of_source(request.source).with_state())


def _follow(run: VersionRun) -> Outcome:
    converges = list(follow_step.converges_from(run.memo.converge))
    last = converges[-1] if converges else None
    started = Operation.objects.filter(parent__in=converges, kind__in=(steps.RUN, steps.REMOVE))
    run_for_it = {Target.parse(target).name for target in started.values_list("target", flat=True)}
    reached = run_for_it - set(run.memo.troubled) if _gives_others(run.request) != run.memo.gave_others else set()
    if not reached <= set(run.memo.reached):
        run.memo.reached = sorted({*reached, *run.memo.reached})
        run.remember()
    others = Module.objects.present().with_state().filter(name__in=run.memo.reached)
    modules = list({each.name: each for each in (*others, *_own(run.request))}.values())
    history = pins.loaded(run.request.source)
    if any(each.operation == str(run.operation.uid) for each in history[1:]):
        raise NotInForce(f"{history[0].label} was installed before {run.request.pin.label} was in force.")

    if run.operation.kind == steps.ROLL_BACK_SOURCE:
        _end_hanging_hooks(run)
    is_converging = bool(last and not last.is_finished)
    taken_up = (each for each in modules if not is_converging or (each.operation_id or 0) > run.memo.converge)
    if asking := next((module for module in taken_up if module.status == "needs approval"), None):
        _record(run, converges, run_for_it)
        return follow_step.ask_for(run, asking, modules, "Installed", _AFTER_A_CANCEL)
    is_stuck = settings.STRICT_ORDER and any(_has_failed(run, each) for each in modules)
    if last and is_converging and not is_stuck and (not last.error or follow_step.may_recover(last)):
        return _wait(f"Waiting for operation {last.id} to apply it. {last.reason}")
    if busy := next((module for module in modules if follow_step.is_under_way(module)), None):
        return _wait(f"Waiting for {busy.name}, in operation {busy.operation_id}. {busy.error}")
    _record(run, converges, run_for_it)
    _require_in_force(run, last, modules, history)
    return Done(f"{run.request.pin.label} is in force.")


def _end_hanging_hooks(run: VersionRun) -> None:
    """Those of the version that is left, behind which its modules would wait. Helm is left to finish."""
    digest_now, own = run.request.pin.digest, _own(run.request)
    behind = [each.target for each in own if any(version_of(hook.path)[1] != digest_now for hook in each.hooks.all())]
    slow = congestion.in_slow_steps(Operation.objects.filter(target__in=behind, cancelled_by=""), timezone.now())
    is_ours = Q(kind=steps.RUN, id__gt=run.memo.converge)
    if hanging := list(filter(steps.is_in_hooks, slow.exclude(is_ours))):
        with run.writing():
            steering.withdraw(f"the controller, to make way for operation {run.operation.id}", *hanging)


def _has_failed(run: VersionRun, module: Module) -> bool:
    return (
        (module.operation_id or 0) > run.memo.converge and bool(module.error) and not follow_step.is_under_way(module)
    )


def _wait(reason: str) -> Wait:
    return Wait(f"Installed. {reason}".strip(), follow_step.RECHECK_SECONDS)


def _record(run: VersionRun, converges: list[Operation], started: set[str]) -> None:
    """The forecast of objects gives way to what came of it."""
    done = follow_step.applied(run, converges, [Target.module(name).key for name in started])
    run.record_plan(replace(VersionPlan.read(run.request.plan), **vars(done)))


def _require_in_force(run: VersionRun, last: Operation | None, modules: list[Module], history: pins.History) -> None:
    request, shared = run.request, Global.get()
    causes = {module.name: cause for module in modules if (cause := _why_not(request, shared, module))}
    is_loaded = bool(history) and history[0].digest == request.pin.digest
    has_ended_well = last and (
        last.state == State.SUCCEEDED or last.steps.filter(name="check", state="failed").exists()
    )
    details = [f"{name}: {cause}" for name, cause in list(causes.items())[: 4 * NAMED]]
    if last and last.state == State.CANCELLED:
        details.insert(0, f"Operation {last.id}, which was to apply it, was cancelled. Reload all modules.")
    elif last and last.error and not has_ended_well:
        details.insert(0, f"Operation {last.id} is failing: {last.error}")
    elif not is_loaded:
        details.insert(0, "Another version was installed meanwhile.")
    if details:
        where = f" in {listed(causes)}" if causes else ""
        first = f"{request.pin.label} of {request.source} is installed, but not in force{where}."
        raise NotInForce("\n".join([first, *details, "Mend the cause, or roll the source back."]))


def _why_not(request: VersionRequest, shared: Global, module: Module) -> str:
    if why := follow_step.why_held_up(module):
        return why
    if module.source != request.source:
        return ""
    if module.dropped_by or (not module.enabled and module.phase != Phase.DISABLED):
        return "It is still installed."
    has_run = module.phase == Phase.READY and inputs.FILES not in inputs.changed_since_request(shared, module)
    is_through = module.source_digest == request.pin.digest and (has_run or module.enabled is False)
    return "" if is_through else "It has not run with this version."


def _follow_outcomes(run: VersionRun) -> Outcome:
    outcome = _follow(run)
    return replace(outcome, on=(steps.OUTCOMES,)) if isinstance(outcome, Wait) else outcome


def _on_settled(operation: Operation) -> None:
    follow_step.withdraw_questions(operation)
    is_cut_short = operation.state in (State.CANCELLED, State.FAILED) and not VersionMemo.read(operation.memo).converge
    if is_cut_short and operation.steps.filter(name="switch", started_at__isnull=False).exists():
        converge.request("A change of version was cut short, and may have been recorded in the cluster.")


def _kind(name: str) -> kinds.Kind[VersionRequest, VersionMemo]:
    return kinds.Kind(
        name,
        steps=(
            kinds.StepKind("keep", "Keep the version's files", _keep, timeout=300),
            kinds.StepKind("switch", "Record the version in the cluster", _switch, is_brief=True),
            kinds.StepKind("follow", "See it take effect", _follow_outcomes, is_brief=True),
        ),
        request=VersionRequest,
        memo=VersionMemo,
        plan=VersionPlan,
        page=lambda operation: reverse("module-sources"),
        takes_an_admin=True,
        is_remedy=name == steps.ROLL_BACK_SOURCE,
        on_settled=_on_settled,
    )


UPGRADE = kinds.register(_kind(steps.UPGRADE_SOURCE))
ROLLBACK = kinds.register(_kind(steps.ROLL_BACK_SOURCE))
