"""Settles which data a rollout or a deletion may destroy. Unlike elsewhere, a person may go on and keep the claims."""

from project.common.trees import digest
from project.operations import kinds, losses, questions
from project.operations.kinds import Wait
from project.operations.planning import listed
from releases_app.installations.operations.requests import InstallationRun
from releases_app.installations.plan.data_losses import DataLoss


def ask_about(run: InstallationRun, found: list[DataLoss]) -> Wait | None:
    """Afterwards the memo has the uids of what may go as `approved`, and of what is to be kept as `spared`."""
    approved, spared = set(run.memo.approved), set(run.memo.spared)
    if not (unsettled := [each for each in found if each.uid not in approved | spared]):
        return None
    uids, shown = {each.uid for each in found}, losses.consented(run)
    if unasked := [each for each in unsettled if each.id not in shown]:
        question = questions.DESTROY + digest(sorted(uids))
        if not (answer := run.answer_to(question)):
            return _ask(question, unasked, [each for each in found if each.uid not in spared])
        run.log(f"{answer.by} {'keeps the volumes' if answer.skips else 'approved the loss of data'}.")
        # The question lists every loss, so a skip keeps all that it can.
        spared |= {each.uid for each in found if each.can_be_spared and answer.skips}
    else:
        run.log(f"The plan that {run.operation.requested_by} applied showed this loss of data.")
    run.memo.approved, run.memo.spared = sorted(uids - spared), sorted(spared)
    run.remember()
    return None


def _ask(name: str, unasked: list[DataLoss], going: list[DataLoss]) -> Wait:
    text = f"{questions.SUMMARY} the data of {listed([each.name for each in unasked])}."
    keep = "Go on, but keep the volumes" if all(each.can_be_spared for each in unasked) else ""
    return kinds.ask(questions.about_losses(name, text, going, keep=keep))
