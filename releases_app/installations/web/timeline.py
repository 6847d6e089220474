"""The timeline's entries about installations."""

from project.accounts.roles import Actor
from project.controls.changes import Change
from project.timeline import kinds
from project.timeline.models import Entry
from releases_app.installations.observed.specs import SPECS
from releases_app.installations.service import changes
from releases_app.installations.web.schemas import InstallationPlanOut
from releases_app.specs.history import Step


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    """A deletion always asks before it destroys data, since nobody has typed the installation's name."""
    change = changes.reverting(actor, entry.subject.namespace, entry.subject.name, step := Step.of(entry))
    return change.naming(asked.plan, asks_about_losses=not step.before)


kinds.register(
    kinds.Kind(
        SPECS.kind,
        "Installation spec",
        SPECS.diff,
        _revert,
        SPECS.obstacles,
        undoes=(SPECS.kind,),
        overlaps=SPECS.overlaps,
        is_offered_to=lambda actor: actor.is_unlimited_operator,
        plan_schema=InstallationPlanOut,
        template="installations/plan.html",
        preview=lambda change: {"plan": change.preview(), "always_asks": change.asks_about_losses},
    )
)
