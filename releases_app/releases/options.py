"""What a request can ask of a change besides its chart and values. None is what it leaves out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from project.common.environment import parse_duration
from project.common.errors import Invalid
from project.common.trees import Tree
from releases_app.helm.commands import LONGEST_PHASE, Flags
from releases_app.plans.intents import CREATE_CRDS, SKIP_CRDS, UPDATE_CRDS

MAX_DESCRIPTION = 500
MAX_ACCEPTED = 1000
DEFAULTS = {"wait": True, "crds": UPDATE_CRDS}  # the others are off


@dataclass(frozen=True)
class Options:
    take_ownership: bool | None = None
    force_conflicts: bool | None = None
    no_hooks: bool | None = None
    wait: bool | None = None
    timeout: float | str | None = None
    crds: str | None = None
    description: str | None = None

    @property
    def fields(self) -> Tree:
        """Checked, as a request keeps them."""
        if (crds := self.crds and self.crds.strip().lower()) not in (None, UPDATE_CRDS, CREATE_CRDS, SKIP_CRDS):
            raise Invalid(f"`crds` must be {UPDATE_CRDS}, {CREATE_CRDS} or {SKIP_CRDS}.")
        description = " ".join((self.description or "").split())
        if len(description) > MAX_DESCRIPTION or not description.isprintable():
            raise Invalid(f"`description` must be printable text of at most {MAX_DESCRIPTION} characters.")
        return {**asdict(self), "timeout": _seconds(self.timeout), "crds": crds, "description": description or None}


def flags(request: Tree) -> Flags:
    switches = {name: bool(request.get(name)) for name in ("take_ownership", "force_conflicts", "no_hooks")}
    return Flags(**switches, timeout=request.get("timeout"))


def crds(request: Tree) -> str:
    return request.get("crds") or UPDATE_CRDS


def waits(request: Tree) -> bool:
    return request.get("wait") is not False


def accepted(names: Sequence[str] | None) -> list[str]:
    if len(names or ()) > MAX_ACCEPTED or not all("/" in name and len(name) < 600 for name in names or ()):
        raise Invalid("`accept_refusals` takes the `id` of each refusal in the plan, such as Deployment/web.")
    return list(names or ())


def _seconds(timeout: float | str | None) -> float | None:
    if timeout is None:
        return None
    text = str(timeout).strip().lower()
    seconds = parse_duration(text if text[-1:].isalpha() else f"{text}s")
    if not seconds or not 1 <= seconds <= LONGEST_PHASE:
        raise Invalid(f"`timeout` must be seconds or a time such as 90s or 5m, from 1s to {LONGEST_PHASE / 60:g}m.")
    return seconds
