import re
from functools import lru_cache

GLOBAL = "global"
ENABLED_SUFFIX = "Enabled"
ENABLED_MODULES = "enabledModules"


@lru_cache(maxsize=10_000)
def values_key(module_name: str) -> str:
    """`cert-manager` has its values under `certManager`."""
    first, *rest = [word.lower() for word in re.split(r"[-_. ]", module_name) if word] or [""]
    return first + "".join(word.capitalize() for word in rest)


def parse_flag(value: object) -> bool | None:
    """None if it is neither true nor false."""
    return {"true": True, "false": False}.get(str(value).strip().strip("\ufeff").lower())
