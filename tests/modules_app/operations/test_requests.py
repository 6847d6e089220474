"""Memos as earlier versions stored them, at each step where they could be left waiting."""

import pytest

from modules_app.operations import converge, remove_module, run_module, save_settings, start_shell_hooks

PASS = {"onStartup": None, "beforeAll": None, "reloading": True, "reloads": 2, "asked": ["web"]}
SAVED = {"converge": 7, "enabled": [], "troubled": [], "flag": None, "only_maintenance": False, "unset": []}
NOT_UNDONE = {"undo_to": None, "undone_as": None, "rollback_revisions": [], "heir_of": None}


@pytest.mark.parametrize(
    ("operation", "stored", "field", "expected"),
    [
        (converge, {"onStartup": 4}, "awaited", {}),  # so it asks for those hooks again
        (converge, {**PASS, "passed": [["module.run", 10]], "reloaded_with": "ab"}, "passed", [("module.run", 10)]),
        (converge, {**PASS, "afterAll": 9, "global_values": {"global": {}}, "loops": 1}, "loops", 1),
        (run_module, {"assessed": None, "afresh": True}, "afresh", True),
        (run_module, {"assessed": "ab", "guard": {}, "revision": 3, **NOT_UNDONE}, "guard", None),
        (remove_module, {"was_left_out": True}, "was_left_out", True),
        (save_settings, {"converge": 7}, "enabled", None),
        (save_settings, {**SAVED, "set": [[["a", "b"], "ab"]], "asks_for": [8]}, "set", [(("a", "b"), "ab")]),
        (start_shell_hooks, {"problems": ["a.sh failed."]}, "problems", ["a.sh failed."]),
    ],
)
def test_an_old_memo_is_read(operation, stored, field, expected):
    memo = operation.KIND.memo.read(stored)
    assert getattr(memo, field) == expected
    assert getattr(operation.KIND.memo.read(memo.stored()), field) == expected
