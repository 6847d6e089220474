"""What all changes to a release have in common: the steps around Helm, and the check for a stale plan."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.errors import Conflict, Problem, StalePlan, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.operations import plans
from project.operations.kinds import Done, Outcome, Repeat, StepKind, Wait, ask
from project.operations.models import Operation
from project.operations.planning import Plan
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from releases_app.catalog import sources
from releases_app.helm import charts, commands, records, store
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import secrecy
from releases_app.plans import applier, clearance
from releases_app.plans.intents import Intent
from releases_app.plans.planner import Draft
from releases_app.releases import archives, locks
from releases_app.releases.models import Revision
from releases_app.upgrades import checklist, premises

MIRROR_PATIENCE_SECONDS = 5
PLAN_TIMEOUT = 300  # it may download a chart, and it sends each object as a dry run
APPLY_TIMEOUT = 2 * PLAN_TIMEOUT + commands.CHANGE_TIMEOUT

Result = TypeVar("Result")


@dataclass(frozen=True)
class Planned:
    plan: Plan
    draft: Draft | None = None
    memo: Tree = field(default_factory=dict)  # for the later steps
    questions: list[str] = field(default_factory=list)  # that a person has to approve, besides its losses


def release_of(request: Tree) -> ReleaseRef:
    return ReleaseRef(request["cluster"], request["namespace"], request["name"])


def address(release: ReleaseRef) -> Tree:
    return {"cluster": release.cluster, "namespace": release.namespace, "name": release.name}


def page(operation: Operation) -> str:
    release = release_of(operation.request)
    return reverse("release", args=[release.cluster, release.namespace, release.name])


def with_chart(run: Run) -> Tree:
    """The request, with the chart that was fetched or found only when the operation ran."""
    if (source := run.request.get("source")) and "fetched" not in run.memo:
        # The role was checked with the request.
        fetched = sources.fetch(Actor(run.operation.requested_by, Role.ADMIN), source["chart"], source["version"])
        archives.pin(fetched.digest)
        run.remember(fetched={"archive": fetched.digest, "repository": fetched.repository})
    return {**run.request, **run.memo.get("fetched", {}), "found": run.memo.get("found") or run.request.get("found")}


def requested_chart(archive: str) -> charts.Chart:
    if not (chart := archives.find(archive)):
        raise StalePlan("The chart of this request is no longer kept. Preview again.")
    chart.require_installable()
    return chart


def signature(run: Run, verb: str, gate: str, archive: str, repository: str | None) -> applier.Signature:
    """Without a `repository`, the chart stays, and so does that label."""
    labels = {records.GATE_LABEL: gate, records.CHART_LABEL: archive or "none", records.INPUTS_LABEL: "none"}
    if repository is not None:
        labels[records.REPOSITORY_LABEL] = repository or "none"
    description = run.request.get("description") or f"{verb} by {run.operation.requested_by} in Quarterdeck"
    return applier.Signature(description, labels)


def inputs(history: list[Header]) -> dict[str, str]:
    """What a plan depends on. A record's uid also tells a reinstalled release from the old one."""
    return {"the release": digest([history[-1].uid, store.last_deployed(history).uid] if history else None)}


def notes_on(history: list[Header]) -> list[str]:
    if (latest := history[-1]).is_locked:
        return [f"Revision {latest.revision} is {latest.status}. This change waits until that lock is gone."]
    return []


def require_installed(release: ReleaseRef, history: list[Header], *, not_in: tuple[str, ...]) -> None:
    if not history:
        raise Conflict(f"The release {release} no longer exists.")
    if history[-1].status in not_in:
        raise Conflict(f"The release {release} cannot be changed this way while it is {history[-1].status}.")


def masked(masker: Masker, compute: Callable[[], Result]) -> Result:
    """Helm's errors may quote values."""
    try:
        return compute()
    except Problem as problem:
        problem.args = (masker.text(str(problem)),)
        raise


def warnings_in(plan: Plan) -> list[str]:
    return [premise["name"] for premise in plan.guard.get("premises", ()) if premise["state"] == premises.WARNING]


def planned(run: Run, compute: Callable[[list[Header]], Planned], *, finishes_uninstall: bool = False) -> Outcome:
    """The first step: the same plan as the preview's, from the release as it is now."""
    release = release_of(run.request)
    access.require_reachable(release.cluster)
    if isinstance(history := locks.clear(run, release, finishes_uninstall=finishes_uninstall), Wait):
        return history
    current = _inputs_apart_from_own(run, history)
    require_fresh(run, current)
    # A queued request must not reach a release that took this one's name, here or in another cluster.
    if history and not any(
        header.uid in run.request["known_records"] or locks.is_own(run, header) for header in history
    ):
        happened = "replaced" if run.request["known_records"] else "installed by someone else"
        raise Conflict(f"The release {release} was {happened} after this change was requested.")
    if history and _was_overtaken(run, history, current):
        raise StalePlan(
            f"This change is stale: someone else has changed {release} since its first attempt, and it would undo "
            "that. Nothing was changed. Preview and request it again."
        )
    run.remember(inputs=current)  # before anything can fail, so that a retry knows what this attempt saw
    secrecy.teach(run.masker, release, history)
    plan = (made := compute(history)).plan
    if not (run.operation.needs_cleanup or run.memo.get(clearance.BEGUN)):  # or it has changed them itself
        require_fresh(run, plan.inputs)
    run.remember(**made.memo)
    try:
        checklist.require_met(plan.guard)
        if unseen := set(warnings_in(plan)) - set(run.request.get("seen_warnings", warnings_in(plan))):
            raise StalePlan(f"The plan is stale: the premise {min(unseen)} no longer holds. Preview again.")
    except Problem:
        clearance.record(run, plan)
        raise
    if loss := clearance.clear(run, plan):
        return loss
    if made.questions and not run.approver_of(question := f"risks/{digest(made.questions)}"):
        return ask(Question(Type.RISK, question, " ".join(made.questions), Choice("Go on all the same")))
    if made.draft:
        applier.hand_on(run, made.draft)
    warned = f" Despite a warning: {', '.join(warnings)}." if (warnings := warnings_in(plan)) else ""
    return Done(plan.headline + warned)


def require_fresh(run: Run, current: dict[str, str]) -> None:
    plans.require_fresh(run.request.get("planned_inputs", {}), current)


def as_planned(run: Run, *, finishes_uninstall: bool = False) -> list[Header] | Wait | Repeat:
    """The history, if the release is unlocked and still as the plan found it."""
    release = release_of(run.request)
    if isinstance(history := locks.clear(run, release, finishes_uninstall=finishes_uninstall), Wait):
        return history
    if _inputs_apart_from_own(run, history) != run.memo["inputs"]:
        return Repeat("plan", "The release changed after the plan was made.")
    return history


def stamped_by(run: Run) -> Callable[[list[Header]], Header | None]:
    return lambda history: next(
        (each for each in history if locks.is_own(run, each) and each.status in records.GOOD), None
    )


def draft_for(run: Run, history: list[Header], intend: Callable[[], Intent]) -> Draft:
    return applier.handed_on(run, history) or applier.redraft(run, intend())


def applied(
    run: Run, made: Callable[[list[Header]], Header | None], change: Callable[[list[Header]], Wait | None]
) -> Outcome:
    """The second step. `made` finds the revision that an earlier attempt completed, and `change` applies a draft."""
    release = release_of(run.request)
    access.require_reachable(release.cluster)
    if not (revision := made(release.history())):
        if not isinstance(history := as_planned(run), list):
            return history
        if question := change(history):
            return question
        if not (revision := made(release.history())):
            # If its last write fails, Helm only warns.
            raise Unavailable("Helm reported success, but its revision is not recorded as deployed.")
    applier.ensure_pull_secrets(run, release, after_helm=True)
    run.remember(revision=revision.revision)
    return Done(f"Revision {revision.revision} is deployed.")


def _was_overtaken(run: Run, history: list[Header], current: dict[str, str]) -> bool:
    """A request that names no plan takes the release as its first attempt finds it, and only so."""
    if "inputs" in run.memo:
        return bool(run.memo["inputs"] != current)
    return run.step.attempts > 1 and store.last_deployed(history).uid not in run.request["known_records"]


def _inputs_apart_from_own(run: Run, history: list[Header]) -> dict[str, str]:
    return inputs([header for header in history if not locks.is_own(run, header)])


def mirrored(run: Run) -> QuerySet[Revision]:
    return Revision.objects.filter(**address(release_of(run.request)))


def once_listed(run: Run, is_listed: bool) -> Outcome:
    """So that whoever sees the operation succeed also sees its outcome in lists."""
    if is_listed:
        return Done()
    if (since := run.step.waiting_since) and (timezone.now() - since).total_seconds() >= MIRROR_PATIENCE_SECONDS:
        return Done("The watch is behind, so lists may show the old state for a while.")
    return Wait("Waiting for the watch to report the change.", MIRROR_PATIENCE_SECONDS, keep_lanes=True)


def _confirm(run: Run) -> Outcome:
    listed = mirrored(run).filter(revision=run.memo["revision"], status__in=records.GOOD)
    return once_listed(run, listed.exclude(gate__in=(records.AT_GATE, records.FAILED_GATE)).exists())


CONFIRM = StepKind("confirm", "See it in the release list", _confirm)
UNLOCK = StepKind(
    "unlock", "Leave no revision pending", lambda run: Done(locks.release_own(run, release_of(run.request)))
)
