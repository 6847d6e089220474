"""What all operations on a dogu share: their view of it, their Events, and how a failure is recorded."""

from collections.abc import Callable

from django.urls import reverse
from django.utils.functional import cached_property

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common.errors import Conflict
from project.common.targets import Target
from project.common.trees import Tree
from project.kube import events
from project.operations import kinds, previews, steering
from project.operations.kinds import Done, Outcome, Repeat
from project.operations.models import Operation
from project.storage import bells
from releases_app.dogus.desired import descriptor
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.models import BELL
from releases_app.dogus.observed import records, resources
from releases_app.dogus.observed.namespace import Namespace, Record
from releases_app.dogus.operations.requests import DoguMemo, DoguRequest, DoguRun, StatusMemo, cause_of, edition_of
from releases_app.dogus.plan import actions
from releases_app.guards import step_events
from releases_app.guards.scripts.journal import Journal
from releases_app.specs import saving

FIRST_STEP = "resolve"
OVERTAKEN = "a change of the dogu"


class Attempt:
    """One call of a step."""

    def __init__(self, run: DoguRun) -> None:
        self.run, self.client = run, access.client(DEFAULT)
        self.namespace, self.name = run.request.namespace, run.request.name
        self.overrides = {} if run.memo.is_repeated else run.request.overrides
        self.journal = Journal(DEFAULT, self.namespace, f"dogu-{self.name}")

    @property
    def spec(self) -> Spec:
        """The resource as the first step found it."""
        return Spec(self.run.memo.resource)

    @cached_property
    def target(self) -> Descriptor:
        return descriptor.parse(self.run.memo.descriptor, "The descriptor")

    def observe(self) -> Namespace:
        return resources.read_namespace(self.client, self.namespace)

    def record(self) -> Record:
        return records.read(self.client, self.namespace, self.name)

    def current(self) -> Spec | None:
        return resources.find(self.client, self.namespace, self.name)

    def serve(self, spec: Spec) -> None:
        """From here on, a failure counts against this edition of the resource."""
        self.run.memo.resource, self.run.memo.edition = spec.resource, spec.edition
        self.run.remember()
        self.run.check()
        resources.set_failure(self.client, spec, "")

    def save(self, current: Spec | None, spec: Spec, inputs: Callable[[], dict[str, str]]) -> Spec:
        """Writes a person's edit to the resource, and serves the result."""
        run, is_written = self.run, bool(current) and spec == current
        if not (is_written and run.memo.is_editing):  # or this step's own write would make the plan stale
            previews.require_fresh(run.request.planned_inputs, inputs())
        run.memo.is_editing = True
        run.remember()
        if not is_written:
            saving.announce(run, current.resource if current else None, spec.resource["spec"])
            run.check()
            spec = resources.write(self.client, spec)
        self.serve(spec)
        return spec

    def is_about(self, spec: Spec | None) -> bool:
        return bool(spec) and edition_of(self.run.operation) == (spec and spec.edition)

    def obsolete(self) -> kinds.Wait:
        """Ends the operation as cancelled."""
        with self.run.writing():
            steering.withdraw(OVERTAKEN, self.run.operation)
        return kinds.Wait("The dogu has changed meanwhile, so this is not wanted any more.")

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        events.emit(self.client, self.spec.reference, reason, self.run.masker.text(message), warning=warning)


def attempted(work: Callable[[Attempt], Outcome], *, is_first: bool = False) -> Callable[[DoguRun], Outcome]:
    def run_step(run: DoguRun) -> Outcome:
        if (memo := run.memo).has_ended:
            # The clean-up has undone some of what the earlier steps did, and what they saw is old.
            memo.has_ended = memo.is_recorded = memo.has_applied = False
            memo.is_repeated, memo.cause, memo.outcome = True, "", ""
            run.remember()
            if not is_first:
                return Repeat(FIRST_STEP, "A retry starts from the beginning.")
        if not run.operation.needs_cleanup:
            run.require_cleanup()
        return work(Attempt(run))

    return run_step


def step(
    name: str, title: str, work: Callable[[Attempt], Outcome], timeout: float = 120, is_before_the_change: bool = False
) -> kinds.StepKind[DoguRequest, DoguMemo]:
    run_step = attempted(work, is_first=name == FIRST_STEP)
    # Scripts can run for long, and must not keep hooks waiting.
    return kinds.StepKind(name, title, run_step, kinds.HELM_POOL, timeout, is_before_the_change=is_before_the_change)


def register(
    action: str,
    steps: tuple[kinds.StepKind, ...],
    reasons: tuple[str, str],
    undo: Callable[[Attempt], str | kinds.Wait] = lambda attempt: "",
) -> kinds.Kind:
    """`reasons` are those of its Events, for a step that is done and for one that failed."""

    def clean_up(run: DoguRun) -> Outcome:
        run.memo.has_ended, run.memo.cause = True, run.memo.cause or cause_of(run.operation)
        run.remember()
        attempt = Attempt(run)
        _record_failure(attempt, run.memo.cause)  # before the undo too, which may take long
        if isinstance(outcome := undo(attempt) if run.memo.resource else "", kinds.Wait):
            return outcome
        _record_failure(attempt, reason := f"{run.memo.cause} {outcome}".strip())
        if outcome:
            attempt.event(reasons[1], outcome, warning=True)
            with run.writing():
                Operation.objects.filter(id=run.operation.id, ends_as="failed").update(error=reason)
        run.memo.is_recorded = True
        return Done(outcome)

    return kinds.register(
        kinds.Kind(
            f"dogu.{action}",
            tuple(_announced(each, reasons) for each in steps),
            request=DoguRequest,
            memo=DoguMemo,
            page=page,
            removes_its_page=action == actions.DELETE,
            cleanup=kinds.StepKind("clean-up", "Deal with the failure", clean_up),
            on_settled=_on_settled,
        )
    )


def _on_settled(operation: Operation) -> None:
    if operation.superseded_by_id and (edition := edition_of(operation)):
        # Cancelling the successor must halt that work, even if the successor never starts.
        successor = Operation.objects.filter(id=operation.superseded_by_id)
        memo = StatusMemo.read(successor.get().memo)
        memo.took_over = edition
        successor.update(memo=memo.stored())
    bells.ring(BELL)


def page(operation: Operation) -> str:
    target = Target.parse(operation.target)
    return reverse("dogu", args=[target.namespace, target.name])


def _announced(kind: kinds.StepKind, reasons: tuple[str, str]) -> kinds.StepKind:
    def subject(run: DoguRun) -> tuple[str, Tree]:
        if not run.memo.resource:
            raise Conflict("There is no resource yet that an Event could be about.")
        return DEFAULT, Spec(run.memo.resource).reference

    return step_events.announced(kind, subject, *reasons)


def _record_failure(attempt: Attempt, reason: str) -> None:
    if (spec := attempt.current()) and attempt.is_about(spec):
        attempt.run.check()
        resources.set_failure(attempt.client, spec, reason)
