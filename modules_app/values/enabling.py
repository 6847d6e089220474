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


def removal_is_asked(*, was_enabled: bool | None, earlier_source: str, flag: Flag, keys_vanished: bool) -> bool:
    """For a module that is disabled now. If nobody asked, uninstalling it waits for approval.

    `was_enabled` is None at first sight. `keys_vanished` says that the ConfigMap has just lost keys, which can also
    disable a module in a roundabout way: through a hook, or an `enabled` script that looks for another module.
    """
    if was_enabled is None:
        return False
    if flag == Flag(False, CONFIG_MAP):
        return was_enabled or earlier_source != CONFIG_MAP
    lost_its_flag = earlier_source == CONFIG_MAP and flag.source != CONFIG_MAP
    return was_enabled and not keys_vanished and not lost_its_flag
