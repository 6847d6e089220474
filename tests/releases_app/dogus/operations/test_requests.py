"""Memos as earlier versions wrote them."""

import pytest

from project.operations.models import Operation
from releases_app.dogus.operations.requests import DoguMemo, StatusMemo, edition_of

RESET = dict.fromkeys(("image", "is_claimed", "has_applied", "blocked", "spent_policies"))
FACTS = {"ports": [[80, "TCP"]], "pull_secrets": ["ces-container-registries"], "limits": {}, "note": ""}


def test_what_the_first_step_has_reset_is_read():
    assert DoguMemo.read({**RESET, "installed": "1", "commits": 0}).stored() == {"installed": "1"}


def test_an_images_content_keeps_its_keys_also_when_the_controller_writes_the_memo():
    memo = DoguMemo.read({"image": {"facts": FACTS, "manifests": [{"data": None}], "pre-upgrade": "ZQ=="}})

    stored = StatusMemo.read(memo.stored()).stored()

    assert (stored["image"]["pre-upgrade"], stored["image"]["manifests"]) == ("ZQ==", [{"data": None}])
    assert DoguMemo.read(stored).image.facts.ports == ((80, "TCP"),)


@pytest.mark.parametrize(
    ("asked", "memo", "edition"),
    [
        ({}, {}, ""),
        ({}, {"took_over": "u/1"}, "u/1"),
        ({"edition": "u/2"}, {"took_over": "u/1"}, "u/2"),
        ({"edition": "u/2"}, {"edition": "u/3"}, "u/3"),
    ],
)
def test_an_operation_is_about_the_latest_edition_that_it_knows(asked, memo, edition):
    assert edition_of(Operation(request=asked, memo=memo)) == edition
