"""What a plan is made of. `Plan.shown` is how it is stored and how the API shows it, and `Plan.read` reads that."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Self

from project.common.trees import Tree, digest
from project.operations.checklist import Checklist
from project.operations.stored import adapter_of, read_as

CREATE, UPDATE, DELETE, KEEP = ACTIONS = ("create", "update", "delete", "keep")
NAMED = 5
PART = ": "  # an input named `whole: part` only says what it is that changed in the whole
_DEFINITION = "CustomResourceDefinition"
_SEE_LOSSES = ", which is a loss of data."
_UNPLACED = {"api_version": "", "namespace": "", "id": ""}  # the first release recorded only a loss's kind and name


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


@dataclass(frozen=True)
class ChartHook:
    event: str
    kind: str
    name: str


@dataclass(frozen=True)
class PlannedStep:
    name: str
    title: str


def loss_id(uid: str, *what: object) -> str:
    """An approval holds for this very object, and for `what` it loses if that is not all of it."""
    return digest(uid, *what)[:16]


@dataclass
class Plan:
    """A subject with more to show has a subclass, and names it in its `Kind`."""

    accepts_refusals: ClassVar[bool] = True

    changes: list[ObjectChange] = field(default_factory=list)
    unchanged: int = 0
    losses: list[Loss] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)  # it promises nothing about these
    hooks: list[ChartHook] = field(default_factory=list)
    values_diff: str = ""
    dropped_values: list[str] = field(default_factory=list)
    pull_secrets: list[str] = field(default_factory=list)
    record_repairs: list[str] = field(default_factory=list)  # the releases that need one, as cluster/namespace/name
    also_touches: list[str] = field(default_factory=list)  # namespaces that `changes` may not name, as those of hooks
    chart: str | None = None
    from_revision: int | None = None
    to_revision: int | None = None
    checklist: Checklist = field(default_factory=Checklist)
    applied: bool = False  # it is what a run did, and no longer a forecast
    inputs: dict[str, str] = field(default_factory=dict)  # fingerprints of what it rests on; never shown
    # Only a preview has these.
    id: str = ""
    kind: str = ""
    target: str = ""
    steps: list[PlannedStep] = field(default_factory=list)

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

    @property
    def namespaces(self) -> set[str]:
        """Where it writes. What a CRD loses, its resources lose in any namespace, for which `*` stands."""
        found = {each.name if each.kind == "Namespace" else each.namespace for each in self.writes}
        found |= {"*" if each.kind == _DEFINITION else each.namespace for each in self.losses}
        return {*found, *self.also_touches} - {""}

    @property
    def writes(self) -> list[ObjectChange]:
        return [each for each in self.changes if each.action != KEEP]

    @property
    def refusal_ids(self) -> list[str]:
        return list(dict.fromkeys(each.id for each in self.refusals))

    @property
    def all_notes(self) -> list[str]:
        return [*self._loss_notes(), *self.notes, *self.unknowns]

    def shown(self) -> Tree:
        left_out = {"inputs", *(() if self.id or self.kind else ("id", "kind", "target", "steps"))}
        body: Tree = adapter_of(type(self)).dump_python(self, exclude=left_out, warnings=False)
        if self.accepts_refusals:
            body["refusals"] = [
                {**row, "id": each.id} for row, each in zip(body["refusals"], self.refusals, strict=True)
            ]
        checklist = body.pop("checklist")
        return {**body, **checklist, "summary": self.summary, "notes": self.all_notes}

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
    def read(cls, shown: Tree) -> Self:
        """The inverse of `shown`, but for the inputs."""
        summary, unknowns = shown.get("summary", {}), shown.get("unknowns", ())
        derived = {
            "checklist": shown,
            "unchanged": summary.get("unchanged", 0),
            "restarts": summary.get("restart", 0),
            "notes": [
                note for note in shown.get("notes", ()) if note not in unknowns and not note.endswith(_SEE_LOSSES)
            ],
            "losses": [_UNPLACED | each for each in shown.get("losses", ())],
        }
        return read_as(cls, shown | derived)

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
            whole.record_repairs += plan.record_repairs
            whole.notes += [note for note in plan.notes if note not in whole.notes]
            whole.unknowns += [unknown for unknown in plan.unknowns if unknown not in whole.unknowns]
            whole.pull_secrets = sorted({*whole.pull_secrets, *plan.pull_secrets})
            whole.also_touches = sorted({*whole.also_touches, *plan.also_touches})
            whole.inputs |= {name: digest(whole.inputs.get(name), value) for name, value in plan.inputs.items()}
        return whole


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
