import re
from collections.abc import Iterable

from project.common.errors import Invalid, TooLarge

# Each costs four watches.
MAX_NAMESPACES = 50

_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def label(text: str, what: str) -> str:
    if not _LABEL.fullmatch(name := text.strip()):
        raise Invalid(
            f"{what} must be 1 to 63 lower-case letters, digits and `-`, with no `-` at either end, not {name[:70]!r}."
        )
    return name


def namespaces(given: str | Iterable[str], source: str) -> list[str]:
    """Separated by commas or spaces, in one text or several."""
    words = set((given if isinstance(given, str) else " ".join(given)).replace(",", " ").split())
    if len(words) > MAX_NAMESPACES:
        raise TooLarge(f"{source} names more than {MAX_NAMESPACES} namespaces. Name none to watch all.")
    return [label(word, f"Each namespace in {source}") for word in sorted(words)]
