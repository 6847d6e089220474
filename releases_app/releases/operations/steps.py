"""The steps around Helm that all changes of a release share, with the check for a stale plan."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from django.db.models import QuerySet
from django.urls import reverse

from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.errors import Conflict, StalePlan
from project.common.masking import Masker
from project.common.targets import Target
from project.common.trees import digest
from project.operations import kinds, previews
from project.operations.kinds import Done, Outcome, Repeat, StepKind, Wait, ask
from project.operations.models import Operation
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from project.storage.prepared import prepared
from releases_app.charts import sources
from releases_app.guards import checklist
from releases_app.helm import archives, commands, records, store
from releases_app.helm.records import Header
from releases_app.plans import applier, clearance, locks
from releases_app.plans.intents import Intent
from releases_app.plans.memo import HelmRun
from releases_app.releases.models import Revision
from releases_app.releases.observed import secrecy
from releases_app.releases.operations import guarded, surprises
from releases_app.releases.operations.guarded import GuardMemo
from releases_app.releases.plan import common
from releases_app.releases.plan.common import Planned
from releases_app.releases.requests import DeployRequest, FoundChart, ReleaseRequest

MIRROR_PATIENCE_SECONDS = 5
PLAN_TIMEOUT = 300  # it may download a chart, and it sends each object as a dry run
APPLY_TIMEOUT = 2 * PLAN_TIMEOUT + commands.CHANGE_TIMEOUT

Requested = TypeVar("Requested", bound=ReleaseRequest)
Deploying = TypeVar("Deploying", bound=DeployRequest)


@dataclass(frozen=True)
class FetchedChart:
    archive: str
    repository: str


class ReleaseMemo(GuardMemo):
    inputs: dict[str, str] | None = None  # the release, as the first attempt found it
    fetched: FetchedChart | None = None  # if the chart's server was away when it was requested
    found: FoundChart | None = None
    served: str = ""  # for a repair of the record: the fingerprint of the corrections that were planned


ReleaseRun = Run[Requested, ReleaseMemo]


def page(operation: Operation) -> str:
    target = Target.parse(operation.target)
    return reverse("release", args=[target.cluster, target.namespace, target.name])


def register(
    verb: str, request: type[Requested], *steps: StepKind[Requested, ReleaseMemo], **marks: Any
) -> kinds.Kind[Requested, ReleaseMemo]:
    """`marks` are the further fields of `Kind`."""
    return kinds.register(kinds.Kind(f"release.{verb}", steps, request, ReleaseMemo, **{"page": page, **marks}))


def with_chart(run: ReleaseRun[Deploying]) -> Deploying:
    """The request, with the chart that was fetched or found only when the operation ran."""
    memo = run.memo
    if (source := run.request.source) and not memo.fetched:
        # The role was checked with the request.
        fetched = sources.fetch(Actor(run.operation.requested_by, Role.ADMIN), source.chart, source.version)
        archives.pin(fetched.digest)
        memo.fetched = FetchedChart(fetched.digest, fetched.repository)
        run.remember()
    return run.request.but(**(asdict(memo.fetched) if memo.fetched else {}), found=memo.found or run.request.found)


def signature(run: ReleaseRun[DeployRequest], verb: str, archive: str, repository: str | None) -> commands.Signature:
    """Without a `repository`, the chart stays, and so does that label."""
    gate = guarded.gate_label(run)
    labels = {records.GATE_LABEL: gate, records.CHART_LABEL: archive or "none", records.INPUTS_LABEL: "none"}
    if repository is not None:
        labels[records.REPOSITORY_LABEL] = repository or "none"
    labels |= run.request.labels
    description = run.request.description or f"{verb} by {run.operation.requested_by} in Quarterdeck"
    return commands.Signature(description, labels)


def planned(
    run: ReleaseRun[Requested],
    compute: Callable[[Requested, list[Header], Masker], Planned],
    request: Requested | None = None,
    *,
    finishes_uninstall: bool = False,
) -> Outcome:
    """The first step: the preview's plan, from the release as it is now. `request` is what `with_chart` gave."""
    release, memo = run.request.release, run.memo
    access.require_reachable(release.cluster)
    if isinstance(history := locks.clear(run, release, finishes_uninstall=finishes_uninstall), Wait):
        return history
    current = _inputs_apart_from_own(run, history)
    previews.require_fresh(run.request.planned_inputs, current)
    # A queued request must not reach a release that took this one's name, here or in another cluster.
    if history and not any(header.uid in run.request.known_records or locks.is_own(run, header) for header in history):
        happened = "replaced" if run.request.known_records else "installed by someone else"
        raise Conflict(f"The release {release} was {happened} after this change was requested.")
    is_untouched = not (run.operation.needs_cleanup or memo.begun)
    if history and not (is_untouched and run.request.expected) and _was_overtaken(run, history, current):
        raise StalePlan(
            f"This change is stale: someone else has changed {release} since its first attempt, and it would undo "
            "that. Nothing was changed. Preview and request it again."
        )
    memo.inputs = current
    run.remember()  # before anything can fail, so that a retry knows what this attempt saw
    plan = (made := compute(request or run.request, history, secrecy.teach(run.masker, release, history))).plan
    if is_untouched:  # or it has changed them itself
        previews.require_fresh(run.request.planned_inputs, plan.inputs)
    memo.guard, memo.found = made.guard, made.found
    with run.writing():
        run.remember()
        clearance.record(run, plan)
    checklist.require_met(plan.checklist)
    if (seen := run.request.seen_warnings) is not None and (unseen := set(plan.checklist.warnings) - set(seen)):
        raise StalePlan(f"The plan is stale: the premise {min(unseen)} no longer holds. Preview again.")
    held = clearance.clear(run, plan)
    if question := surprises.question(run, plan, common.inputs_with_stack(history)) or held:
        return question
    if made.questions and not run.approver_of(risks := f"risks/{digest(made.questions)}"):
        return ask(Question(Type.RISK, risks, " ".join(made.questions), Choice("Go on all the same")))
    if made.draft:
        applier.hand_on(run, made.draft)
    warned = f" Despite a warning: {', '.join(warnings)}." if (warnings := plan.checklist.warnings) else ""
    return Done(plan.headline + warned, made.guard.needless if made.guard else ())


def as_planned(
    run: ReleaseRun[ReleaseRequest], just_read: list[Header] | None = None, *, finishes_uninstall: bool = False
) -> list[Header] | Wait | Repeat:
    """The history, if the release is unlocked and still as the plan found it."""
    release = run.request.release
    if isinstance(history := locks.clear(run, release, just_read, finishes_uninstall=finishes_uninstall), Wait):
        return history
    if _inputs_apart_from_own(run, history) != run.memo.inputs:
        return Repeat("plan", "The release changed after the plan was made.")
    return history


def apply(
    run: ReleaseRun[ReleaseRequest],
    history: list[Header],
    intend: Callable[[], Intent],
    signature: commands.Signature | None = None,
) -> Wait | None:
    """The plan step's draft, or after a pause or a script a new one."""
    draft = applier.handed_on(run, history) or applier.redraft(run, intend())
    return surprises.question(run, draft.plan, common.inputs_with_stack(history)) or applier.apply(
        run, draft, signature
    )


def applied(
    run: ReleaseRun[ReleaseRequest],
    made: Callable[[list[Header]], Header | None],
    change: Callable[[list[Header]], Wait | None],
) -> Outcome:
    """The second step. `made` finds the revision that an earlier attempt completed, and `change` applies a draft."""
    release = run.request.release
    access.require_reachable(release.cluster)
    if not (revision := made(found := release.history())):
        if not isinstance(history := as_planned(run, found), list):
            return history
        if question := change(history):
            return question
        number = locks.next_revision(history)
        revision = made(applier.as_helm_left(run, number) or release.only(number))
    return applier.confirm(run, release, revision)


def _was_overtaken(run: ReleaseRun[ReleaseRequest], history: list[Header], current: dict[str, str]) -> bool:
    """A request that names no plan takes the release as its first attempt finds it, and only so."""
    if run.memo.inputs is not None:
        return run.memo.inputs != current
    return run.step.attempts > 1 and store.last_deployed(history).uid not in run.request.known_records


def _inputs_apart_from_own(run: HelmRun, history: list[Header]) -> dict[str, str]:
    return common.inputs([header for header in history if not locks.is_own(run, header)])


def mirrored(run: ReleaseRun[ReleaseRequest]) -> QuerySet[Revision]:
    request = run.request
    return Revision.objects.filter(cluster=request.cluster, namespace=request.namespace, name=request.name)


def once_listed(run: HelmRun, is_listed: bool) -> Outcome:
    """So that whoever sees the operation succeed also sees its outcome in lists."""
    if is_listed:
        return Done()
    if run.step.waited >= MIRROR_PATIENCE_SECONDS:
        return Done("The watch is behind, so lists may show the old state for a while.")
    return Wait("Waiting for the watch to report the change.", MIRROR_PATIENCE_SECONDS, keep_lanes=True)


def _confirm(run: ReleaseRun[ReleaseRequest]) -> Outcome:
    request = run.request
    return once_listed(run, bool(_if_good(request.cluster, request.namespace, request.name, run.memo.revision)))


@prepared
def _if_good(cluster: str, namespace: str, name: str, revision: int) -> QuerySet[Revision, tuple[int]]:
    rows = Revision.objects.filter(cluster=cluster, namespace=namespace, name=name, revision=revision)
    good = rows.filter(status__in=records.GOOD).exclude(gate__in=(records.AT_GATE, records.FAILED_GATE))
    return good.values_list("revision")


def confirming(step: Callable[[ReleaseRun[Requested]], Outcome]) -> StepKind[Requested, ReleaseMemo]:
    return StepKind("confirm", "See it in the release list", step, is_brief=True)


CONFIRM = confirming(_confirm)
UNLOCK: StepKind[ReleaseRequest, ReleaseMemo] = StepKind(
    "unlock", "Leave no revision pending", lambda run: Done(locks.release_own(run, run.request.release))
)
