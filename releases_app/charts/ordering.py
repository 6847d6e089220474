"""Chart versions in Helm's order, which also admits `1.0`, `v1.2.3` and `2024.01.5`."""

import re
from collections.abc import Iterable, Sequence

from semver import Version

MAX_LENGTH = 128

_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?(?:-({_WORDS}))?(?:\+{_WORDS})?")


def parse(text: str) -> Version | None:
    if len(text) > MAX_LENGTH or not (found := _VERSION.fullmatch(text)):
        return None
    return Version(int(found[1]), int(found[2] or 0), int(found[3] or 0), found[4])


def newest_first(versions: Iterable[str]) -> list[str]:
    """Without what is not a version."""
    parsed = [(version, text) for text in set(versions) if (version := parse(text)) is not None]
    return [text for _, text in sorted(parsed, reverse=True)]


def is_stable(text: str) -> bool:
    return "-" not in text.partition("+")[0]


def is_same(one: str, other: str) -> bool:
    return one.removeprefix("v") == other.removeprefix("v")


def choose(versions: Sequence[str], wanted: str) -> str | None:
    """The wanted one as this list spells it. If none is wanted, the first stable one."""
    if wanted in versions:
        return wanted
    return next((each for each in versions if (is_same(each, wanted) if wanted else is_stable(each))), None)


def newer(versions: Sequence[str], installed: str) -> str | None:
    """Pre-releases count only for someone who runs one."""
    best = next((each for each in versions if is_stable(each) or not is_stable(installed)), "")
    offered, current = parse(best), parse(installed)
    return best if offered is not None and current is not None and offered > current else None


def stepping_stones(versions: Sequence[str], installed: str) -> list[str]:
    """A few newer ones, nearest first: the newest of the same minor, the same major, the next major, and of all."""
    if (current := parse(installed)) is None:
        return []
    offered = ((parse(each), each) for each in newest_first(versions) if is_stable(each) or not is_stable(installed))
    later = [(version, text) for version, text in offered if version is not None and version > current]
    next_major = min((version.major for version, _ in later if version.major > current.major), default=-1)
    series = ((current.major, current.minor), (current.major,), (next_major,), ())
    newest = (next((text for v, text in later if v.to_tuple()[: len(each)] == each), "") for each in series)
    return list(dict.fromkeys(filter(None, newest)))
