"""What the kinds of operation on an installation share: their lane, and how they end before they are through."""

from django.urls import reverse

from project.common.errors import Conflict, Problem
from project.common.headlines import headline
from project.common.targets import Target
from project.operations.kinds import Done, Kind, Outcome, Skipped, StepKind, register
from project.operations.models import Operation
from project.operations.planning import listed
from project.storage import bells
from releases_app.installations.clickhouse import queues
from releases_app.installations.models import BELL
from releases_app.installations.observed import ledger, servers
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.membership import has_data
from releases_app.installations.observed.objects import CONFIG_MAP, edition_of
from releases_app.installations.operations import propagation, status
from releases_app.installations.operations.attempt import Attempt, step
from releases_app.installations.operations.requests import InstallationMemo, InstallationRequest, Reconciling
from releases_app.installations.plan.shown import InstallationPlan

# A new operation takes the place of the one before as soon as that waits. Each starts from the hosts as they stand.
SUPERSEDE_KEY = "installation"


def kind(name: str, *steps: StepKind) -> Kind[InstallationRequest, InstallationMemo]:
    return register(
        Kind(
            f"installation.{name}",
            steps,
            InstallationRequest,
            InstallationMemo,
            plan=InstallationPlan,
            page=_page,
            converges=True,
            cleanup=step("halt", "Put hosts back into traffic", _halt),
            on_settled=_on_settled,
            removes_its_page=name == "delete",
        )
    )


def cause_of(operation: Operation) -> str:
    return f"Cancelled by {operation.cancelled_by}." if operation.cancelled_by else headline(operation.error)


def edition_aimed_at(operation: Operation) -> str:
    """Empty while a person's request has not read the resource."""
    return InstallationMemo.read(operation.memo).edition or Reconciling.read(operation.request).edition


def _page(operation: Operation) -> str:
    target = Target.parse(operation.target)
    return reverse("installation", args=[target.namespace, target.name])


def _on_settled(operation: Operation) -> None:
    if operation.superseded_by_id and _leaves_work(operation):
        # Cancelling the successor must halt that work, even if the successor never starts.
        successor = Operation.objects.filter(id=operation.superseded_by_id)
        memo = InstallationMemo.read(successor.get().memo)
        memo.took_over = True
        successor.update(needs_cleanup=True, memo=memo.stored())
    bells.ring(BELL)


def _leaves_work(operation: Operation) -> bool:
    """Whether the controller would go on with it, had nothing taken its place."""
    memo = InstallationMemo.read(operation.memo)
    has_begun = edition_aimed_at(operation) or memo.is_checked or memo.took_over
    return bool(has_begun) and not Reconciling.read(operation.request).is_repair


def _halt(attempt: Attempt) -> Outcome:
    run, memo = attempt.run, attempt.memo
    try:
        seen, writer = attempt.seen, attempt.writer
    except Conflict as gone:
        return Skipped(str(gone))
    memo.edition = edition_aimed_at(run.operation) or edition_of(seen.resource or {})
    run.remember()
    cause = run.masker.text(f"Cancelled by {by}." if (by := run.operation.cancelled_by) else run.operation.error)
    for name in seen.ledger.keys(ledger.HOST):
        writer.bring_back(name)
    if held := _held_queues(seen):
        cause = cause[: status.MAX_ERROR - len(held)] + held
    if seen.get(CONFIG_MAP, ledger.name_of(seen.name)) and not run.request.is_repair:
        writer.note_halted(memo.edition, cause)
    if memo.is_accepted or memo.took_over:
        try:
            propagation.write(attempt.goal, writer)
        except Problem as problem:
            run.log(f"The shared configuration was left as it is. {problem}")
    if not run.request.is_repair:
        writer.set_status(status.aborted(seen, memo.edition, cause))
    attempt.emit_untold()
    writer.tell("DeleteFailed" if run.operation.kind.endswith("delete") else "ReconcileFailed", cause)
    attempt.show(chi_reconciles_aborted=1)
    return Done(f"Every host that has its data is in traffic.{held}")


def _held_queues(seen: Live) -> str:
    """They stay held, since a view that is still missing would never get what is consumed meanwhile."""
    joining = servers.among(seen, (name for name in seen.ledger.keys(ledger.HOST) if not has_data(seen, name)))
    answers = servers.side_by_side(queues.are_held, joining)
    pods = listed(server.name for server, is_held in zip(joining, answers, strict=True) if is_held)
    return pods and f" The queues on {pods} are not consumed until the rest of the schema is copied."
