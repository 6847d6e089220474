"""Building the JSON that a hook hands over."""

import json
from collections.abc import Sequence
from typing import Any

from project.common.trees import Tree


def frozen(value: Any) -> Any:
    """A copy as JSON holds it. Made at the call, so that a bad value fails on the hook's own line."""
    return json.loads(json.dumps(value, allow_nan=False))


def given(**fields: Any) -> Tree:
    """Leaves out what is None."""
    return {name: value for name, value in fields.items() if value is not None}


def listed(names: Sequence[str]) -> list[str]:
    """A lone string passes for a sequence, and never means its letters."""
    return [names] if isinstance(names, str) else list(names)
