"""What all operations on a dogu share: their view of it, their Events, and how a failure is recorded."""

from collections.abc import Callable
from dataclasses import dataclass

from django.urls import reverse
from django.utils.functional import cached_property

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common.errors import Conflict
from project.common.trees import Tree
from project.kube import events
from project.kube.client import KubeClient
from project.operations import kinds
from project.operations import service as operations
from project.operations.kinds import Done, Outcome, Repeat
from project.operations.models import Operation
from project.operations.run import Run
from project.storage import bells
from releases_app.dogus import deciding, record, resources, scene
from releases_app.dogus.models import BELL
from releases_app.dogus.record import Record
from releases_app.dogus.scene import Scene
from releases_app.dogus.spec import Spec
from releases_app.upgrades import announcing
from releases_app.upgrades.scripts import Journal

FIRST_STEP = "resolve"
OVERTAKEN = "a change of the dogu"


@dataclass(frozen=True)
class Attempt:
    run: Run

    @cached_property
    def client(self) -> KubeClient:
        return access.client(DEFAULT)

    @property
    def namespace(self) -> str:
        return str(self.run.request["namespace"])

    @property
    def name(self) -> str:
        return str(self.run.request["name"])

    @property
    def spec(self) -> Spec:
        """The resource as the first step found it."""
        return Spec(self.run.memo["resource"])

    @property
    def overrides(self) -> dict[str, str]:
        return {} if self.run.memo.get("is_repeated") else dict(self.run.request.get("overrides", {}))

    @property
    def journal(self) -> Journal:
        return Journal(DEFAULT, self.namespace, f"dogu-{self.name}")

    def scene(self) -> Scene:
        return scene.read(self.client, self.namespace)

    def record(self) -> Record:
        return record.read(self.client, self.namespace, self.name)

    def current(self) -> Spec | None:
        return resources.find(self.client, self.namespace, self.name)

    def serve(self, spec: Spec) -> None:
        """From here on, a failure counts against this edition of the resource."""
        self.run.remember(resource=spec.resource, edition=spec.edition)
        self.run.check()
        resources.set_failure(self.client, spec, "")

    def is_about(self, spec: Spec | None) -> bool:
        return bool(spec) and edition_of(self.run.operation) == (spec and spec.edition)

    def obsolete(self) -> kinds.Wait:
        """Ends the operation as cancelled."""
        with self.run.writing():
            operations.withdraw(OVERTAKEN, id=self.run.operation.id)
        return kinds.Wait("The dogu has changed meanwhile, so this is not wanted any more.")

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        events.emit(self.client, self.spec.reference, reason, self.run.masker.text(message), warning=warning)


def edition_of(operation: Operation) -> str:
    """Empty while a person's request has neither reached the resource nor taken another operation's place."""
    memo = operation.memo
    return str(memo.get("edition") or operation.request.get("edition") or memo.get("took_over") or "")


def cause_of(operation: Operation) -> str:
    return str(operation.error or f"Cancelled by {operation.cancelled_by}.")


def step(
    name: str,
    title: str,
    work: Callable[[Attempt], Outcome],
    timeout: float = 120,
    *,
    is_before_the_change: bool = False,
) -> kinds.StepKind:
    def run_step(run: Run) -> Outcome:
        if run.memo.get("has_ended"):
            # The clean-up has undone some of what the earlier steps did, and what they saw is old.
            run.remember(has_ended=False, is_recorded=False, is_repeated=True, has_applied=False, cause="", outcome="")
            if name != FIRST_STEP:
                return Repeat(FIRST_STEP, "A retry starts from the beginning.")
        if not run.operation.needs_cleanup:
            run.require_cleanup()
        return work(Attempt(run))

    # Scripts can run for long, and must not keep hooks waiting.
    return kinds.StepKind(name, title, run_step, kinds.HELM_POOL, timeout, is_before_the_change=is_before_the_change)


def register(
    action: str,
    steps: tuple[kinds.StepKind, ...],
    reasons: tuple[str, str],
    undo: Callable[[Attempt], str | kinds.Wait] = lambda attempt: "",
) -> kinds.Kind:
    """`reasons` are those of its Events, for a step that is done and for one that failed."""

    def clean_up(run: Run) -> Outcome:
        run.remember(has_ended=True, cause=run.memo.get("cause") or cause_of(run.operation))
        attempt = Attempt(run)
        _record_failure(attempt, run.memo["cause"])  # before the undo too, which may take long
        if isinstance(outcome := undo(attempt) if "resource" in run.memo else "", kinds.Wait):
            return outcome
        _record_failure(attempt, reason := f"{run.memo['cause']} {outcome}".strip())
        if outcome:
            attempt.event(reasons[1], outcome, warning=True)
            with run.writing():
                Operation.objects.filter(id=run.operation.id, ends_as="failed").update(error=reason)
        run.remember(is_recorded=True)
        return Done(outcome)

    return kinds.register(
        kinds.Kind(
            f"dogu.{action}",
            tuple(_announced(each, reasons) for each in steps),
            page=page,
            removes_its_page=action == deciding.DELETE,
            cleanup=kinds.StepKind("clean-up", "Deal with the failure", clean_up),
            on_settled=_on_settled,
        )
    )


def _on_settled(operation: Operation) -> None:
    if operation.superseded_by_id and (edition := edition_of(operation)):
        # Cancelling the successor must halt that work, even if the successor never starts.
        successor = Operation.objects.filter(id=operation.superseded_by_id)
        successor.update(memo={**successor.get().memo, "took_over": edition})
    bells.ring(BELL)


def page(operation: Operation) -> str:
    return reverse("dogu", args=[operation.request["namespace"], operation.request["name"]])


def _announced(kind: kinds.StepKind, reasons: tuple[str, str]) -> kinds.StepKind:
    def subject(run: Run) -> tuple[str, Tree]:
        if "resource" not in run.memo:
            raise Conflict("There is no resource yet that an Event could be about.")
        return DEFAULT, Attempt(run).spec.reference

    return announcing.announced(kind, subject, *reasons)


def _record_failure(attempt: Attempt, reason: str) -> None:
    if (spec := attempt.current()) and attempt.is_about(spec):
        attempt.run.check()
        resources.set_failure(attempt.client, spec, reason)
