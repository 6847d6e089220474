import pytest

from project.common.masking import Masker
from project.common.masking.counterparts import masked_alike

REAL = "tr0ub4dor-horse"
ENV = {"name": "PASSWORD", "value": REAL}


@pytest.mark.parametrize(
    ("old", "new", "hidden", "left"),
    [
        ({"password": REAL}, {"password": REAL, "other": REAL}, 1, 1),
        ({"password": REAL}, {"password": [REAL]}, 0, 1),
        ({"password": REAL}, {"password": f"{REAL}2"}, 0, 1),
        ({"env": [ENV]}, {"env": [{"name": "A"}, ENV]}, 1, 0),
        ({"env": [ENV]}, {"env": [ENV] * 5}, 1, 4),
        ({"env": [ENV]}, {"env": [ENV | {"name": "RENAMED"}]}, 1, 0),
        ({"args": [f"--password={REAL}"]}, {"args": ["-v", f"--password={REAL}", f"--password={REAL}"]}, 1, 1),
        ({"args": ["--password", REAL]}, {"args": ["-v", "-q", "--password", REAL, REAL]}, 1, 1),
        ({"file": f"a: 1\npassword: {REAL}"}, {"file": f"password: {REAL}\nb: {REAL}\n"}, 1, 1),
        ({"file": f"password: {REAL}\n" * 2}, {"file": "a: 1\n" + f"password: {REAL}\n" * 3}, 2, 1),
        ({"file": f"password: {REAL}\n"}, {"file": f"password: other\npassword: {REAL}\n"}, 0, 1),
        ({"run": f"mysql -p{REAL} shop"}, {"run": f"mysql -p{REAL} other -p{REAL}"}, 1, 1),
        ({"xml": f"<password>{REAL}</password>"}, {"xml": f"<a>{REAL}</a><b/> <password>{REAL}</password>"}, 1, 1),
        ({"url": f"postgres://app:{REAL}@db"}, {"url": f"postgres://app:{REAL}@other"}, 1, 0),
        ({"password": REAL, "note": f"{REAL},{REAL}."}, {"note": f"{REAL},{REAL}. More"}, 2, 0),
    ],
)
def test_a_secret_is_masked_only_in_its_own_place(old, new, hidden, left):
    masker = Masker(b"key")

    found = masked_alike(new, old, masker.values(old), masker.original)

    assert (str(found).count("<secret:"), str(found).count(REAL)) == (hidden, left)
    assert masker.restore(found) == new
