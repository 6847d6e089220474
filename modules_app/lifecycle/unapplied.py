"""Notes the settings that are saved but not in force, and why."""

from modules_app.folders.chart import has_chart
from modules_app.lifecycle import inputs, places, steps
from modules_app.models import Global, Module, Scope, SeenConfig
from modules_app.values.config import ConfigData
from modules_app.values.layers import changed_leaves
from project.common.errors import Invalid
from project.common.trees import Tree, digest
from project.live import feed, notices
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.releases.models import Release


def show(run: Run, module: Module, why: str) -> None:
    if module.not_applied != why:
        with run.writing():
            Module.objects.filter(id=module.id).update(not_applied=why)
            feed.publish(places.TOPIC, module.target)


def left_without_a_chart(module: Module) -> str:
    mirrored = Release.objects.filter(cluster=places.CLUSTER, namespace=places.namespace(), name=module.name)
    if has_chart(module.folder) or not mirrored.exclude(status="uninstalled").exists():
        return ""
    return "Its chart is gone, so its release stays as it was. Put the chart back, or uninstall the release and run it."


def with_changes(scope: Scope, section: Tree) -> list[Tree]:
    """For `overridden`. A hook that has always replaced a setting is no news, but one that undoes an edit is."""
    known = {tuple(each["path"]) for each in scope.overridden}
    changed = changed_leaves(scope.config_values, section) if scope.config_is_known else ()
    return [*scope.overridden, *({"path": list(path), "hook": ""} for path, _ in changed if path not in known)]


def note_overrides(scope: Scope) -> None:
    """Once its hooks have run, inside a transaction."""
    if not scope.overridden:
        return
    scope.refresh_from_db()
    hooks = ((each["path"], scope.layers.overrider(each["path"])) for each in scope.overridden)
    scope.overridden = [{"path": path, "hook": hook} for path, hook in hooks if hook]
    scope.save(update_fields=["overridden"])
    if isinstance(scope, Global):
        condition = notices.Condition("Global settings are saved, but not applied", scope.overriding, "warning")
        notices.replace("global-overrides", [condition] if scope.overriding else [])


def note_stopped(converge: Operation) -> None:
    """For a converge that is paused or cancelled, inside a transaction. The next one to get there clears it."""
    seen = SeenConfig.objects.first()
    data = dict(seen.data) if seen else {}
    for save in Operation.objects.unfinished().filter(kind=steps.CONFIGURE).order_by("id"):
        data |= save.request["data"] if "converge" in save.memo else {}  # the watch may not have seen it yet
    config, shared = ConfigData("", {key: text for key, text in data.items() if text is not None}), Global.get()
    is_global = _differs(shared, config)
    for module in Module.objects.exclude(path=""):
        is_due = module.enabled and not module.is_held and _has_news(shared, module)
        is_left = not module.enabled and module.status == "stopped"
        if _differs(module, config) or is_due or is_left or (is_global and module.enabled):
            Module.objects.filter(id=module.id).update(stopped_in=converge.id)
            feed.publish(places.TOPIC, module.target)


def _has_news(shared: Global, module: Module) -> bool:
    return bool({*inputs.changed_since_request(shared, module)} - {inputs.RELOAD, inputs.ENABLED_SET})


def _differs(scope: Scope, config: ConfigData) -> bool:
    try:
        if isinstance(scope, Module):
            flags = config.flag(scope.key), config.in_maintenance(scope.key)
            if flags != (scope.config_flag, scope.in_maintenance):
                return True
            if not scope.enabled:
                return False
        return digest(config.section(scope.key)) != digest(scope.config_values)
    except Invalid:
        return not scope.config_error
