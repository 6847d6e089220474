"""Dogu versions, which are not SemVer: what follows the hyphen is a build number, and makes a version newer."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from project.common.errors import Invalid

MAX_LENGTH = 63  # a version is also the value of a label

_VERSION = re.compile(r"([0-9]+(?:\.[0-9]+){0,3})(?:-([0-9]+))?")
_SIGN = re.compile(r"^(?:[<>=]=?)?")


class Version(NamedTuple):
    major: int
    minor: int
    patch: int
    nano: int
    extra: int


_OPERATORS: dict[str, Callable[[Version, Version], bool]] = {
    **dict.fromkeys(("", "=", "=="), operator.eq),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def is_version(text: str) -> bool:
    return len(text) <= MAX_LENGTH and bool(_VERSION.fullmatch(text))


def parse(text: str) -> Version:
    if not is_version(version := text.strip()):
        raise Invalid(
            f"{text[:80]!r} is not a dogu version. That is one to four numbers with dots between them, "
            "and perhaps a hyphen and another number, such as 2.4.48-3."
        )
    dotted, _, extra = version.partition("-")
    major, minor, patch, nano, *_ = (*map(int, dotted.split(".")), 0, 0, 0)
    return Version(major, minor, patch, nano, int(extra or 0))


def parse_constraint(text: str) -> Callable[[Version], bool]:
    if not text.strip():
        return lambda version: True
    rest = _SIGN.sub("", text.strip())
    sign = text.strip().removesuffix(rest)
    if not is_version(rest):
        raise Invalid(
            f"{text[:80]!r} is not a dogu version constraint. That is one version, "
            "perhaps directly after one of =, ==, <, <=, > and >=, such as >=2.4.48-3."
        )
    bound = parse(rest)
    return lambda version: _OPERATORS[sign](version, bound)


def newest_first(texts: Iterable[str]) -> list[str]:
    """Leaves out what is not a version."""
    return sorted(filter(is_version, dict.fromkeys(texts)), key=parse, reverse=True)


class DoguVersions:
    def compare(self, a: str, b: str) -> int:
        first, second = parse(a), parse(b)
        return (first > second) - (first < second)

    def admits(self, constraint: str, version: str) -> bool:
        return parse_constraint(constraint)(parse(version))


DOGU = DoguVersions()
