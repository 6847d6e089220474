"""Whether Helm would open a file or an address to read a values.schema.json."""

import json
import re
from typing import Any

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BASES = ("$id", "id")  # against which even `#/a` is resolved
_BUILT_IN = re.compile(r"https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?")


def may_lead_outside(schema: bytes) -> bool:
    """Also if it cannot be read here, since Helm's reader may be more lenient."""
    pairs: list[tuple[str, Any]] = []
    try:
        json.loads(schema.strip() or b"{}", object_pairs_hook=pairs.extend)  # which sees a repeated key too
    except (ValueError, RecursionError):
        return True
    texts = [(key, value) for key, value in pairs if isinstance(value, str)]
    followed = _REFERENCES + _BASES if any(key in _REFERENCES for key, _ in texts) else ()
    return any(
        not _BUILT_IN.fullmatch(text) if key == "$schema" else key in followed and not text.startswith("#")
        for key, text in texts
    )
