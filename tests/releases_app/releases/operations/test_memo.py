"""Memos as earlier versions wrote them."""

import pytest

from releases_app.releases.operations.steps import ReleaseMemo
from tests.releases_app.releases.plan.test_guard import SCRIPT, WORKLOAD

GATE = {"workloads": [WORKLOAD], "skips_gate": False, "timeout": 300, "stable_for": 10}
OF_UPGRADE = {
    "versions": ["1", "2"],
    "running_version": "1",
    "basis": "u-1",
    "scripts": {"pre-upgrade": SCRIPT},
    **GATE,
    "on_failure": "",
    "good_revision": 1,
    "adds_data": False,
    "was_healthy": True,
    "is_strict": True,
}
FOUND = {"archive": "abc", "repository": "main", "record": "u-1"}


@pytest.mark.parametrize(
    ("stored", "timeout"),
    [
        ({"inputs": {"the release": "a"}, "risks": [], "fetched": {"archive": "abc", "repository": ""}}, None),
        ({"guard": {}, "undo_to": None, "undone_as": None, "heir_of": None, "rollback_revisions": []}, None),
        ({"guard": {"versions": ["1", "1"], "scripts": {}, "good_revision": None, **GATE}, "found": None}, 300),
        ({"guard": OF_UPGRADE, "found": FOUND, "revision": 2, "gate_streak": None, "undo_to": 1}, 300),
        ({"guard": OF_UPGRADE, "gate_streak": {"since": "2026-01-01T10:00:00.5+00:00", "restarts": {"u": 0}}}, 300),
        ({"guard": {"workloads": [], "timeout": 0}, "undo_to": 1, "heir_of": "abc"}, 0),
    ],
)
def test_it_is_read_and_stays_the_same_when_it_is_stored_again(stored, timeout):
    memo = ReleaseMemo.read(stored)
    assert (memo.guard and memo.guard.timeout) == timeout
    assert ReleaseMemo.read(memo.stored()).model_dump() == memo.model_dump()
