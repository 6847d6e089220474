"""Whether a module is enabled: its flags, and then its `enabled` script."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from modules_app import desired
from modules_app.config import inputs
from modules_app.hooks.process import Script
from modules_app.models import Global, Module
from modules_app.runner import scripts
from modules_app.values.names import parse_flag
from project.common.errors import Invalid
from project.common.masking import Masker
from project.processes.children import Permit
from project.storage.transactions import storable

RESULT = "MODULE_ENABLED_RESULT"
REASON = "MODULE_ENABLED_REASON"
VETO = "Disabled by its `enabled` script"


@dataclass(frozen=True)
class Verdict:
    flag: desired.Flag
    enabled: bool
    reason: str


def flag_of(shared: Global, module: Module) -> desired.Flag:
    if module.dropped_by:
        return desired.Flag(False, f"{module.dropped_by}, which does not have it")
    return desired.flag_of(
        module.key,
        in_file=module.file_flag,
        file=module.file_flag_source,
        from_hooks=shared.layers.document,
        in_config=module.config_flag,
    )


def decide(
    shared: Global,
    module: Module,
    enabled_so_far: Iterable[str],
    permit: Permit,
    masker: Masker,
    log: Callable[[str], None] = lambda line: None,
) -> Verdict:
    flag = flag_of(shared, module)
    if not flag.value or not (path := module.folder / "enabled").is_file():
        return Verdict(flag, flag.value, flag.reason)
    name, values = f"{module.folder.name}/enabled", inputs.values(shared, module, list(enabled_so_far))
    masker.learn_values(values)
    log(f"$ {name}")
    script = Script(path, name, permit, scripts.QUESTION_TIMEOUT, scripts.environment(), log)
    given = {"VALUES_PATH": values, "CONFIG_VALUES_PATH": inputs.config_values(shared, module)}
    outputs = script.exchange(given, (RESULT, REASON)).checked()
    result, reason = (outputs[variable].decode(errors="replace").strip() for variable in (RESULT, REASON))
    if (answer := parse_flag(result)) is None:
        raise Invalid(f"{name} must write true or false to ${RESULT}, but wrote {result[:40]!r}.")
    veto = f"{VETO}{f': {reason}' if reason else '.'}"
    return Verdict(flag, answer, flag.reason if answer else storable(masker.text(veto), 500))
