"""Applying templates without an installation."""

from project.operations.kinds import Done, Kind, Outcome, register
from releases_app.installations import resources
from releases_app.installations.operations.attempt import Attempt, step
from releases_app.installations.operations.requests import InstallationMemo, InstallationRequest
from releases_app.installations.plan.shown import InstallationPlan


def _apply(attempt: Attempt) -> Outcome:
    attempt.run.record_plan(InstallationPlan.read(attempt.run.request.plan))
    for template in attempt.run.request.templates:
        attempt.run.check()
        resources.write(attempt.client, template)
    return Done()


_STEP = step("apply", "Apply the templates", _apply)
TEMPLATES = register(Kind("installation.templates", (_STEP,), InstallationRequest, InstallationMemo, InstallationPlan))
