"""A rollout. A repair is one that the controller starts, of what was last rolled out."""

from project.common.errors import Conflict
from project.kube.client import KubeClient
from project.kube.status_fields import is_going
from project.operations import previews
from project.operations.kinds import Done, Outcome, Skipped
from releases_app.installations import resources
from releases_app.installations.desired.manifest.normalising import check_template
from releases_app.installations.observed.live import Live
from releases_app.installations.operations import common, finish, hosts, prepare, removal
from releases_app.installations.operations.attempt import Attempt, step
from releases_app.installations.operations.requests import InstallationRequest
from releases_app.installations.plan import snapshots
from releases_app.installations.plan.rollout import Rollout, plan_rollout
from releases_app.installations.plan.shown import require_accepted
from releases_app.specs import saving


def rehearse(client: KubeClient, request: InstallationRequest) -> Rollout:
    """For a manifest that is not applied yet."""
    seen = Live.read(client, request.namespace, request.name)
    if is_going(seen.resource):
        raise Conflict(f"{seen.namespace}/{seen.name} is being deleted.")
    for template in request.templates:
        check_template(template)
    given = [resources.rehearse(client, each, resources.find(client, each)) for each in request.templates]
    if (templates := request.pinned) is None:
        templates = list({resources.place_of(each): each for each in (*resources.templates(client), *given)}.values())
    snapshots.take(seen, request.manifest, templates)  # its messages name the field better than the cluster's
    manifest = resources.rehearse(client, request.manifest, seen.resource)
    return plan_rollout(snapshots.take(seen, manifest, templates, restart="preview" * request.restarts), seen)


def _apply(attempt: Attempt) -> Outcome:
    """The operation itself edits the resource, so the controller never races with it."""
    run, request = attempt.run, attempt.run.request
    if not request.inputs:
        return Skipped("The resource is as it was applied.")
    if not run.memo.is_checked:
        rollout = rehearse(attempt.client, request)
        if request.is_planned:
            previews.require_fresh(request.inputs, rollout.inputs)
        elif request.is_edit:  # of the resource as it was then
            previews.require_fresh({"the installation": request.inputs["the installation"]}, rollout.inputs)
        require_accepted(rollout.refusals)
        run.memo.is_checked, run.at_hand = True, rollout.seen
        run.remember()
    saving.announce(run, resources.find(attempt.client, request.manifest), request.manifest.get("spec") or {})
    for document in (*request.templates, request.manifest):
        run.check()
        resources.write(attempt.client, document)
    run.require_cleanup()  # or after a cancel the controller would roll out what was saved
    return Done()


_STEPS = (
    step("plan", "Plan, and check by a dry run", prepare.accept),
    step("hosts", "Roll out the hosts", hosts.roll),
    step("publish", "Wait until every server has the configuration", finish.publish),
    step("remove", "Remove what is no longer wanted", removal.remove),
    step("drop", "Drop removed replicas", removal.drop),
    step("finish", "Record the completed spec", finish.complete),
)
ROLLOUT = common.kind("rollout", step("apply", "Apply the manifest", _apply), *_STEPS)
REPAIR = common.kind("repair", *_STEPS)
