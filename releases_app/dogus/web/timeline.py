"""The timeline's entries about dogus."""

from typing import cast

from project.accounts.roles import Actor
from project.common.trees import Tree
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


def _preview(change: Change) -> Tree:
    may_wait = cast(changes.DoguChange, change).may_wait
    return {"plan": change.preview(), "may_wait": may_wait, "destroys": change.kind.removes_its_page}


kinds.register(
    kinds.Kind(
        SPECS.kind,
        "Dogu spec",
        SPECS.diff,
        _revert,
        SPECS.obstacles,
        undoes=(SPECS.kind,),
        overlaps=SPECS.overlaps,
        is_offered_to=lambda actor: actor.is_unlimited_operator,
        template="dogus/plan.html",
        preview=_preview,
    )
)
