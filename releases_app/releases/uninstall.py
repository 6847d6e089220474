"""Uninstalling a release, with or without its history."""

from django.urls import reverse

from project.common.errors import Conflict, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds
from project.operations.models import Operation
from project.operations.run import Run
from releases_app.helm import commands, manifests, plans, store
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases import changes, foresight, locks, owners
from releases_app.upgrades import assessment

ANOTHER_UNINSTALL = "Someone else's uninstall may still be at work. This one would stop its hooks and run them again."


def require_something_left(request: Tree, history: list[Header]) -> None:
    release = changes.release_of(request)
    changes.require_installed(release, history, not_in=())
    if history[-1].status == "uninstalled" and request["keep_history"]:
        raise Conflict(f"The release {release} is uninstalled already. Only its history is left.")


def plan(request: Tree, history: list[Header], masker: Masker) -> Tree:
    require_something_left(request, history)
    release = changes.release_of(request)
    newest, is_gone = release.read(history[-1].revision), history[-1].status == "uninstalled"
    before = plans.Side.of(None if is_gone else newest)
    owner = owners.of(release, history)
    notes = owner.notes + changes.notes_on_apis(release, before.objects)
    if newest.header.is_pending:
        notes += changes.notes_on(history)
    if (deployed := store.last_deployed(history)) != history[-1] and not is_gone:
        (was := plans.Side.of(release.read(deployed.revision))).teach(masker)
        if left := [item.summary() for item in manifests.only_in(was.objects, newest.objects)]:
            notes.append(
                f"Helm deletes only what revision {newest.header.revision} lists, not {foresight.listed(left)}."
            )
    if not request["keep_history"]:
        notes.append("The history and the values are erased, so this cannot be rolled back.")
    hooks = () if is_gone else newest.hooks
    body = plans.compare(before, plans.Side(), masker, hooks=hooks, event="delete", notes=notes)
    foresight.note_losses(
        body, release, before.objects, (), manifests.of_hooks(hooks, release.namespace, "delete"), masker
    )
    grave = body[plans.MEMO]["risks"]
    if _may_have_a_writer(release, newest.header):
        body["notes"].append(ANOTHER_UNINSTALL)
        grave = [*grave, ANOTHER_UNINSTALL]
    if grave:
        body["notes"].append("The uninstall waits for approval.")
    body[plans.MEMO] = {"grave_risks": grave, "risks": owner.notes}
    checked = {} if is_gone else assessment.of_uninstall(release, request.get("overrides") or {})
    return {"from_revision": newest.header.revision, "chart": newest.chart_label, **body, **checked}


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


def _has_pre_delete_hook(record: Record) -> bool:
    return any("pre-delete" in (hook.get("events") or ()) for hook in record.hooks)


def _apply_step(run: Run) -> kinds.Outcome:
    release = changes.release_of(run.request)
    if not _is_done(run, history := release.history()):
        if run.memo.get(locks.UNINSTALLING) != history[-1].uid:  # once begun, it is simply finished
            if not isinstance(checked := changes.as_planned(run, finishes_uninstall=True), list):
                return checked
            history = checked
        plans.Side.of(newest := release.read(history[-1].revision)).teach(run.masker)
        run.remember(**{locks.UNINSTALLING: history[-1].uid})
        run.require_cleanup()
        try:
            changes.helm_for(run, release).uninstall(keep_history=run.request["keep_history"])
        except commands.HelmFailed as failure:
            if commands.UNDELETED in str(failure) and _has_pre_delete_hook(newest):
                failure.transient = False  # it may be a refusal, and each attempt would run the hook again
            raise
        if not _is_done(run, release.history()):
            raise Unavailable("Helm reported success, but the release is still recorded.")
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
            kinds.StepKind("plan", "Check the release and plan", _plan_step, kinds.HELM_POOL),
            kinds.StepKind("apply", "Uninstall with Helm", _apply_step, kinds.HELM_POOL, commands.CHANGE_TIMEOUT + 60),
            kinds.StepKind("confirm", changes.CONFIRM.title, _confirm),
        ),
        page=_page,
        cleanup=changes.UNLOCK,
    )
)
