"""The operation that saves a person's settings to the ConfigMap, and sees them take effect."""

from collections.abc import Mapping

from modules_app.lifecycle import config_map, converge, following, journal, steps
from modules_app.models import Global, Module
from modules_app.values.config import MAINTENANCE_SUFFIX, ConfigData
from modules_app.values.layers import changed_leaves
from modules_app.values.names import ENABLED_SUFFIX, GLOBAL, parse_flag, values_key
from project.common import yaml
from project.common.errors import Invalid, StalePlan
from project.common.trees import Tree, digest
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
        cause = f"{run.operation.requested_by} changed {', '.join(wanted)}."
        troubled = [module.name for module in Module.objects.listed() if module.needs_attention]
        before = {"enabled": Global.get().enabled_modules, "troubled": troubled}
        run.remember(converge=converge.request(cause, parent=run.operation).id, **before, **_asked(run.request))
        if plan := run.request.get("plan"):
            run.record_plan(plan)
    return Done(f"Saved {', '.join(wanted)}.")


def _asked(request: Tree) -> Tree:
    """What has to be in force for the save to succeed."""
    data, key = request["data"], GLOBAL if request["module"] == GLOBAL else values_key(request["module"])
    changed = changed_leaves(_read(request["expected"].get(key)), _read(data.get(key)))
    return {
        "set": [(path, digest(value)) for path, value in changed],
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
    )
)
