"""What a blindfolded plan tells of the cluster's words about an object that holds a secret.

They may quote the secret beside the caller's guesses at it, and hiding only the secret would mark the right guess. So
nothing is kept of them but phrases that hold no value.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from project.common.masking import Masker
from project.common.masking.layered import Layered
from project.kube import api_warnings
from project.operations.planning import listed
from releases_app.helm.live import Observed
from releases_app.helm.manifests import Rendered
from releases_app.helm.rehearsal import Forecast

WITHHELD = "An operator's preview has the cluster's whole message, which may quote a secret."

_FAULTS = (
    r"(?:Invalid|Required|Unsupported|Duplicate) value|Forbidden|Not found|Too (?:long|many)"
    r"|field not declared in schema|expected (?:numeric|string|boolean|list|map)|duplicate entries"
)
_WITHOUT_VALUES = re.compile(
    rf'(?<![^\s\[])[a-z.](?:[\w./-]|\[[\w./-]*\]|\[name="[\w.-]+"\]){{0,200}}: (?:{_FAULTS})'
    r'|field is immutable|unknown field "[\w.\[\]/-]+"|field [\w.]+ of type [\w.]+|quantities must match'
    r"|exceeded quota|does not support dry run"
    r"|(?:admission|failed calling) webhook \"[\w.-]+\"|ValidatingAdmissionPolicy '[\w.-]+'"
    r'|cannot \w+ resource "[\w/]+"|violates? PodSecurity "[\w:.]+"'
)
_KEYED_BY_VALUE = re.compile(r"(?<=\w)\[(?!name=)\w*=[^\]]{0,200}\]")  # as in `ports[containerPort=80,protocol="TCP"]`
_DEPRECATION = re.compile(r"[\w./]+ \w+ is deprecated\b")


def outline(message: str) -> str:
    phrases = listed(dict.fromkeys(_WITHOUT_VALUES.findall(_KEYED_BY_VALUE.sub("[]", message))))
    return f"{phrases}. {WITHHELD}" if phrases else WITHHELD


def tried(
    masker: Masker, old: Rendered | None, attempt: Callable[[Observed], Forecast], observed: Observed
) -> Forecast:
    """`attempt` sends the dry run. That may hold secrets of the record, also for an object that is gone."""
    item = observed.item
    sources = [observed.live or {}, old.body if old else {}]
    if not (isinstance(masker, Layered) and any(masker.trusted.object(each) != each for each in sources)):
        return attempt(observed)
    with api_warnings.listening(partial(_warning, f"{item.kind} {item.name}")):
        forecast = attempt(observed)
    findings = [replace(each, message=outline(each.message)) if each.is_quoted else each for each in forecast.findings]
    return replace(forecast, findings=findings)


def _warning(about: str, text: str) -> str:
    return text if _DEPRECATION.match(text) else f"{about}: {outline(text)}"
