"""What a plan is made of. A preview, an operation's page, the API and `ctl` all show `Plan.shown`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from project.common.trees import Tree, digest

CREATE, UPDATE, DELETE, KEEP = ACTIONS = ("create", "update", "delete", "keep")
NAMED = 5
PART = ": "  # an input named `whole: part` only says what it is that changed in the whole
_DEFINITION = "CustomResourceDefinition"
_SEE_LOSSES = ", which is a loss of data."


@dataclass(frozen=True)
class Entry:
    api_version: str
    kind: str
    namespace: str
    name: str

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def place(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else self.label

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.kind, self.name, self.namespace, self.api_version.rpartition("/")[0]


@dataclass(frozen=True)
class ObjectChange(Entry):
    action: str
    restarts: bool = False
    diff: str = ""
    because: str = ""  # where the action follows from something else


@dataclass(frozen=True)
class Loss(Entry):
    reason: str
    id: str  # see `loss_id`


@dataclass(frozen=True)
class Refusal(Entry):
    reason: str
    message: str

    @property
    def id(self) -> str:
        """What a request names to accept it."""
        return f"{self.kind}/{self.name}"


def loss_id(uid: str, *what: object) -> str:
    """An approval holds for this very object, and for `what` it loses if that is not all of it."""
    return digest(uid, *what)[:16]


@dataclass
class Plan:
    changes: list[ObjectChange] = field(default_factory=list)
    unchanged: int = 0
    losses: list[Loss] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)  # it promises nothing about these
    hooks: list[dict[str, str]] = field(default_factory=list)
    values_diff: str = ""
    dropped_values: list[str] = field(default_factory=list)
    pull_secrets: list[str] = field(default_factory=list)
    also_touches: list[str] = field(default_factory=list)  # namespaces that `changes` may not name, as those of hooks
    chart: str | None = None
    from_revision: int | None = None
    to_revision: int | None = None
    guard: Tree = field(default_factory=dict)  # the premises, scripts and gate, as `checklist.shown` has them
    applied: bool = False  # it is what a run did, and no longer a forecast
    inputs: dict[str, str] = field(default_factory=dict)  # fingerprints of what it rests on; never shown

    @property
    def summary(self) -> dict[str, int]:
        counts = Counter(change.action for change in self.changes)
        restarts = sum(change.restarts for change in self.changes)
        return {**{action: counts[action] for action in ACTIONS}, "restart": restarts, "unchanged": self.unchanged}

    @property
    def headline(self) -> str:
        counts = [f"{count} to {action}" for action, count in self.summary.items() if count and action != "unchanged"]
        if counts:
            return f"Objects: {', '.join(counts)}."
        return "No object is known to change." if self.unknowns else "No object changes."

    def shown(self) -> Tree:
        body = asdict(self)
        del body["inputs"], body["guard"]
        refusals = [{**asdict(each), "id": each.id} for each in self.refusals]
        notes = [*self._loss_notes(), *self.notes, *self.unknowns]
        return {**body, "summary": self.summary, "refusals": refusals, "notes": notes, **self.guard}

    def _loss_notes(self) -> list[str]:
        """Whoever reads only the notes must learn of the losses too."""
        updated = {change.identity for change in self.changes if change.action == UPDATE}
        deleted = listed(loss.label for loss in self.losses if loss.identity not in updated)
        changed = listed(loss.label for loss in self.losses if loss.identity in updated)
        return [
            f"{start} {names}{_SEE_LOSSES}"
            for start, names in (("This deletes", deleted), ("This overwrites", changed))
            if names
        ]

    @classmethod
    def read(cls, shown: Tree) -> "Plan":
        """What an operation has recorded, as far as it can be joined with other plans."""
        return cls(
            changes=[ObjectChange(**each) for each in shown.get("changes", ())],
            unchanged=shown.get("summary", {}).get("unchanged", 0),
            losses=[Loss(**each) for each in shown.get("losses", ())],
            hooks=shown.get("hooks", []),
            applied=bool(shown.get("applied")),
        )

    @classmethod
    def joined(cls, plans: Iterable["Plan"]) -> "Plan":
        """One plan for several releases."""
        whole = cls()
        for plan in plans:
            whole.unchanged += plan.unchanged
            whole.changes += plan.changes
            whole.losses += plan.losses
            whole.refusals += plan.refusals
            whole.hooks += plan.hooks
            whole.notes += [note for note in plan.notes if note not in whole.notes]
            whole.unknowns += [unknown for unknown in plan.unknowns if unknown not in whole.unknowns]
            whole.pull_secrets = sorted({*whole.pull_secrets, *plan.pull_secrets})
            whole.also_touches = sorted({*whole.also_touches, *plan.also_touches})
            whole.inputs |= {name: digest(whole.inputs.get(name), value) for name, value in plan.inputs.items()}
        return whole


def namespaces_of(shown: Tree) -> set[str]:
    """Where a plan writes. What a CRD loses, its resources lose in any namespace, for which `*` stands."""
    written = [each for each in shown.get("changes", ()) if each["action"] != KEEP]
    found = {each["name" if each["kind"] == "Namespace" else "namespace"] for each in written}
    found |= {"*" if each["kind"] == _DEFINITION else each["namespace"] for each in shown.get("losses", ())}
    return {*found, *shown.get("also_touches", ())} - {""}


def other_notes(shown: Tree) -> list[str]:
    """Without those that repeat its losses and unknowns."""
    repeated = shown.get("unknowns", ())
    return [note for note in shown.get("notes", ()) if note not in repeated and not note.endswith(_SEE_LOSSES)]


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
