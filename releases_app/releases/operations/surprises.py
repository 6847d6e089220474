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
from releases_app.plans import clearance
from releases_app.plans.entries import LIVE_OBJECTS
from releases_app.plans.memo import HelmMemo
from releases_app.releases.requests import Expected, ReleaseRequest


def between(expected: Expected, plan: Plan, inputs: Mapping[str, str]) -> dict[str, str]:
    """The fingerprint of each thing that has changed, by its name."""
    found = {
        name.rpartition(PART)[2]: value
        for name, value in (plan.inputs | dict(inputs)).items()
        if name != LIVE_OBJECTS and expected.inputs.get(name, None if PART in name else value) != value
    }
    created = Counter(each.kind for each in plan.changes if each.action == CREATE) - Counter(expected.created)
    return found | {f"a {kind} to create": str(count) for kind, count in created.items()}


def question(run: Run[ReleaseRequest, HelmMemo], plan: Plan, inputs: Mapping[str, str]) -> Wait | None:
    """None if the step may go on. Once the operation has begun to write, what differs may be its own doing."""
    if not (expected := run.request.expected) or run.operation.needs_cleanup or run.memo.begun:
        return None
    if not (changed := between(expected, plan, inputs)) or run.approver_of(name := f"changed/{digest(changed)}"):
        return None
    clearance.record(run, plan)
    text = (
        f"{run.request.release} in the cluster {run.request.cluster} is not as the rollout's plan found it. What "
        f"differs: {listed(changed)}. Read the new plan, then approve or cancel."
    )
    return ask(Question(Type.CHANGED, name, text, Choice("Apply the new plan")))
