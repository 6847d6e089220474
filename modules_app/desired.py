"""What is wanted: which modules, whether anybody asked for one to go, and what a release is made from."""

import hashlib
from dataclasses import dataclass

from modules_app.values.names import ENABLED_MODULES, ENABLED_SUFFIX, GLOBAL, parse_flag
from project.common.trees import Tree, digest
from releases_app.helm.charts import Chart

CONFIG_MAP = "the ConfigMap"
GLOBAL_HOOK = "a global hook"


@dataclass(frozen=True)
class Flag:
    value: bool
    source: str = ""  # empty if nothing has an opinion

    @property
    def reason(self) -> str:
        if not self.source:
            return "Nothing enables it."
        return f"{'Enabled' if self.value else 'Disabled'} by {self.source}."


def flag_of(key: str, *, in_file: bool | None, file: str, from_hooks: Tree, in_config: bool | None) -> Flag:
    """The last source with an opinion wins. `from_hooks` is the global document, as its hooks have patched it."""
    opinions = (in_file, file), (parse_flag(from_hooks.get(key + ENABLED_SUFFIX)), GLOBAL_HOOK), (in_config, CONFIG_MAP)
    return next((Flag(value, source) for value, source in reversed(opinions) if value is not None), Flag(False))


def _rank(source: str) -> int:
    """Nothing, a root's values.yaml, a module's, a global hook, the ConfigMap."""
    return {"": 0, "values.yaml": 1, GLOBAL_HOOK: 3, CONFIG_MAP: 4}.get(source, 2)


def removal_is_asked(*, was_enabled: bool | None, earlier_source: str, flag: Flag, something_vanished: bool) -> bool:
    """For a module that is disabled now. If nobody asked, uninstalling it waits for approval.

    `was_enabled` is None at first sight. `something_vanished` says that ConfigMap keys, values, a module or a global
    hook have just gone. That can disable a module in a roundabout way, through a hook or an `enabled` script.
    """
    if was_enabled is None:
        return False
    if flag == Flag(False, CONFIG_MAP):
        return was_enabled or earlier_source != CONFIG_MAP
    lost_its_flag = _rank(flag.source) < _rank(earlier_source)
    return was_enabled and not something_vanished and not lost_its_flag


def values_for(chart: Chart, values: Tree, installed: Tree | None) -> Tree:
    """Recent addon-operators leave `enabledModules` out, and adding it would change a checksum of the values."""
    if installed is None or ENABLED_MODULES in (installed.get(GLOBAL) or {}) or _reads_enabled_modules(chart, values):
        return values
    return {**values, GLOBAL: {key: value for key, value in values[GLOBAL].items() if key != ENABLED_MODULES}}


def _reads_enabled_modules(chart: Chart, values: Tree) -> bool:
    return chart.given(values).mentions(ENABLED_MODULES.encode())


def fingerprint(chart: Chart, values: Tree, capabilities: Tree | None) -> str:
    """Of all that a rendering depends on, short of `lookup`."""
    if not _reads_enabled_modules(chart, values):  # or enabling a module would touch every other
        values = {**values, GLOBAL: {**values[GLOBAL], ENABLED_MODULES: None}}
    contents = {name: hashlib.sha256(content).hexdigest() for name, content in chart.files.items()}
    return digest(contents, values, capabilities)
