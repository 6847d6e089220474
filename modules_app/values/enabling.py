"""Whether a module is wanted, and whether anybody asked for it to go."""

from dataclasses import dataclass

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


def decide(*opinions: tuple[bool | None, str]) -> Flag:
    """The last source with an opinion wins."""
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
