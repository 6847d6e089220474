"""Where an installation stands: what its resource asks, what was accepted, and what operation is on it."""

from contextlib import suppress
from dataclasses import dataclass

from django.utils.functional import cached_property

from project.common.errors import Invalid
from project.common.targets import Target
from project.common.trees import Tree, at, mapping_at
from project.operations.models import Operation, State
from releases_app.installations import resources
from releases_app.installations.desired.manifest import checking
from releases_app.installations.observed import ledger
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import edition_of
from releases_app.installations.operations import common
from releases_app.installations.operations.rollout import REPAIR
from releases_app.installations.plan import snapshots, verdicts
from releases_app.installations.plan.goal import Goal


def latest_operation(namespace: str, name: str) -> Operation | None:
    """The newest that is unfinished, or else the one that ended last."""
    own = Operation.objects.filter(target=Target.installation(namespace, name).key).defer("plan")
    started = own.unfinished().order_by("awaits_second_person", "-id")  # a mere request hides no rollout
    return started.first() or own.filter(superseded_by=None).order_by("-finished_at", "-id").first()


@dataclass
class Situation:
    seen: Live
    resource: Tree
    templates: list[Tree]
    latest: Operation | None

    @cached_property
    def edition(self) -> str:
        return edition_of(self.resource)

    @property
    def running(self) -> Operation | None:
        return self.latest if self.latest and not self.latest.is_finished else None

    @cached_property
    def _asked(self) -> Goal | Invalid:
        try:
            return snapshots.take(self.seen, resources.manifest_of(self.resource), self.templates)
        except Invalid as problem:
            return problem

    @property
    def asked(self) -> Goal | None:
        """By the resource and the templates as they are now."""
        return self._asked if isinstance(self._asked, Goal) else None

    @cached_property
    def _in_force(self) -> Goal | Invalid | None:
        if not (accepted := self.seen.ledger.accepted):
            return None
        if self.asked and self.asked.snapshot == accepted:
            return self.asked
        try:
            return snapshots.resolve(accepted, self.seen)
        except Invalid as problem:
            return problem

    @property
    def in_force(self) -> Goal | None:
        return self._in_force if isinstance(self._in_force, Goal) else None

    @property
    def is_accepted(self) -> bool:
        return bool(self.seen.ledger.accepted and self.seen.ledger.accepted.edition == self.edition)

    @property
    def is_whole(self) -> bool:
        """No rollout is half done."""
        return bool(self.seen.ledger.completed) and self.seen.ledger.accepted == self.seen.ledger.completed

    @property
    def fault(self) -> str:
        """Why what is due cannot be rolled out."""
        found = self._in_force if self.is_accepted else self._asked
        return str(found) if isinstance(found, Invalid) else ""

    @property
    def is_suspended(self) -> bool:
        if self.asked:
            return self.asked.installation.is_suspended
        return checking.is_on(at(self.resource, "spec", "suspend"))

    @property
    def has_new_templates(self) -> bool:
        """Or labels. Neither starts a rollout."""
        accepted = self.seen.ledger.accepted
        if not (self.is_accepted and self.asked and accepted):
            return False
        return (self.asked.snapshot.manifest, self.asked.snapshot.templates) != (accepted.manifest, accepted.templates)

    @property
    def has_new_spec(self) -> bool:
        """Whether the spec, `suspend` apart, differs from the last one that was rolled out completely."""
        if not (self.is_whole and (completed := self.seen.ledger.completed)):
            return True
        return {**completed.manifest["spec"], "suspend": ""} != {**mapping_at(self.resource, "spec"), "suspend": ""}

    @cached_property
    def halted(self) -> str:
        """Why this edition is not tried again by itself."""
        if at(noted := self.seen.ledger.get(ledger.HALTED), "edition") == self.edition:
            return str(noted.get("reason") or "It was aborted.")
        # It ended before there was a ledger, or without reaching the cluster.
        ended = self.latest and self.latest.state in (State.FAILED, State.CANCELLED) and self.latest
        if ended and ended.kind != REPAIR.name and common.edition_aimed_at(ended) == self.edition:
            return common.cause_of(ended)
        return ""

    @property
    def needs_rollout(self) -> bool:
        is_done = self.is_accepted and self.is_whole
        return not (is_done or self.fault or self.halted or self.is_suspended)

    @cached_property
    def drift(self) -> list[str]:
        """Hosts, by name, or other things that may differ from what is in force."""
        if not (self.is_whole and (goal := self.in_force)) or self.is_suspended:
            return []
        found = []
        with suppress(Invalid):
            hosts = goal.installation.hosts
            found += [
                each.name for each in hosts if not verdicts.is_settled(goal, self.seen, each, goal.of(each, self.seen))
            ]
            if self.seen.ledger.get(ledger.SHARED) != goal.shared_fingerprint(self.seen):
                found.append("the shared objects")
        if self.seen.ledger.drops and not goal.installation.is_stopped:
            found.append("removed replicas")
        return found
