"""Installing a chart as a new release, or in the place of one that was uninstalled or never finished its install."""

from functools import partial

from project.clusters import access
from project.common.errors import Conflict
from project.common.masking import Masker
from project.operations.kinds import HELM_POOL, Outcome, StepKind, Wait
from releases_app.guards import sequence
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, locks
from releases_app.releases.operations import guarded, steps
from releases_app.releases.operations.steps import ReleaseRun
from releases_app.releases.plan import deployments
from releases_app.releases.plan.common import Planned
from releases_app.releases.requests import InstallRequest


def _release(run: ReleaseRun[InstallRequest]) -> ReleaseRef:
    """Other changes know their release by its records. An install has only the address to tell clusters apart."""
    release = run.request.release
    if access.client(release.cluster).server != run.request.server:
        raise Conflict(f"The cluster {release.cluster} has had another address since this install was requested.")
    return release


def _plan_step(run: ReleaseRun[InstallRequest]) -> Outcome:
    release = _release(run)

    def compute(request: InstallRequest, history: list[Header], masker: Masker) -> Planned:
        others = [header for header in history if not locks.is_own(run, header)]
        if not (request.is_again and all(header.uid in request.known_records for header in others)):
            deployments.require_free(release, others)
        return deployments.of_install(applier.helm_for(run, release), request, history, masker)

    return steps.planned(run, compute, steps.with_chart(run))


def _apply_step(run: ReleaseRun[InstallRequest]) -> Outcome:
    release = _release(run)

    def change(history: list[Header]) -> Wait | None:
        request = steps.with_chart(run)
        if not request.is_again:
            guarded.forget(release)
        signature = steps.signature(run, "Installed", request.archive, request.repository)
        return steps.apply(run, history, lambda: deployments.intend_install(request, history), signature)

    return steps.applied(run, partial(locks.own_revision, run), change)


KIND = steps.register(
    "install",
    InstallRequest,
    StepKind("plan", "Check the chart and plan", _plan_step, HELM_POOL, steps.PLAN_TIMEOUT),
    *sequence.around(
        StepKind("apply", "Install with Helm", _apply_step, HELM_POOL, steps.APPLY_TIMEOUT),
        lambda work: lambda run: work(run, _release(run)),
        gate=guarded.health_gate,
        commit=guarded.commit,
    ),
    steps.CONFIRM,
    cleanup=steps.UNLOCK,
)
