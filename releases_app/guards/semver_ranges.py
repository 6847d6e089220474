"""Version constraints as Helm reads them in `Chart.yaml` and `semverCompare`."""

import re
from dataclasses import dataclass
from functools import lru_cache

from semver import Version

from project.common.errors import Invalid
from releases_app.charts import ordering

MAX_LENGTH = 512

_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_PART = r"(?:[0-9]+|[xX*])"
_PATTERN = rf"v?{_PART}(?:\.{_PART}){{0,2}}(?:-{_WORDS})?(?:\+{_WORDS})?"
_HYPHEN_RANGE = re.compile(rf"(?<![^\s,])({_PATTERN})\s+-\s+({_PATTERN})")
_COMPARISON = re.compile(rf"\s*(!=|>=|=>|<=|=<|~>|[=><~^]|)\s*({_PATTERN})(?:\s*,(?=\s*\S)|\s+|$)")
_ALIASES = {"": "=", "=>": ">=", "=<": "<=", "~>": "~"}


@dataclass(frozen=True)
class _Comparison:
    operator: str
    bound: Version  # with 0 for what is left open
    given: int  # how many numbers come before the first wildcard or the end

    def admits(self, version: Version) -> bool:
        bound, given = self.bound, self.given
        match self.operator:
            case ">=":
                return version >= bound
            case "<":
                return version < bound
            case ">":
                return version > bound if given in (0, 3) else version.to_tuple()[:given] > bound.to_tuple()[:given]
            case "<=":
                return (
                    version <= bound
                    if given == 3
                    else version.to_tuple()[: given or 2] <= bound.to_tuple()[: given or 2]
                )
            case "!=":
                return self._differs(version)
            case "=" if given == 3:
                return version == bound
        fixed = self._fixed()
        return version >= bound and version.to_tuple()[:fixed] == bound.to_tuple()[:fixed]

    def _differs(self, version: Version) -> bool:
        if self.given in (0, 3):
            return version != self.bound
        is_outside = version.to_tuple()[: self.given] != self.bound.to_tuple()[: self.given]
        return is_outside or (self.given == 2 and version.prerelease != self.bound.prerelease)

    def _fixed(self) -> int:
        """How many leading numbers a caret, a tilde or a wildcard holds still."""
        numbers = self.bound.to_tuple()[:3]
        if self.operator == "^":
            return next((place for place, number in enumerate(numbers, 1) if number), self.given or 3)
        return 0 if self.given == 3 and not any(numbers) else min(self.given, 2)


def _comparison(operator: str, pattern: str) -> _Comparison:
    core, _, prerelease = pattern.removeprefix("v").partition("+")[0].partition("-")
    numbers = [int(part) for part in re.split(r"[xX*]", core)[0].split(".") if part]
    major, minor, patch = [*numbers, 0, 0, 0][:3]
    bound = Version(major, minor, patch, prerelease or None)
    return _Comparison(_ALIASES.get(operator, operator), bound, len(numbers))


@lru_cache(maxsize=1024)
def _alternatives(constraint: str) -> list[list[_Comparison]]:
    if len(constraint) > MAX_LENGTH:
        raise Invalid(f"A version constraint may have at most {MAX_LENGTH} characters.")
    alternatives = []
    for alternative in constraint.split("||"):
        rest, comparisons = _HYPHEN_RANGE.sub(r">=\1 <=\2", alternative).strip(), []
        while (found := _COMPARISON.match(rest)) and len(found[2]) <= ordering.MAX_LENGTH:
            comparisons.append(_comparison(found[1], found[2]))
            rest = rest[found.end() :]
        if rest or not comparisons:
            raise Invalid(f'{_quoted(constraint)} is not a version constraint such as ">=1.2.0 <2.0.0" or "^1.2".')
        alternatives.append(comparisons)
    return alternatives


def _version(text: str) -> Version:
    if (version := ordering.parse(text.strip())) is None:
        raise Invalid(f"{_quoted(text[: ordering.MAX_LENGTH])} is not a version such as 1.2.3.")
    return version


def _quoted(text: str) -> str:
    return f'"{text.encode(errors="replace").decode()}"'


def require_constraint(text: str) -> None:
    """Empty is allowed, and admits any version."""
    if text.strip():
        _alternatives(text)


class _SemanticVersions:
    require_constraint = staticmethod(require_constraint)

    def compare(self, a: str, b: str) -> int:
        return _version(a).compare(_version(b))

    def admits(self, constraint: str, version: str) -> bool:
        """A pre-release is in range only where a comparison of the same alternative names one."""
        parsed = _version(version)
        return not constraint.strip() or any(
            all(each.admits(parsed) for each in comparisons)
            for comparisons in _alternatives(constraint)
            if not parsed.prerelease or any(each.bound.prerelease for each in comparisons)
        )


SEMVER = _SemanticVersions()
