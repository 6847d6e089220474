"""What every step of an installation's operation starts from."""

from collections.abc import Callable, Mapping
from functools import wraps

from django.utils.functional import cached_property

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common.errors import Conflict, Problem
from project.common.headlines import headline
from project.operations import kinds
from project.operations.models import Operation
from project.operations.run import Run
from project.storage import bells
from releases_app.hosts import masking
from releases_app.hosts.models import BELL, Installation
from releases_app.hosts.rollout import ledger, membership, propagation, scene, status, wanted
from releases_app.hosts.rollout.scene import CONFIG_MAP, Scene
from releases_app.hosts.rollout.wanted import Wanted
from releases_app.hosts.rollout.writing import Writer

LOOK_AGAIN_SECONDS = 1.0


class Attempt:
    def __init__(self, run: Run) -> None:
        self.run, self.client = run, access.client(DEFAULT)
        self.namespace, self.name = run.request["namespace"], run.request["name"]

    @cached_property
    def seen(self) -> Scene:
        seen = scene.read(self.client, self.namespace, self.name)
        if not seen.resource or seen.uid != self.run.memo.get("uid", seen.uid):
            raise Conflict(f"The installation {self.namespace}/{self.name} is gone.")
        masking.teach(self.run.masker, seen.resource).learn_secrets([seen.ledger.password])
        return seen

    @cached_property
    def writer(self) -> Writer:
        return Writer(self.seen, self.run.check, self.run.log)

    @cached_property
    def wanted(self) -> Wanted:
        """By the snapshot that this operation has accepted."""
        if not (accepted := self.seen.ledger.accepted):
            raise Conflict(f"The Secret {ledger.name_of(self.name)} is gone. Reconcile the installation.")
        return self.learnt(wanted.resolve(accepted, self.seen))

    def learnt(self, resolved: Wanted) -> Wanted:
        masking.teach(self.run.masker, *resolved.snapshot.templates).learn_secrets(resolved.secrets.values())
        return resolved

    def count(self, amounts: Mapping[str, float]) -> None:
        with self.run.writing():
            Installation.count(self.namespace, self.name, amounts)

    def show(self, **notes: object) -> None:
        """Remembers them, and has the controller bring the pages up to date."""
        if not all(self.run.memo.get(key) == value for key, value in notes.items()):
            with self.run.writing():
                self.run.remember(**notes)
                bells.ring(BELL)


def step(name: str, title: str, work: Callable[[Attempt], kinds.Outcome], timeout: float = 600) -> kinds.StepKind:
    """Passing trouble is retried for as long as it lasts. Anything else ends the operation."""

    @wraps(work)
    def run_step(run: Run) -> kinds.Outcome:
        try:
            return work(Attempt(run))
        except Problem as problem:
            if problem.transient or run.operation.ends_as:
                raise
            raise kinds.Final(str(problem)) from problem

    return kinds.StepKind(name, title, run_step, kinds.HELM_POOL, timeout)


def cause_of(operation: Operation) -> str:
    return f"Cancelled by {operation.cancelled_by}." if operation.cancelled_by else headline(operation.error)


def edition_of(operation: Operation) -> str:
    """Empty while a person's request has not read the resource."""
    return str(operation.memo.get("edition") or operation.request.get("edition") or "")


def on_settled(operation: Operation) -> None:
    if operation.superseded_by_id and _leaves_work(operation):
        # Cancelling the successor must halt that work, even if the successor never starts.
        successor = Operation.objects.filter(id=operation.superseded_by_id)
        successor.update(needs_cleanup=True, memo={**successor.get().memo, "took_over": True})
    bells.ring(BELL)


def _leaves_work(operation: Operation) -> bool:
    """Whether the controller would go on with it, had nothing taken its place."""
    has_begun = edition_of(operation) or operation.memo.get("is_checked") or operation.memo.get("took_over")
    return bool(has_begun) and not operation.request.get("is_repair")


def _halt(attempt: Attempt) -> kinds.Outcome:
    run = attempt.run
    try:
        seen, writer = attempt.seen, attempt.writer
    except Conflict as gone:
        return kinds.Skipped(str(gone))
    run.remember(edition=(edition := edition_of(run.operation) or scene.edition_of(seen.resource or {})))
    cause = run.masker.text(f"Cancelled by {by}." if (by := run.operation.cancelled_by) else run.operation.error)
    if seen.get(CONFIG_MAP, ledger.name_of(seen.name)):
        for name in seen.ledger.keys(ledger.HOST):
            writer.record(name, is_out=False)
            writer.route(name, in_traffic=membership.may_serve(seen, name))
        if not run.request.get("is_repair"):
            writer.note_halted(edition, cause)
    if run.memo.get("is_accepted") or run.memo.get("took_over"):
        try:
            propagation.write(attempt.wanted, writer)
        except Problem as problem:
            run.log(f"The shared configuration was left as it is. {problem}")
    if not run.request.get("is_repair"):
        writer.set_status(status.aborted(seen, edition, cause))
    writer.tell("DeleteFailed" if run.operation.kind.endswith("delete") else "ReconcileFailed", cause, warning=True)
    attempt.count({"chi_reconciles_aborted": 1})
    return kinds.Done("Every host that has its data is in traffic.")


HALT = step("halt", "Put hosts back into traffic", _halt)
