import uuid
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from releases_app.helm import records
from releases_app.plans import locks
from releases_app.plans.memo import HelmMemo

OURS = uuid.UUID(int=1)


@pytest.mark.parametrize(
    ("stamp", "status", "memo", "is_own"),
    [
        (f"{OURS.hex}.3", "deployed", {}, True),
        (f"{OURS.hex}.2", "deployed", {}, False),  # Helm has copied the label
        ("other.3", "deployed", {}, False),
        ("other.3", "deployed", {"heir_of": "other"}, True),
        ("", "deployed", {"heir_of": None}, False),
        ("", "pending-rollback", {"rollback_revisions": [3]}, True),
        ("", "failed", {"rollback_revisions": [3]}, True),
        ("", "deployed", {"rollback_revisions": [3]}, False),  # someone else may have made it
        ("", "deployed", {"rollback_revisions": [3], "revision": 3}, True),
        ("", "deployed", {"revision": 3}, False),
    ],
)
def test_a_revision_is_an_operations_own_by_its_stamp_or_by_a_rollbacks_note(stamp, status, memo, is_own):
    header = records.Header("a", "shop", 3, status, {records.STAMP_LABEL: stamp}, "", "", datetime.now(UTC))
    run = SimpleNamespace(operation=SimpleNamespace(uid=OURS), memo=HelmMemo.read(memo))
    assert locks.is_own(run, header) == is_own
