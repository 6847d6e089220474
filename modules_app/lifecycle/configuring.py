"""The operation that saves a person's settings to the ConfigMap, and sees them take effect."""

from collections.abc import Mapping

from modules_app.lifecycle import config_map, converge, following, inputs, journal, steps
from modules_app.models import Global, Module
from modules_app.values.config import MAINTENANCE_SUFFIX, ConfigData
from modules_app.values.layers import changed_leaves, leaves
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, parse_flag, values_key
from project.common import yaml
from project.common.errors import Invalid, StalePlan
from project.common.trees import ABSENT, Tree, digest, lookup
from project.operations import kinds
from project.operations.kinds import Done, Outcome
from project.operations.run import Run
from project.web.authorship import PERSON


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
        cause = f"{run.operation.requested_by} changed {', '.join(wanted) or 'nothing'}."
        troubled = [module.name for module in Module.objects.listed() if module.needs_attention]
        before = {"enabled": Global.get().enabled_modules, "troubled": troubled}
        asked = _asked(run.request, is_behind=run.request["module"] in troubled)
        _take_up_again(run.request["module"])
        run.remember(converge=converge.request(cause, parent=run.operation).id, **before, **asked)
        if plan := run.request.get("plan"):
            run.record_plan(plan)
    return Done(f"Saved {', '.join(wanted)}." if wanted else "They were saved already.")


def _take_up_again(name: str) -> None:
    """After a cancel, saving the same settings asks for them once more."""
    for module in Module.objects.filter(name=name):
        if module.status == "stopped":
            module.requested_with[inputs.CONFIG] = "while it was stopped"
            module.save(update_fields=["requested_with"])


def _asked(request: Tree, *, is_behind: bool) -> Tree:
    """What has to be in force for the save to succeed. A module that is behind may lack the unchanged values too."""
    data, key = request["data"], GLOBAL if request["module"] == GLOBAL else values_key(request["module"])
    is_repeat, data = not data, data or request["expected"]
    before, after = (_read(side.get(key) if key in data else None) for side in (request["expected"], data))
    changed = changed_leaves({} if is_behind or is_repeat else before, after)
    return {
        "set": [(path, digest(value)) for path, value in changed],
        "unset": [(path, digest(value)) for path, value in leaves(before) if lookup(after, path) is ABSENT],
        "flag": parse_flag(data.get(key + ENABLED_SUFFIX)),
        "only_maintenance": set(data) == {key + MAINTENANCE_SUFFIX},
    }


def _read(text: str | None) -> Tree:
    try:
        return yaml.load_mapping(text or "", "The settings")
    except Invalid:
        return {}


KIND = kinds.register(
    kinds.Kind(
        steps.CONFIGURE,
        steps=(
            kinds.StepKind("save", "Save to the ConfigMap", _save),
            kinds.StepKind("follow", "See it take effect", following.follow),
        ),
        page=steps.page,
        on_settled=following.withdraw_questions,
    )
)
