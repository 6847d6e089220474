"""Uninstalling a release, with or without its history."""

from functools import partial

from django.urls import reverse

from project.common.errors import Unavailable
from project.operations.kinds import HELM_POOL, Done, Outcome, StepKind
from project.operations.models import Operation
from releases_app.helm.records import Header
from releases_app.releases.operations import guarded, steps
from releases_app.releases.operations.steps import ReleaseRun
from releases_app.releases.plan import remedies
from releases_app.releases.requests import UninstallRequest


def _plan_step(run: ReleaseRun[UninstallRequest]) -> Outcome:
    return steps.planned(run, remedies.of_uninstall, finishes_uninstall=True)


def _is_done(run: ReleaseRun[UninstallRequest], history: list[Header]) -> bool:
    """Whatever has taken the name since is another release."""
    if history and not run.memo.uninstalling_record:
        return False
    own = [header for header in history if header.uid == run.memo.uninstalling_record]
    return not own or (run.request.keep_history and own[-1].status == "uninstalled")


def _apply_step(run: ReleaseRun[UninstallRequest]) -> Outcome:
    release = run.request.release
    if not _is_done(run, history := release.history()):
        if run.memo.uninstalling_record != history[-1].uid:  # once begun, it is simply finished
            if not isinstance(checked := steps.as_planned(run, finishes_uninstall=True), list):
                return checked
            history = checked
        intend = partial(remedies.intend_uninstall, release, history, keep_history=run.request.keep_history)
        if question := steps.apply(run, history, intend):
            return question
        if not _is_done(run, release.history()):
            raise Unavailable("Helm reported success, but the release is still recorded.")
    if not run.request.keep_history and not release.history():
        guarded.forget(release)
    return Done("Uninstalled. The history is kept." if run.request.keep_history else "Uninstalled.")


def _confirm(run: ReleaseRun[UninstallRequest]) -> Outcome:
    newest = steps.mirrored(run).filter(uid__in=run.request.known_records).first()
    is_seen = not newest or (run.request.keep_history and newest.status == "uninstalled")
    return steps.once_listed(run, is_seen)


def _page(operation: Operation) -> str:
    is_gone = operation.state == "succeeded" and not UninstallRequest.read(operation.request).keep_history
    return reverse("releases") if is_gone else steps.page(operation)


KIND = steps.register(
    "uninstall",
    UninstallRequest,
    StepKind("plan", "Check the release and plan", _plan_step, HELM_POOL, steps.PLAN_TIMEOUT),
    StepKind("apply", "Uninstall with Helm", _apply_step, HELM_POOL, steps.APPLY_TIMEOUT),
    steps.confirming(_confirm),
    page=_page,
    removes_its_page=True,
    is_remedy=True,
    cleanup=steps.UNLOCK,
)
