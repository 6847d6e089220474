"""Notes the settings that are saved but not in force, and why."""

from modules_app import observed
from modules_app.config import inputs, journal, places, sections
from modules_app.folders.chart import has_chart
from modules_app.models import Global, Module, Scope
from modules_app.operations import steps
from modules_app.operations.requests import SaveMemo, SaveRequest
from modules_app.values.config import ConfigData
from project.live import notices
from project.operations.models import Operation


def left_without_a_chart(module: Module) -> str:
    if has_chart(module.folder) or not observed.is_installed(places.release_of(module.name).history()):
        return ""
    return "Its chart is gone, so its release stays as it was. Put the chart back, or uninstall the release and run it."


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
    config, shared = ConfigData("", journal.last_seen()), Global.get()
    for save in Operation.objects.unfinished().filter(kind=steps.CONFIGURE).order_by("id"):
        if SaveMemo.read(save.memo).converge:  # it is saved, but the watch may not have seen it yet
            config = config.but(SaveRequest.read(save.request).data)
    Global.objects.update(is_all_due=True)
    is_global = sections.differs(shared, config)
    for module in Module.objects.present():
        is_due = module.enabled and not module.is_held and _has_news(shared, module)
        is_left = not module.enabled and module.status == "stopped"
        if sections.differs(module, config) or is_due or is_left or (is_global and module.enabled):
            steps.change(module, stopped_in=converge.id)


def _has_news(shared: Global, module: Module) -> bool:
    return bool({*inputs.changed_since_request(shared, module)} - {inputs.RELOAD, inputs.ENABLED_SET})
