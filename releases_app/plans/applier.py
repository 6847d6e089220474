"""Carries out a draft: CRDs, pull secrets, restorations, then Helm. The caller holds the release's lane."""

import time
from contextlib import suppress
from dataclasses import replace

from django.conf import settings

from project.clusters import access
from project.common.errors import Conflict, NotFound, Problem, StalePlan, Unavailable
from project.common.trees import Tree
from project.kube import discovery, writes
from project.kube.client import resource_path
from project.kube.errors import ApiError, Unreachable
from project.operations.kinds import Done, Wait
from project.operations.planning import CREATE, Plan, listed
from releases_app.helm import archives, crd_specs, crd_writes, drift, records, restoring, store
from releases_app.helm.commands import Helm, Signature
from releases_app.helm.crd_specs import SKIP_CRDS
from releases_app.helm.failures import UNDELETED, HelmFailed
from releases_app.helm.store import ReleaseRef
from releases_app.plans import clearance, crds, locks, outcomes, planner, rendering
from releases_app.plans.clearance import Consent
from releases_app.plans.intents import Deploy, Intent, Repair, Rollback, Uninstall
from releases_app.plans.memo import HelmRun
from releases_app.plans.planner import Draft
from releases_app.registries import pull_secrets

# A draft that the step before has made counts for this long. After a script or a wait, the cluster is read again.
FRESH_SECONDS = 10


def helm_for(run: HelmRun, release: ReleaseRef) -> Helm:
    return Helm(release.cluster, release.namespace, release.name, run, run.log)


def hand_on(run: HelmRun, draft: Draft) -> None:
    """Spares the next step making the same draft."""
    draft.made_at = time.monotonic()
    run.at_hand = draft


def handed_on(run: HelmRun, history: list[records.Header]) -> Draft | None:
    draft, run.at_hand = run.at_hand, None
    is_fresh = isinstance(draft, Draft) and time.monotonic() - draft.made_at < FRESH_SECONDS
    return draft if isinstance(draft, Draft) and is_fresh and draft.intent.history == history else None


def as_helm_left(run: HelmRun, revision: int) -> list[records.Header]:
    """That revision, if this worker has made it and read it afterwards."""
    return [header] if isinstance(header := run.at_hand, records.Header) and header.revision == revision else []


def redraft(run: HelmRun, intent: Intent) -> Draft:
    """For a step after the one that made the plan, whose notes still hold."""
    draft = planner.draft(intent, None if isinstance(intent, Repair) else helm_for(run, intent.release), run.masker)
    draft.plan.notes = list(dict.fromkeys([*run.operation.planned.notes, *draft.plan.notes]))
    return draft


def apply(
    run: HelmRun, draft: Draft, signature: Signature | None = None, consent: Consent | None = None
) -> Wait | None:
    """None once it is applied. The operation's plan then says what really changed."""
    if question := clearance.clear(run, draft.plan, consent):
        return question
    intent = draft.intent
    if isinstance(intent, Deploy) and draft.crd_draft.due:
        write_crds(run, intent.release.cluster, draft.crd_draft)
        # Only now can the chart be rendered, and its resources be checked, as they will be.
        return apply(run, redraft(run, replace(intent, crds=SKIP_CRDS)), signature, consent)
    clearance.begin(run, draft.plan, with_helm=not isinstance(intent, Repair))
    if draft.creates_namespace:
        _create_namespace(run, intent.release, draft.plan)
    ensure_pull_secrets(run, intent.release)
    try:
        _restore(run, draft)
        _run_helm(run, draft, signature or Signature())
    except Problem:
        with suppress(Problem):
            _conclude(run, draft, is_whole=False)
        raise
    _conclude(run, draft, is_whole=True)
    return None


def confirm(run: HelmRun, release: ReleaseRef, made: records.Header | None) -> Done:
    """Ends a step whose revision this or an earlier attempt should have deployed."""
    if not made:  # if its last write fails, Helm only warns
        raise Unavailable("Helm reported success, but its revision is not recorded as deployed.")
    ensure_pull_secrets(run, release, after_helm=True)
    run.memo.revision = made.revision
    return Done(f"Revision {made.revision} is deployed.")


def undo(run: HelmRun, intent: Rollback) -> None:
    """A rollback by policy. Nobody is there to approve a loss, and the operation keeps the plan of what it undoes."""
    draft = planner.draft(intent, None, run.masker)
    held = f"So the release is held as it is, and not rolled back to revision {intent.target.header.revision}."
    clearance.require_accepted(draft.plan.refusals, (), held)
    if lost := draft.plan.losses:
        raise Conflict(f"Going back would destroy data of {listed(each.label for each in lost)}. {held}")
    run.log(f"Going back to revision {intent.target.header.revision}. {draft.plan.headline}")
    _run_helm(run, draft, Signature(f"Quarterdeck, to undo its operation {run.operation.id}"))
    _prune(run, intent)


def write_crds(run: HelmRun, cluster: str, draft: crds.Draft) -> None:
    """The caller has cleared a plan that holds this draft's."""
    client = access.client(cluster)
    clearance.begin(run, draft.plan)
    due = [item.body for item in draft.due if item.kind == crd_specs.KIND]
    crd_writes.install(client, due, draft.marks, check=run.check, log=run.log)
    for item in (item for item in draft.due if item.kind != crd_specs.KIND):
        run.check()
        client.create(discovery.resolve(client, item.kind, item.api_version).path(item.namespace), item.body)


def ensure_pull_secrets(run: HelmRun, release: ReleaseRef, *, after_helm: bool = False) -> None:
    """Those in a namespace that the chart itself creates have to wait for Helm."""
    plan = run.operation.planned
    coming = {each.name for each in plan.changes if (each.kind, each.action) == ("Namespace", CREATE)}
    pairs = (entry.partition("/")[::2] for entry in plan.pull_secrets)
    if due := [pair for pair in pairs if (pair[0] in coming - {release.namespace}) == after_helm]:
        run.check()
        pull_secrets.ensure(release.cluster, due, run.log)


def _run_helm(run: HelmRun, draft: Draft, signature: Signature) -> None:
    if isinstance(intent := draft.intent, Repair):
        return
    history, flags = intent.history, rendering.flags_for(intent, draft.server_side)
    match intent:
        case Deploy():
            output = draft.output
            assert output
            # Helm has read the history before its pause. An install would supersede a release that came since.
            if (paused := output.raw.paused) and paused.is_waiting:
                if intent.release.history() == history:
                    run.check()
                    paused.go_on(output.manifest)
                    return
                paused.stop()
            with rendering.deployment(intent, run.masker) as deployment:
                stamped = locks.stamped(run, history, signature)
                helm_for(run, intent.release).deploy(
                    replace(deployment, flags=flags), stamped, output.raw, output.post_render
                )
        case Rollback():
            run.memo.rollback_revisions.append(locks.next_revision(history))
            run.remember()
            helm_for(run, intent.release).rollback(intent.target.header.revision, flags)
            _sign(run, intent, signature.description or f"{run.operation.requested_by} in Quarterdeck")
        case Uninstall():
            run.memo.uninstalling_record = history[-1].uid
            run.remember()
            try:
                helm_for(run, intent.release).uninstall(keep_history=intent.keep_history)
            except HelmFailed as failure:
                if UNDELETED in str(failure) and any(each.event == "pre-delete" for each in draft.plan.hooks):
                    failure.transient = False  # it may be a refusal, and each attempt would run the hook again
                raise


def _sign(run: HelmRun, intent: Rollback, by: str) -> None:
    run.check()
    try:
        intent.release.sign_rollback(locks.next_revision(intent.history), by)
    except Problem as problem:  # the rollback itself has worked
        run.log(f"The history does not say who rolled back. {problem}")


def _conclude(run: HelmRun, draft: Draft, *, is_whole: bool) -> None:
    intent, made = draft.intent, None
    if isinstance(intent, Deploy | Rollback):
        with suppress(NotFound):
            # An error may quote a rendered Secret, and only Helm's new record says what those hold.
            archives.side_of(made := intent.release.read(locks.next_revision(intent.history))).teach(run.masker)
        run.at_hand = made and made.header
        _prune(run, intent)
    real = outcomes.observed(draft, made, run.masker, is_whole=is_whole)
    clearance.settle(run, real)


def _prune(run: HelmRun, intent: Deploy | Rollback) -> None:
    if not (0 < settings.HELM_HISTORY_MAX <= len(intent.history) and (history := intent.release.history())):
        return
    # A further attempt starts from the same revisions.
    spared = [header.revision for header in history if not locks.is_own(run, header)][-1:]
    spared += [intent.target.header.revision] if isinstance(intent, Rollback) else []
    for header in store.surplus(history, settings.HELM_HISTORY_MAX, () if history[-1].status == "deployed" else spared):
        run.check()
        try:
            intent.release.forget(header)
        except ApiError as error:
            run.log(f"The record of revision {header.revision} stays. {error}")


def _create_namespace(run: HelmRun, release: ReleaseRef, plan: Plan) -> None:
    metadata: Tree = {"name": release.namespace}
    if any((each.kind, each.name) == ("Namespace", release.namespace) for each in plan.changes):
        # Helm needs it first, for its record, and then adopts it only with these marks.
        metadata["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
        metadata["annotations"] = release.annotations
    run.check()
    writes.create_if_absent(access.client(release.cluster), resource_path("v1", "namespaces"), {"metadata": metadata})
    run.log(f"Created the namespace {release.namespace}.")


def _restore(run: HelmRun, draft: Draft) -> None:
    refusals: dict[str, Problem] = {}
    for finding in draft.found.restorations:
        name = f"{finding.item.kind} {finding.item.name}"
        try:
            _restore_one(run, draft.intent, finding)
        except (Conflict, Unreachable):
            raise
        except Problem as refusal:  # the others are still worth repairing
            refusals[name] = refusal
        else:
            run.log(f"Restored {name}.")
    if refusals:
        failure = Problem(" ".join(f"{name} was not restored. {refusal}" for name, refusal in refusals.items()))
        failure.transient = any(refusal.transient for refusal in refusals.values())
        raise failure


def _restore_one(run: HelmRun, intent: Intent, planned: drift.Finding) -> None:
    assert intent.base
    client, objects, finding = access.client(intent.release.cluster), intent.base.objects, planned

    def restore() -> None:
        if finding.problem:
            raise finding.problem
        if finding.live or finding.has_drifted:  # otherwise it has finished and was removed since
            run.check()
            restoring.restore(client, finding, intent.release)

    def reread() -> None:  # a controller that updates an object's status makes a write of ours miss
        nonlocal finding
        [finding] = drift.survey(client, objects, run.masker, [finding.item])
        is_other = finding.has_drifted and (finding.state, finding.seen) != (planned.state, planned.seen)
        if is_other or intent.release.other_owner_of(finding.live):
            raise changed_again(finding)

    writes.despite_conflicts(restore, reread)()


def changed_again(finding: drift.Finding) -> StalePlan:
    name = f"{finding.item.kind} {finding.item.name}"
    return StalePlan(f"The plan is stale: {name} was changed again after it was made. Preview again.")
