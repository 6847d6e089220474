"""Installing a chart as a new release, or in the place of one that was uninstalled."""

from project.clusters import access
from project.common.errors import Conflict
from project.common.masking import Masker
from project.common.trees import Tree
from project.kube.client import resource_path
from project.kube.errors import ApiError
from project.operations import kinds
from project.operations.run import Run
from releases_app.helm import commands
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.releases import changes, locks, targets
from releases_app.upgrades import assessment


def require_free(release: ReleaseRef, history: list[Header]) -> None:
    if history and history[-1].status != "uninstalled":
        raise Conflict(f"The release {release} exists and is {history[-1].status}. Upgrade it, or choose another name.")


def resolve(request: Tree) -> targets.Target:
    return targets.Target(None, targets.requested_chart(request), request["archive"], request["values"] or {})


def plan(request: Tree, history: list[Header], helm: commands.Helm, masker: Masker) -> Tree:
    target, release = resolve(request), changes.release_of(request)
    checked = assessment.of_install(release, target.chart, request.get("overrides") or {})
    return {**targets.draft(request, history, target, helm, masker).plan, **checked}


def _release(run: Run) -> ReleaseRef:
    """Other changes know their release by its records. An install has only the address to tell clusters apart."""
    release = changes.release_of(run.request)
    if access.client(release.cluster).server != run.request["server"]:
        raise Conflict(f"The cluster {release.cluster} has had another address since this install was requested.")
    return release


def _plan_step(run: Run) -> kinds.Outcome:
    release = _release(run)
    helm, request = changes.helm_for(run, release), targets.with_chart(run)

    def compute(history: list[Header]) -> Tree:
        require_free(release, [header for header in history if not locks.is_own(run, header)])
        return plan(request, history, helm, run.masker)

    return changes.planned(run, compute)


def _apply_step(run: Run) -> kinds.Outcome:
    release = _release(run)

    def change(history: list[Header]) -> None:
        if not targets.namespace_exists(release):
            _create_namespace(run, release)
        request, description = targets.with_chart(run), f"Installed by {run.operation.requested_by} in Quarterdeck"
        targets.deploy(run, request, history, resolve(request), description)

    return changes.applied(run, changes.stamped_by(run), change)


def _create_namespace(run: Run, release: ReleaseRef) -> None:
    metadata: Tree = {"name": release.namespace}
    if any((each["kind"], each["name"]) == ("Namespace", release.namespace) for each in run.operation.plan["changes"]):
        # Helm needs it first, for its record, and then adopts it only with these marks.
        metadata["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
        metadata["annotations"] = release.annotations
    run.check()
    try:
        access.client(release.cluster).create(resource_path("v1", "namespaces"), {"metadata": metadata})
    except ApiError as error:
        if error.http_status != 409:
            raise
    run.log(f"Created the namespace {release.namespace}.")


KIND = kinds.register(
    kinds.Kind(
        "release.install",
        steps=(
            kinds.StepKind("plan", "Check the chart and plan", _plan_step, kinds.HELM_POOL, changes.PLAN_TIMEOUT),
            kinds.StepKind("apply", "Install with Helm", _apply_step, kinds.HELM_POOL, commands.CHANGE_TIMEOUT + 60),
            changes.CONFIRM,
        ),
        page=changes.page,
        cleanup=changes.UNLOCK,
    )
)
