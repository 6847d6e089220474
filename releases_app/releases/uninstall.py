"""Uninstalling a release, with or without its history."""

from django.urls import reverse

from project.common.errors import Conflict, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, planner
from releases_app.plans.intents import Uninstall
from releases_app.releases import changes, locks, owners
from releases_app.upgrades import assessment, guards

ANOTHER_UNINSTALL = "Someone else's uninstall may still be at work. This one would stop its hooks and run them again."


def require_something_left(request: Tree, history: list[Header]) -> None:
    release = changes.release_of(request)
    changes.require_installed(release, history, not_in=())
    if history[-1].status == "uninstalled" and request["keep_history"]:
        raise Conflict(f"The release {release} is uninstalled already. Only its history is left.")


def intend(release: ReleaseRef, history: list[Header], *, keep_history: bool = False) -> Uninstall:
    newest = None if history[-1].status == "uninstalled" else release.read(history[-1].revision)
    return Uninstall(release, history, newest, keep_history)


def plan(request: Tree, history: list[Header], masker: Masker) -> changes.Planned:
    require_something_left(request, history)
    release = changes.release_of(request)
    draft = planner.draft(intent := intend(release, history, keep_history=request["keep_history"]), None, masker)
    warnings, newest = owners.of(release, history).notes, history[-1]
    notes = warnings + (changes.notes_on(history) if newest.is_pending else [])
    if not request["keep_history"]:
        notes.append("The history and the values are erased, so this cannot be rolled back.")
    # Whoever names a plan has seen its warnings.
    questions = [] if "planned_inputs" in request else list(warnings)
    if _may_have_a_writer(release, newest):
        notes.append(f"{ANOTHER_UNINSTALL} It waits for approval.")
        questions.insert(0, ANOTHER_UNINSTALL)
    draft.plan.notes[:0] = notes
    draft.plan.from_revision, draft.plan.chart = (
        newest.revision,
        (intent.base or release.read(newest.revision)).chart_label,
    )
    draft.plan.guard = assessment.of_uninstall(release, request.get("overrides") or {}) if intent.base else {}
    return changes.Planned(draft.plan, draft, questions=questions)


def _may_have_a_writer(release: ReleaseRef, newest: Header) -> bool:
    if newest.status != "uninstalling" or locks.writer_of(release, newest):
        return False
    return not locks.is_abandoned(newest) or locks.has_running_hook(release, newest)


def _plan_step(run: Run) -> kinds.Outcome:
    return changes.planned(run, lambda history: plan(run.request, history, run.masker), finishes_uninstall=True)


def _is_done(run: Run, history: list[Header]) -> bool:
    """Whatever has taken the name since is another release."""
    if history and locks.UNINSTALLING not in run.memo:
        return False
    own = [header for header in history if header.uid == run.memo[locks.UNINSTALLING]]
    return not own or (run.request["keep_history"] and own[-1].status == "uninstalled")


def _apply_step(run: Run) -> kinds.Outcome:
    release = changes.release_of(run.request)
    if not _is_done(run, history := release.history()):
        if run.memo.get(locks.UNINSTALLING) != history[-1].uid:  # once begun, it is simply finished
            if not isinstance(checked := changes.as_planned(run, finishes_uninstall=True), list):
                return checked
            history = checked
        keep_history = run.request["keep_history"]
        draft = changes.draft_for(run, history, lambda: intend(release, history, keep_history=keep_history))
        if question := applier.apply(run, draft):
            return question
        if not _is_done(run, release.history()):
            raise Unavailable("Helm reported success, but the release is still recorded.")
    if not run.request["keep_history"] and not release.history():
        guards.forget(release)
    return kinds.Done("Uninstalled. The history is kept." if run.request["keep_history"] else "Uninstalled.")


def _confirm(run: Run) -> kinds.Outcome:
    newest = changes.mirrored(run).filter(uid__in=run.request["known_records"]).first()
    is_seen = not newest or (run.request["keep_history"] and newest.status == "uninstalled")
    return changes.once_listed(run, is_seen)


def _page(operation: Operation) -> str:
    return (
        reverse("releases")
        if operation.state == "succeeded" and not operation.request["keep_history"]
        else changes.page(operation)
    )


KIND = kinds.register(
    kinds.Kind(
        "release.uninstall",
        steps=(
            kinds.StepKind("plan", "Check the release and plan", _plan_step, kinds.HELM_POOL, changes.PLAN_TIMEOUT),
            kinds.StepKind("apply", "Uninstall with Helm", _apply_step, kinds.HELM_POOL, changes.APPLY_TIMEOUT),
            kinds.StepKind("confirm", changes.CONFIRM.title, _confirm),
        ),
        page=_page,
        removes_its_page=True,
        cleanup=changes.UNLOCK,
    )
)
