"""The kinds of field in a form that edits stored state, and how each takes in someone else's newer edit."""

import hmac
from dataclasses import dataclass
from typing import Any, ClassVar

from project.common import yaml_merge
from project.common.trees import ABSENT, digest
from project.common.yaml_merge import Difference
from project.storage import keys

# What a browser posts under one name. It is empty for a checkbox that is not ticked.
Posted = list[str]


@dataclass(frozen=True)
class Text:
    """`value` is what the form shows of the stored state, so its secrets are masked."""

    label: str
    value: Any
    unset: ClassVar[Any] = ""

    @property
    def remembered(self) -> Any:
        return self.value

    def merge(self, before: Any, posted: Posted) -> tuple[Posted, list[Difference]]:
        """What the field should hold now, and what they changed in it."""
        clashes = bool(posted) and typed(posted).strip() not in (before.strip(), self.value.strip())
        return posted if clashes else [self.value], [self._difference(before, self.value, clashes)]

    def _difference(self, before: Any, after: Any, clashes: bool) -> Difference:
        return Difference(self.label, ABSENT if before == "" else before, ABSENT if after == "" else after, clashes)


class Yaml(Text):
    """Merged value by value. The label is what an error calls it."""

    def merge(self, before: str, posted: Posted) -> tuple[Posted, list[Difference]]:
        text, found = yaml_merge.merged(before, self.value, typed(posted), self.label)
        return [text], found


class Checkbox(Text):
    unset = False

    def merge(self, before: bool, posted: Posted) -> tuple[Posted, list[Difference]]:
        was, now = ("yes" if side else "no" for side in (before, self.value))
        return ["on"] * self.value, [self._difference(was, now, clashes=False)]


class Checkboxes(Text):
    """Several with one name. `value` lists those that are ticked."""

    unset = ()

    def merge(self, before: list[str], posted: Posted) -> tuple[Posted, list[Difference]]:
        removed, added = set(before) - set(self.value), set(self.value) - set(before)
        return sorted(set(posted) - removed | added), [
            self._difference(", ".join(before), ", ".join(self.value), False)
        ]


class Replacement(Text):
    """The form does not start with `value`, and what is typed takes its place."""

    def merge(self, before: str, posted: Posted) -> tuple[Posted, list[Difference]]:
        return posted, [self._difference(before, self.value, typed(posted).strip() not in ("", self.value))]


class Credential(Text):
    """It is never shown, and an empty field keeps it."""

    @property
    def remembered(self) -> str:
        return hmac.digest(keys.derive("forms"), digest(self.value).encode(), "sha256").hex() if self.value else ""

    def merge(self, before: str, posted: Posted) -> tuple[Posted, list[Difference]]:
        was, now = "(hidden)" if before else "", "(a new one)" if self.value else ""
        return posted, [self._difference(was, now, clashes=bool(typed(posted).strip()))]


def typed(posted: Posted) -> str:
    return posted[-1].replace("\r\n", "\n") if posted else ""
