"""The operation that saves a person's settings to the ConfigMap, and sees them take effect."""

from collections.abc import Mapping

from modules_app.lifecycle import config_map, converge, journal, steps
from modules_app.models import Global, Module
from modules_app.values.config import ConfigData
from project.common.errors import Problem, StalePlan
from project.operations import kinds
from project.operations.kinds import Done, Outcome, Wait
from project.operations.models import FAILED_IN_PASSING, Operation
from project.operations.run import Run
from project.web.authorship import PERSON

RECHECK_SECONDS = 5


def _save(run: Run) -> Outcome:
    wanted, expected = run.request["data"], run.request["expected"]

    def change(config: ConfigData) -> Mapping[str, str | None]:
        run.check()
        if all(config.data.get(key) == text for key, text in wanted.items()):  # as after a crash
            return {}
        if edited := [key for key, text in expected.items() if config.data.get(key) != text]:
            raise StalePlan(f"Someone else changed {edited[0]} in the ConfigMap meanwhile. Nothing was saved.")
        return dict(wanted)

    config_map.update(change, journal.Author(PERSON, run.operation.requested_by, run.operation.id))
    # In this step, because the watch passes over our own write and a cancel must not come between the two.
    with run.writing():
        cause = f"{run.operation.requested_by} changed {', '.join(wanted)}."
        run.remember(converge=converge.request(cause, parent=run.operation).id)
        if plan := run.request.get("plan"):
            run.record_plan(plan)
    return Done(f"Saved {', '.join(wanted)}.")


def _follow(run: Run) -> Outcome:
    taken_up = Operation.objects.brief().filter(id=run.memo["converge"]).first()
    while taken_up and taken_up.superseded_by:
        taken_up = taken_up.superseded_by
    name = run.request["module"]
    module = Module.objects.filter(name=name).first()
    has_run = module and module.operation_id and module.operation_id > run.memo["converge"] and not module.awaited_from
    if taken_up and not (taken_up.is_finished or (taken_up.error and not _may_recover(taken_up)) or has_run):
        return Wait(f"Waiting for operation {taken_up.id} to take it up.", RECHECK_SECONDS)
    if module and module.operation and _may_recover(module.operation):
        return Wait(f"The settings are saved, and {name} is tried again. {module.error}", RECHECK_SECONDS)
    if error := module.error if module else Global.get().config_error:
        raise Problem(f"The settings are saved, but {name} is failing: {error}")
    return Done(f"The module is {module.status}." if module else "All modules have had their turn.")


def _may_recover(operation: Operation) -> bool:
    """Passing trouble gets as many attempts as it does in any other change."""
    is_retrying = operation.error and not operation.is_finished and not operation.paused_by
    return bool(is_retrying and operation.memo.get(FAILED_IN_PASSING) and operation.failures < KIND.attempts)


KIND = kinds.register(
    kinds.Kind(
        steps.CONFIGURE,
        steps=(
            kinds.StepKind("save", "Save to the ConfigMap", _save),
            kinds.StepKind("follow", "See it take effect", _follow),
        ),
        page=steps.page,
    )
)
