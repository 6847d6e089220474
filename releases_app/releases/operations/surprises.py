"""What was approved is what runs: a part of a rollout asks a person before it does more than the rollout's plan showed.

Doing less is no surprise. Two releases may both plan to create a CRD, and only the first one does.
"""

from collections import Counter
from collections.abc import Mapping

from project.common.trees import digest
from project.operations.kinds import Wait, ask
from project.operations.planning import CREATE, PART, Plan, listed
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from releases_app.plans.entries import LIVE_OBJECTS
from releases_app.releases.requests import Expected, ReleaseRequest


def between(expected: Expected, plan: Plan, inputs: Mapping[str, str]) -> list[str]:
    """The names of what has changed."""
    found = [
        name.rpartition(PART)[2]
        for name, value in (plan.inputs | dict(inputs)).items()
        if name != LIVE_OBJECTS and expected.inputs.get(name, None if PART in name else value) != value
    ]
    created = Counter(each.kind for each in plan.changes if each.action == CREATE) - Counter(expected.created)
    return [*found, *(f"a {kind} to create" for kind in created)]


def question(run: Run[ReleaseRequest], plan: Plan, inputs: Mapping[str, str]) -> Wait | None:
    """None if the step may go on. The caller has recorded the plan."""
    if not (expected := run.request.expected) or not (changed := between(expected, plan, inputs)):
        return None
    if run.approver_of(name := f"changed/{digest(inputs, plan.inputs)}"):
        return None
    text = (
        f"{run.request.release} in the cluster {run.request.cluster} is not as the rollout's plan found it. What "
        f"differs: {listed(changed)}. Read the new plan, then approve or cancel."
    )
    return ask(Question(Type.CHANGED, name, text, Choice("Apply the new plan")))
