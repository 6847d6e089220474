"""A cluster's labels, by which a stage selects it. They follow the rules of Kubernetes' labels."""

import re
from collections.abc import Mapping

from project.common.errors import Invalid, TooLarge

MAX_LABELS = 50

Given = str | Mapping[str, str]

_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_MAX_DOMAIN_LENGTH = 253
_RULE = "up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


def checked(given: Given) -> dict[str, str]:
    """From a mapping, or from text such as `env=prod, region=eu`."""
    pairs = pairs_in(given) if isinstance(given, str) else list(given.items())
    if len(pairs) > MAX_LABELS:
        raise TooLarge(f"A cluster may have at most {MAX_LABELS} labels.")
    found: dict[str, str] = {}
    for key, value in pairs:
        _check(key, value)
        if found.setdefault(key, value) != value:
            raise Invalid(f"The label {key} is given twice, as {found[key]!r} and {value!r}.")
    return dict(sorted(found.items()))


def as_text(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(labels.items()))


def pairs_in(text: str) -> list[tuple[str, str]]:
    entries = [entry for each in re.split(r"[,\n]", text) if (entry := each.strip())]
    if odd := next((entry for entry in entries if entry.count("=") != 1), None):
        raise Invalid(f"Write labels as `env=prod, region=eu`, not as {odd[:70]!r}.")
    return [(key.strip(), value.strip()) for key, value in (entry.split("=") for entry in entries)]


def _check(key: str, value: str) -> None:
    if key == "name":
        raise Invalid("The label `name` cannot be set. Every cluster has it, with its own name as the value.")
    domain, slash, word = key.rpartition("/")
    if not _WORD.fullmatch(word) or (slash and (len(domain) > _MAX_DOMAIN_LENGTH or not _DOMAIN.fullmatch(domain))):
        raise Invalid(f"A label's key must be {_RULE}, not {key[:70]!r}. A domain such as `example.com/` may lead it.")
    if value and not _WORD.fullmatch(value):
        raise Invalid(f"The value of the label {key} must be {_RULE}, not {value[:70]!r}.")
