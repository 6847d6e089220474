"""The timeline's entries about installations."""

from project.accounts.roles import Actor
from project.controls.changes import Change
from project.timeline import kinds
from project.timeline.models import Entry
from releases_app.installations.observed.specs import SPECS
from releases_app.installations.service import changes
from releases_app.specs.history import Step


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    return changes.reverting(actor, entry.subject.namespace, entry.subject.name, Step.of(entry)).naming(asked.plan)


kinds.register(kinds.Kind(SPECS.kind, "Installations", SPECS.diff, _revert, SPECS.obstacles, undoes=(SPECS.kind,)))
