"""What a new controller does once, before any of its tasks."""

import threading

from django.conf import settings
from django.db.models import F

from modules_app.config import config_map, places
from modules_app.models import Global, Module, Phase, ShellFolder
from modules_app.operations import converge, start_shell_hooks
from modules_app.runner import activation, registry
from project.clusters import observing
from project.common.errors import Problem
from project.common.trees import Tree
from project.live import notices
from project.operations import steering
from project.operations.models import Operation
from project.storage.transactions import writing

_lock = threading.Lock()
_is_done = False
# As it was before the first converge was requested, so that the watch can tell whether that has seen it.
first_config: Tree | None = None


def ensure() -> bool:
    """False if there are neither modules nor hooks to run."""
    global _is_done
    with _lock:
        if not _is_done:
            _start()
            _is_done = True
    return places.is_configured() or bool(places.shell_folder())


def _start() -> None:
    global first_config
    try:
        first_config = dict(config_map.read_and_record().data) if places.is_configured() else None
    except Problem:  # the converge is requested all the same, so that modules are listed and it says what is wrong
        first_config = None
    missing = "ADDON_OPERATOR_NAMESPACE is not set. It names the namespace of the ConfigMap and of the releases."
    has_modules = settings.MODULES_DIR or settings.GLOBAL_HOOKS_DIR or settings.MODULE_SOURCES
    lacks_namespace = bool(has_modules and not settings.MODULES_NAMESPACE)
    with writing():
        notices.replace("module-settings", [notices.Condition("Modules are not run", missing)] * lacks_namespace)
        if Global.get().is_observing:  # nothing that it concluded was carried out, so modules are met afresh
            Module.objects.update(enabled=None, removal_is_asked=False, phase=Phase.DISABLED, requested_with={})
        Global.objects.update(epoch=F("epoch") + 1, is_settled=False, is_observing=observing.is_on())
        Module.objects.update(would_change=None)
        activation.suspend()
        if places.is_configured():
            converge.request("The controller started.")
        else:
            _forget_modules()
        if places.shell_folder():
            start_shell_hooks.request("The controller started.")
        else:
            steering.withdraw("the controller, as it has no hooks folder", *Operation.objects.on(ShellFolder.target))
            registry.forget(ShellFolder())


def _forget_modules() -> None:
    """Their releases stay. Should the modules come back, they are met as for the first time."""
    targets = [places.TOPIC, Global.target, *(module.target for module in Module.objects.all())]
    steering.withdraw("the controller, as it has no modules", *Operation.objects.on(*targets))
    Module.objects.all().delete()
    registry.forget(Global.get())
    for source in ("module-folders", "module-sources", "config-map", "config-map-watch"):
        notices.replace(source, [])
