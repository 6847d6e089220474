"""The operation that saves a person's settings to the ConfigMap, and sees them take effect."""

from collections.abc import Mapping

from django.urls import reverse

from modules_app.config import config_map, inputs, journal
from modules_app.models import Global, Module
from modules_app.operations import converge, follow_step, steps
from modules_app.operations.requests import SaveMemo, SaveRequest, SaveRun
from modules_app.values.config import MAINTENANCE_SUFFIX, ConfigData
from modules_app.values.names import ENABLED_SUFFIX, parse_flag
from project.common import yaml
from project.common.errors import Invalid, StalePlan
from project.common.targets import Target
from project.common.trees import ABSENT, Tree, changed_leaves, digest, leaves, lookup
from project.operations import kinds
from project.operations.kinds import Done, Outcome
from project.operations.models import Operation, State
from project.operations.planning import Plan
from project.web.authorship import PERSON


def _save(run: SaveRun) -> Outcome:
    wanted, expected = run.request.data, run.request.expected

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
        _note_asked(run, is_behind=_prepare_converge(run))
        cause = f"{run.operation.requested_by} changed {', '.join(wanted) or 'nothing'}."
        run.memo.converge = converge.request(cause, parent=run.operation, is_for_edits=True).id
        run.remember()
        if plan := run.request.plan:
            run.record_plan(Plan.read(plan))
    return Done(f"Saved {', '.join(wanted)}." if wanted else "They were saved already.")


def _prepare_converge(run: SaveRun) -> bool:
    """Notes how things stand before it, and returns whether the module is in trouble."""
    journal.mark_due([run.request.key, *run.request.data])
    shared, own = Global.get(), Module.objects.listed().filter(name=run.request.module).first()
    is_troubled, run.memo.enabled = bool(own and own.needs_attention), shared.enabled_modules
    if not own or is_troubled or shared.is_all_due or (own.folder / "enabled").is_file():  # so others may come or go
        run.memo.troubled = [module.name for module in Module.objects.listed() if module.needs_attention]
    if own and own.status == "stopped":  # after a cancel, saving the same settings asks for them once more
        steps.change(own, requested_with={**own.requested_with, inputs.CONFIG: "while it was stopped"})
    return is_troubled


def _note_asked(run: SaveRun, *, is_behind: bool) -> None:
    """What has to be in force for the save to succeed. A module that is behind may lack the unchanged values too."""
    request, memo, key = run.request, run.memo, run.request.key
    data = request.data or request.expected
    before, after = (_read(side.get(key) if key in data else None) for side in (request.expected, data))
    changed = changed_leaves({} if is_behind or not request.data else before, after)
    memo.set = [(path, digest(value)) for path, value in changed]
    memo.unset = [(path, digest(value)) for path, value in leaves(before) if lookup(after, path) is ABSENT]
    memo.flag = parse_flag(data.get(key + ENABLED_SUFFIX))
    memo.only_maintenance = set(data) == {key + MAINTENANCE_SUFFIX}


def _read(text: str | None) -> Tree:
    try:
        return yaml.load_mapping(text or "", "The settings")
    except Invalid:
        return {}


def _on_settled(save: Operation) -> None:
    follow_step.withdraw_questions(save)
    if save.state == State.CANCELLED and save.started_at and not SaveMemo.read(save.memo).converge:
        converge.request("A save was cut short, and may have changed the ConfigMap.")


KIND = kinds.register(
    kinds.Kind(
        steps.CONFIGURE,
        steps=(
            kinds.StepKind("save", "Save to the ConfigMap", _save, is_brief=True),
            kinds.StepKind("follow", "See it take effect", follow_step.follow, is_brief=True),
        ),
        request=SaveRequest,
        memo=SaveMemo,
        page=lambda operation: reverse("module", args=[Target.parse(operation.target).short_name]),
        on_settled=_on_settled,
    )
)
