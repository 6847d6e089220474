"""What an operation asks a person. Pages, the API and `ctl` show a question as it is, whatever its subject."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum

from project.common.trees import Tree
from project.operations.planning import Loss, listed
from project.operations.stored import read_as

LOSSES = "losses/"  # starts the name of a question about losses; their ids follow
DESTROY = "destroy-"  # the same for an installation
SUMMARY = "This destroys"  # starts a text that only sums up the losses, for readers who get no list


class Type(StrEnum):
    PLAN = "plan"  # a second person's approval
    LOSS = "loss"
    RISK = "risk"  # the change may hurt something else
    STAGE = "stage"  # whether a rollout may go on into it
    CHANGED = "changed"  # since the plan that a rollout started with
    REMOVAL = "removal"  # of a module, which nobody has asked for
    SCRIPT_START = "script-start"
    SCRIPT_OUTCOME = "script-outcome"
    ACCOUNT = "account"
    NOTIFICATION = "notification"
    OTHER = "other"  # stored before questions had types


@dataclass(frozen=True)
class Choice:
    label: str
    confirm: str = ""  # what a page asks before it sends this


@dataclass(frozen=True)
class Lost:
    """A loss, as a question names it."""

    kind: str
    name: str
    reason: str


@dataclass(frozen=True)
class Question:
    type: Type
    name: str  # an answer counts for this name only, so it has to change with whatever the person decides on
    text: str
    approve: Choice
    skip: Choice | None = None  # goes on without the thing that is asked about
    cancel: Choice = Choice("Cancel", "Cancel this operation? What it has already changed stays changed.")
    losses: tuple[Lost, ...] = ()  # what an approval destroys
    asks_for: int | None = None  # the operation whose question this repeats

    @property
    def destroys(self) -> bool:
        return self.type == Type.LOSS or bool(self.losses)

    @property
    def says_more_than_its_losses(self) -> bool:
        return not (self.losses and self.text.startswith(SUMMARY))

    def stored(self) -> Tree:
        """Without the text, which is the operation's `reason`."""
        return {field: value for field, value in asdict(self).items() if field != "text"}


def read(stored: Tree, text: str) -> Question:
    return read_as(Question, {"type": Type.OTHER, "name": "", "approve": Choice("Approve"), **stored, "text": text})


def about_losses(
    name: str, text: str, losses: Sequence[Loss], approve: str = "Destroy the data and go on", keep: str = ""
) -> Question:
    """With `keep`, a person may also go on without the losses."""
    choices = Choice(approve, confirmation(losses)), Choice(keep) if keep else None
    return Question(Type.LOSS, name, text, *choices, losses=_lost(losses))


def about_plan(requesters: Sequence[str], agreed_losses: Sequence[Loss], *, asks_again: bool = False) -> Question:
    """Nobody is asked again about the losses that the requester has agreed to, so this approval destroys them."""
    text = f"A change here takes a second person: anyone but {' and '.join(requesters)}."
    text += " Read the plan, then approve or cancel."
    if asks_again:
        text += " The plan has a loss of data that gets a question of its own afterwards."
    approve, lost = Choice("Approve this plan"), _lost(agreed_losses)
    if lost:
        approve = Choice("Approve this plan and destroy the data", confirmation(agreed_losses))
    return Question(Type.PLAN, "", text, approve, losses=lost)


def confirmation(losses: Iterable[Loss]) -> str:
    names = listed(loss.label for loss in losses)
    return f"Destroy {f'the data of {names}' if names else 'this data'}? It cannot be brought back."


def _lost(losses: Iterable[Loss]) -> tuple[Lost, ...]:
    return tuple(Lost(each.kind, each.name, each.reason) for each in losses)
