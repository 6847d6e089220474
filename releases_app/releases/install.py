"""Installing a chart as a new release, or in the place of one that was uninstalled."""

import uuid

from project.clusters import access
from project.common.errors import Conflict, Invalid
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations import kinds, plans
from project.operations.run import Run
from releases_app.helm import commands
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.plans import applier, planner
from releases_app.plans.intents import Deploy
from releases_app.releases import changes, locks, options
from releases_app.upgrades import assessment, guards, steps


def addressed(cluster: str, namespace: str | None, name: str | None, plan: uuid.UUID | None) -> ReleaseRef:
    if namespace is None or name is None:
        if not plan:
            raise Invalid("`namespace` and `name` are needed, unless `plan` names a preview.")
        planned = plans.request_of(plan, KIND)
        namespace = planned["namespace"] if namespace is None else namespace
        name = planned["name"] if name is None else name
    return ReleaseRef.new(cluster, namespace, name)


def require_free(release: ReleaseRef, history: list[Header]) -> None:
    if history and history[-1].status != "uninstalled":
        raise Conflict(f"The release {release} exists and is {history[-1].status}. Upgrade it, or choose another name.")


def intend(request: Tree, history: list[Header]) -> Deploy:
    release, chart = changes.release_of(request), changes.requested_chart(request["archive"])
    return Deploy(release, history, None, chart, request["values"] or {}, options.flags(request), options.crds(request))


def plan(request: Tree, history: list[Header], helm: commands.Helm, masker: Masker) -> changes.Planned:
    draft = planner.draft(intent := intend(request, history), helm, masker)
    assert draft.output
    guard = assessment.of_install(
        intent.release, intent.chart, draft.output.objects, request.get("overrides") or {}, assessment.gate_of(request)
    )
    draft.plan.guard = guard.shown
    draft.plan.notes += guard.notes
    return changes.Planned(draft.plan, draft, {assessment.MEMO: guard.memo})


def _release(run: Run) -> ReleaseRef:
    """Other changes know their release by its records. An install has only the address to tell clusters apart."""
    release = changes.release_of(run.request)
    if access.client(release.cluster).server != run.request["server"]:
        raise Conflict(f"The cluster {release.cluster} has had another address since this install was requested.")
    return release


def _plan_step(run: Run) -> kinds.Outcome:
    release = _release(run)
    helm, request = applier.helm_for(run, release), changes.with_chart(run)

    def compute(history: list[Header]) -> changes.Planned:
        require_free(release, [header for header in history if not locks.is_own(run, header)])
        return plan(request, history, helm, run.masker)

    if not isinstance(outcome := changes.planned(run, compute), kinds.Done):
        return outcome
    return kinds.Done(outcome.note, skip=steps.needless(run.memo[assessment.MEMO]))


def _apply_step(run: Run) -> kinds.Outcome:
    release = _release(run)

    def change(history: list[Header]) -> kinds.Wait | None:
        request = changes.with_chart(run)
        guards.forget(release)
        draft = changes.draft_for(run, history, lambda: intend(request, history))
        origin = request["archive"], request.get("repository") or ""
        return applier.apply(run, draft, changes.signature(run, "Installed", steps.gate_label(run), *origin))

    return changes.applied(run, changes.stamped_by(run), change)


KIND = kinds.register(
    kinds.Kind(
        "release.install",
        steps=(
            kinds.StepKind("plan", "Check the chart and plan", _plan_step, kinds.HELM_POOL, changes.PLAN_TIMEOUT),
            kinds.StepKind("apply", "Install with Helm", _apply_step, kinds.HELM_POOL, changes.APPLY_TIMEOUT),
            kinds.StepKind(
                steps.GATE, "Pass the health gate", lambda run: steps.health_gate(run, _release(run)), kinds.HELM_POOL
            ),
            kinds.StepKind(
                "commit", "Record the installed version", lambda run: steps.commit(run, _release(run)), kinds.HELM_POOL
            ),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=changes.UNLOCK,
    )
)
