from datetime import UTC, datetime

import pytest

from releases_app.helm import records, store


def history(text):
    """s is superseded, d deployed and f failed. A capital letter failed its gate."""
    statuses = {"s": "superseded", "d": "deployed", "f": "failed"}

    def header(number, letter):
        labels = {records.STAMP_LABEL: f"op.{number}", records.GATE_LABEL: "failed" if letter.isupper() else "passed"}
        return records.Header("a", "b", number, statuses[letter.lower()], labels, "", "", datetime.now(UTC))

    return [header(number, letter) for number, letter in enumerate(text, 1)]


@pytest.mark.parametrize(
    ("revisions", "limit", "surplus"),
    [("sssd", 3, [1]), ("ssdff", 4, [4]), ("ssdf", 3, [1]), ("sSSD", 2, [2, 3]), ("sD", 1, []), ("sssd", 0, [])],
)
def test_attempts_are_pruned_before_good_revisions(revisions, limit, surplus):
    assert [header.revision for header in store.surplus(history(revisions), limit)] == surplus
