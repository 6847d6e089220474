"""What `ctl` prints while it follows an operation, from scripted answers."""

from argparse import Namespace
from unittest.mock import Mock

import pytest

from project.ctl import following, operations, rollout_progress
from project.ctl.exits import Exit, Stop


class Scripted:
    """Has one step go through these states, and then is interrupted."""

    def __init__(self, *states):
        self._states = list(states)

    def get(self, path, **query):
        if not self._states:
            raise KeyboardInterrupt
        state, note = self._states.pop(0)
        unset = dict.fromkeys(("error", "reason", "superseded_by_id", "finished_at", "settled"), "")
        steps = [{"name": "gate", "title": "Gate", "state": state, "note": note}]
        return {"id": 7, "kind": "a", "title": "A", "state": "running", "progress": "p", "steps": steps, **unset}


def test_a_step_that_keeps_looking_is_printed_when_it_has_news(capsys):
    look, waiting = ("running", ""), ("waiting", "1 of 2.")
    with pytest.raises(KeyboardInterrupt):
        following.follow(
            Scripted(look, waiting, look, waiting, look, ("waiting", "2 of 2.")), 7, 60, through_approval=False
        )
    printed = [" ".join(line.split()) for line in capsys.readouterr().err.splitlines()[1:]]
    assert printed == ["running Gate", "waiting Gate: 1 of 2.", "waiting Gate: 2 of 2."]


@pytest.mark.parametrize(("queued", "is_held"), [(7, False), (6, True)])
def test_the_server_is_left_to_report_the_end_of_a_rollout_that_is_nearly_done(queued, is_held):
    asked = []

    class Rollout(Scripted):
        def get(self, path, **query):
            if path.startswith("/rollouts"):
                return {"releases": [{"state": "queued", "operation_id": None}] * queued}
            asked.append(query)
            operation = super().get(path)
            steps = [{**step, "name": "deploy"} for step in operation["steps"]]
            return {**operation, "kind": "stack.rollout", "steps": steps, "needs_approval": False, "wait_id": ""}

    with pytest.raises(KeyboardInterrupt):
        following.follow(Rollout(("waiting", "")), 7, 60, through_approval=False)
    assert asked[1] == ({"timeout": 1, "seen": ""} if is_held else {"timeout": 0, "seen": "p"})


def test_the_guess_at_a_rollouts_end_is_half_of_what_its_pace_suggests(monkeypatch):
    client, operation = Mock(), {"id": 7, "settled": False, "wait_id": ""}
    releases = rollout_progress.Releases(client)
    for now, queued in ((100, 50), (110, 40)):
        monkeypatch.setattr(rollout_progress, "time", Mock(monotonic=Mock(return_value=now)))
        client.get.return_value = {"releases": [{"state": "queued", "operation_id": None}] * queued}
        releases.among([], operation)
    assert releases.seconds_left == 20


def rollout(state, *steps, **fields):
    steps = [dict(zip(("name", "title", "state", "note"), each, strict=True)) for each in steps]
    is_over = state != "running"
    unset = dict.fromkeys(("error", "reason", "superseded_by_id", "needs_approval", "wait_id"), "")
    known = {"id": 7, "kind": "stack.rollout", "title": "A", "state": state, "progress": state, "steps": steps}
    return {**unset, **known, "finished_at": is_over, "settled": is_over, **fields}


def releases(**states):
    place = {"cluster": "c", "namespace": "n", "action": "install"}
    own = ({"name": name, "stage": name, "state": state} for name, state in states.items())
    return {"releases": [{**place, **each, "operation_id": number} for number, each in enumerate(own, 8)]}


def followed(capsys, *answers):
    operation, code = following.follow(Mock(get=Mock(side_effect=answers)), 7, 60, through_approval=False)
    printed = [" ".join(line.split()[:3]) for line in capsys.readouterr().err.splitlines()]
    return code, following.outcome(operation, code), printed


def test_a_stages_last_release_is_printed_before_the_next_stage(capsys):
    first, second = ("deploy", "staging", "succeeded", "Made."), ("deploy", "prod", "succeeded", "Made.")
    _, _, printed = followed(
        capsys,
        rollout("running", ("deploy", "staging", "waiting", "")),
        releases(staging="running"),
        rollout("succeeded", first, second),
        releases(staging="succeeded", prod="succeeded"),
    )
    assert printed[3:] == [
        "succeeded install c/n/staging",
        "succeeded staging: Made.",
        "succeeded prod: Made.",
        "succeeded install c/n/prod",
    ]


def test_a_replaced_rollout_is_followed_to_its_own_end_and_is_no_success(capsys):
    code, outcome, printed = followed(
        capsys,
        rollout("running", ("children", "Wait", "waiting", ""), superseded_by_id=9),
        releases(web="running"),
        rollout("cancelled", ("children", "Wait", "succeeded", "Done."), superseded_by_id=9),
        releases(web="succeeded"),
    )
    assert code == Exit.FAILED and "succeeded install c/n/web" in printed
    assert outcome == "Operation 7 was replaced by operation 9 before it finished. Follow that: quarterdeck ctl wait 9"


def test_another_operation_says_which_one_is_followed_in_its_place(capsys):
    older, newer = rollout("cancelled", kind="a", superseded_by_id=9), rollout("succeeded", kind="a", id=9)
    code, outcome, printed = followed(capsys, older, newer)
    assert (code, outcome, printed[1]) == (Exit.OK, "Operation 9 succeeded.", "Operation 7 was")


def test_the_last_line_of_a_failed_rollout_says_what_was_undone():
    failed = rollout("failed", ("undo", "Undo", "succeeded", "All is undone."), error="It broke.")
    assert following.outcome(failed, Exit.FAILED) == "Operation 7 failed. It broke. All is undone."


def test_an_interrupt_names_the_operation_that_goes_on():
    with pytest.raises(Stop, match=r"Operation 7 goes on.*ctl wait 7") as raised:
        operations.wait(Scripted(), Namespace(operation=7, wait_for_approval=False, timeout=60))
    assert (raised.value.code, raised.value.document) == (Exit.INTERRUPTED, {"operation_id": 7})
