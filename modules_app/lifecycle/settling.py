"""Settles which modules are enabled."""

from collections.abc import Callable
from dataclasses import dataclass

from django.conf import settings

from modules_app.execution import scripts
from modules_app.hooks.process import Script
from modules_app.lifecycle import desired, inputs, places
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module, Phase
from modules_app.values import enabling
from modules_app.values.names import ENABLED_SUFFIX, parse_flag
from project.common.errors import Invalid, Problem
from project.common.masking import Masker
from project.live import feed
from project.operations.run import Run
from project.processes.children import Permit
from project.storage.transactions import storable

RESULT = "MODULE_ENABLED_RESULT"
REASON = "MODULE_ENABLED_REASON"


@dataclass(frozen=True)
class Verdict:
    flag: enabling.Flag
    enabled: bool
    reason: str


def settle(run: Run) -> list[str]:
    """Returns the enabled modules. One whose answer cannot be had keeps its state."""
    shared = Global.get()
    installed = desired.installed_modules()
    enabled: list[str] = []
    results: dict[str, Verdict | str] = {}
    for module in Module.objects.exclude(path=""):
        if not module.is_unreadable and module.config_is_known:
            try:
                results[module.name] = decide(shared, module, enabled, run, run.masker, run.log)
            except Problem as problem:
                results[module.name] = storable(run.masker.text(str(problem)))
        result = results.get(module.name)
        if result.enabled if isinstance(result, Verdict) else module.enabled:
            enabled.append(module.name)
    with run.writing():
        for module in Module.objects.filter(name__in=results):
            _store(module, results[module.name], module.name in installed, shared.something_vanished)
        _note_orphans(installed)
        # A module that could not be decided still has to learn that something vanished.
        undecided = shared.something_vanished and any(isinstance(result, str) for result in results.values())
        Global.objects.update(enabled_modules=enabled, something_vanished=undecided)
        feed.publish(places.TOPIC)
    return enabled


def decide(
    shared: Global,
    module: Module,
    enabled_so_far: list[str],
    permit: Permit,
    masker: Masker,
    log: Callable[[str], None] = lambda line: None,
) -> Verdict:
    flag = enabling.decide(
        (module.file_flag, module.file_flag_source),
        (parse_flag(shared.layers.document.get(module.key + ENABLED_SUFFIX)), enabling.GLOBAL_HOOK),
        (module.config_flag, enabling.CONFIG_MAP),
    )
    if not flag.value or not (path := module.folder / "enabled").is_file():
        return Verdict(flag, flag.value, flag.reason)
    name, values = f"{module.folder.name}/enabled", inputs.values(shared, module, enabled_so_far)
    masker.learn_values(values)
    log(f"$ {name}")
    script = Script(path, name, permit, scripts.QUESTION_TIMEOUT, scripts.environment(), log)
    given = {"VALUES_PATH": values, "CONFIG_VALUES_PATH": inputs.config_values(shared, module)}
    outputs = script.exchange(given, (RESULT, REASON)).checked()
    result, reason = (outputs[variable].decode(errors="replace").strip() for variable in (RESULT, REASON))
    if (answer := parse_flag(result)) is None:
        raise Invalid(f"{name} must write true or false to ${RESULT}, but wrote {result[:40]!r}.")
    veto = f"Disabled by its `enabled` script{f': {reason}' if reason else '.'}"
    return Verdict(flag, answer, flag.reason if answer else storable(masker.text(veto), 500))


def _store(module: Module, result: Verdict | str, is_installed: bool, something_vanished: bool) -> None:
    fields = ("enabled", "flag_source", "reason", "script_error", "removal_is_asked", "phase")
    was = [getattr(module, name) for name in fields]
    if isinstance(result, str):
        module.script_error = result
        metrics.record(metrics.count(f"{metrics.ADDON}modules_discover_errors_total"))
    else:
        asked = enabling.removal_is_asked(
            was_enabled=module.enabled,
            earlier_source=module.flag_source,
            flag=result.flag,
            something_vanished=something_vanished,
        )
        if not result.enabled and (module.phase != Phase.DISABLED or (is_installed and _is_newly_seen(module))):
            module.phase = Phase.DELETING
        module.removal_is_asked = (
            not result.enabled and module.phase == Phase.DELETING and (asked or module.removal_is_asked)
        )
        module.enabled, module.flag_source, module.reason = result.enabled, result.flag.source, result.reason
        module.script_error = ""
    if was != [getattr(module, name) for name in fields]:
        module.save(update_fields=fields)
        feed.publish(module.target)


def _is_newly_seen(module: Module) -> bool:
    """Otherwise the release that was listed before the scripts ran may be one that has been uninstalled since."""
    return bool(module.requested_with.get(inputs.START) != str(Global.get().epoch))


def _note_orphans(installed: set[str]) -> None:
    Module.objects.filter(path="").exclude(name__in=installed).delete()
    for name in installed - set(Module.objects.values_list("name", flat=True)):
        Module.objects.create(name=name, order=settings.UNNUMBERED_MODULES_ORDER)
