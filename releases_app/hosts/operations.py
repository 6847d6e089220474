"""The kinds of operation on an installation, and how they get into its lane."""

from django.urls import reverse

from project.accounts.roles import Actor
from project.common.trees import Tree
from project.operations import kinds, lanes, service
from project.operations.models import Operation
from releases_app.hosts import resources
from releases_app.hosts.models import target_of
from releases_app.hosts.rollout import attempt, beginning, deleting, ending, rolling
from releases_app.hosts.rollout.attempt import Attempt, step


def _page(operation: Operation) -> str:
    return reverse("installation", args=operation.target.partition(":")[2].split("/"))


def _kind(name: str, *steps: kinds.StepKind) -> kinds.Kind:
    return kinds.register(
        kinds.Kind(
            f"installation.{name}",
            steps,
            _page,
            converges=True,
            cleanup=attempt.HALT,
            on_settled=attempt.on_settled,
            removes_its_page=name == "delete",
        )
    )


def _write_templates(attempt: Attempt) -> kinds.Outcome:
    attempt.run.record_plan(attempt.run.request["plan"])
    for template in attempt.run.request["templates"]:
        attempt.run.check()
        resources.write(attempt.client, template)
    return kinds.Done()


_ROLLING = (
    step("plan", "Plan, and check by a dry run", beginning.prepare),
    step("hosts", "Roll out the hosts", rolling.roll),
    step("publish", "Wait until every server has the configuration", ending.publish),
    step("remove", "Remove what is no longer wanted", ending.remove),
    step("drop", "Drop removed replicas", ending.drop),
    step("finish", "Record the completed spec", ending.finish),
)
ROLLOUT = _kind("rollout", step("apply", "Apply the manifest", beginning.apply), *_ROLLING)
REPAIR = _kind("repair", *_ROLLING)
DELETE = _kind(
    "delete",
    step("plan", "Plan", deleting.approve),
    step("stop", "Stop the hosts", deleting.stop),
    step("release", "Delete its volumes and objects", deleting.release),
)
TEMPLATES = kinds.register(
    kinds.Kind("installation.templates", (step("apply", "Apply the templates", _write_templates),))
)


def target(kind: kinds.Kind, request: Tree) -> str:
    return "installation-templates" if kind is TEMPLATES else target_of(request["namespace"], request["name"])


def submit(
    kind: kinds.Kind,
    title: str,
    request: Tree,
    *,
    actor: Actor | None = None,
    cause: str = "",
    plan: Tree | None = None,
) -> Operation:
    """It takes the place of the one before as soon as that waits. Each starts from the hosts as they stand."""
    lane = target(kind, request)
    return service.submit(
        kind,
        target=lane,
        title=title,
        lanes={lane: lanes.EXCLUSIVE},
        request=request,
        actor=actor,
        cause=cause,
        plan=plan,
        supersede_key="" if kind is TEMPLATES else "installation",
    )
