from releases_app.installations.operations.requests import InstallationMemo

# Every key that earlier versions wrote, in the form in which they did.
STORED = {
    "is_checked": True,
    "uid": "u",
    "edition": "u/2",
    "due": {"a": ["restart", "Its pod changes."], "b": ["add", ""]},
    "done": ["b"],
    "progress": {
        "a": {"began": 1.5, "since": 2.5, "out_since": 2.0, "step": "drain", "reason": "Busy.", "keeps_pod": True},
        "c": {"step": "remove", "reason": "Soon."},
        "d": {"began": 1.5, "failed_at": "config"},
    },
    "approved": ["x"],
    "spared": ["y"],
    "is_accepted": True,
    "took_over": True,
    "started": 1.0,
    "stages": [{"width": 1, "queues": [["a", "b"]]}],
    "removed": [["StatefulSet", "c", "z"]],
    "failure": "It failed.",
    "loaded": {"a": "5e1f"},
    "planned_for": "r/0",
    "out_since": {"c": 3.0},
}


def test_the_memo_of_a_half_done_rollout_is_read_whole_and_stored_as_it_was():
    memo = InstallationMemo.read(STORED)
    assert (memo.due["a"].action, memo.removed[0].uid, memo.progress["a"].out_since) == ("restart", "z", 2.0)
    assert (memo.stored(), memo.model_extra) == (STORED, {})


def test_a_plan_with_nothing_due_is_still_a_plan():
    assert [InstallationMemo.read(InstallationMemo.read(each).stored()).due for each in ({}, {"due": {}})] == [None, {}]
