"""The timeline's entries about dogus."""

from project.accounts.roles import Actor
from project.controls.changes import Change
from project.timeline import kinds
from project.timeline.models import Entry
from releases_app.dogus.observed.specs import SPECS
from releases_app.dogus.service import changes
from releases_app.specs.history import Step


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    place = entry.subject.namespace, entry.subject.name
    change = changes.reverting(actor, *place, Step.of(entry), plan=asked.plan, overrides=asked.overrides)
    return change.naming(asked.plan)


kinds.register(kinds.Kind(SPECS.kind, "Dogus", SPECS.diff, _revert, SPECS.obstacles, undoes=(SPECS.kind,)))
