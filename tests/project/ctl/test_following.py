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
        list(releases.news(operation))
    assert releases.seconds_left == 20


def test_an_interrupt_names_the_operation_that_goes_on():
    with pytest.raises(Stop, match=r"Operation 7 goes on.*ctl wait 7") as raised:
        operations.wait(Scripted(), Namespace(operation=7, wait_for_approval=False, timeout=60))
    assert (raised.value.code, raised.value.document) == (Exit.INTERRUPTED, {"operation_id": 7})
