"""Keeping a diff short enough to read."""

MAX_LINES = 100
MAX_CRD_LINES = 30  # the rest of a CRD is its schema
HEAD_LINES = 20
MAX_WIDTH = 500


def shown(diff: str, kind: str = "", *, full: bool = False) -> str:
    lines = diff.rstrip("\n").split("\n")
    if full:
        return "\n".join(lines)
    is_crd = kind == "CustomResourceDefinition"
    if len(lines) > (MAX_CRD_LINES if is_crd else MAX_LINES):
        rest = lines[0 if is_crd else HEAD_LINES :]
        added, removed = (sum(line.startswith(sign) for line in rest) for sign in "+-")
        lines[-len(rest) :] = [f"@@ Folded: {added:,} lines added and {removed:,} removed. --full shows them. @@"]
    return "\n".join(map(_clipped, lines))


def _clipped(line: str) -> str:
    rest = len(line) - MAX_WIDTH
    return f"{line[:MAX_WIDTH]}… (--full shows {rest:,} more characters)" if rest > MAX_WIDTH else line
