"""A revert is the subject's ordinary change, which also says what it reverts and what else it undoes."""

from django.db.models import Q

from project.accounts.roles import Actor
from project.common.errors import Conflict
from project.controls.changes import Change, require_previewer
from project.operations.planning import NAMED
from project.timeline import kinds, queries
from project.timeline.kinds import Asked
from project.timeline.models import Entry

MOST_LATER = 1000


def reverting(actor: Actor, entry_id: int, asked: Asked) -> Change:
    require_previewer(actor, "revert a change", asked.plan)
    entry = queries.get_for(actor, entry_id)
    if entry.obstacle:
        raise Conflict(f"Change {entry.id} cannot be reverted. {entry.obstacle}")
    change = kinds.named(entry.kind).revert(actor, entry, asked)
    change.asks_about_losses |= asked.ask_about_losses
    change.purpose = f"Reverts change {entry.id}."
    if later := also_undone(actor, entry):
        named = "; ".join(f"{each.id} ({each.title})" for each in later[:NAMED])
        more = f"; and {len(later) - NAMED} more" * (len(later) > NAMED)
        count = f"{'at least ' * (len(later) == MOST_LATER)}{len(later)} later change{'s' * (len(later) > 1)}"
        change.purpose += f" This also undoes {count}: {named}{more}."
        change.warnings = [f"Reverting change {entry.id} also undoes {count}: {named}{more}.", *change.warnings]
    return change


def also_undone(actor: Actor, entry: Entry) -> list[Entry]:
    """Oldest first."""
    kind = kinds.named(entry.kind)
    is_later = Q(at__gt=entry.at) | Q(at=entry.at, id__gt=entry.id) | kind.also_later(entry)
    later = queries.within_reach(actor).filter(is_later, kind.reaches(entry), kind__in=kind.undoes)
    found = later.order_by("at", "id")[:MOST_LATER]
    overlapping = [each for each in found if kind.overlaps(entry, each)]
    queries.completed([each for each in overlapping if each.kind != entry.kind])
    return [each for each in overlapping if each.can_revert]  # not drift that has been repaired, for instance
