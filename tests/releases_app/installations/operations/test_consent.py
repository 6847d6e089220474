"""Which losses of an installation wait for approval: first as a table, then on a real API server."""

from types import SimpleNamespace

import pytest

from project.operations.run import Answer
from project.operations.stored import Request
from releases_app.installations.operations import consent
from releases_app.installations.operations.requests import InstallationMemo
from releases_app.installations.plan.data_losses import DataLoss
from tests.releases_app.installations.site import manifest
from tests.support.waiting import eventually

CLAIM = "PersistentVolumeClaim"


def data_of(name):
    """Only a claim can be spared."""
    return DataLoss("v1", CLAIM, "data", name, "", f"id-{name}", name, can_be_spared=name != "disk")


@pytest.mark.parametrize(
    ("names", "shown", "memo", "skips", "outcome"),
    [
        ("", "", {}, None, ("", "")),
        ("a b", "a b c", {}, None, ("a b", "")),
        ("a b", "a", {}, None, ("This destroys the data of b.", "Go on, but keep the volumes")),
        ("a disk", "a", {}, None, ("This destroys the data of disk.", None)),
        ("a b", "a", {}, False, ("a b", "")),
        ("a b", "a", {}, True, ("", "a b")),
        ("a disk", "disk", {}, True, ("disk", "a")),
        ("a b", "a b", {"spared": ["a"]}, None, ("b", "a")),
        ("a b", "", {"spared": ["a"]}, False, ("b", "a")),
        ("a", "", {"approved": ["a"]}, None, ("a", "")),
    ],
)
def test_only_what_was_shown_or_approved_may_go(names, shown, memo, skips, outcome):
    memo = InstallationMemo.read(memo)
    run = SimpleNamespace(
        request=Request(shown_losses=[data_of(name).id for name in shown.split()]),
        operation=SimpleNamespace(approvals={}, requested_by="ada"),
        memo=memo,
        remember=lambda: None,
        answer_to=lambda question: None if skips is None else Answer("bob", skips),
        log=lambda line: None,
    )

    wait = consent.ask_about(run, [data_of(name) for name in names.split()])

    if wait:
        assert (wait.reason, wait.question.skip and wait.question.skip.label) == outcome
        assert [loss.name for loss in wait.question.losses] == names.split()
    else:
        assert (" ".join(memo.approved), " ".join(memo.spared)) == outcome


def test_a_named_plan_approves_the_losses_that_it_showed_unless_the_request_asks(site):
    site.roll_out(manifest(1, 3))
    site.api.succeeded(site.submit(manifest(1, 2), plan=site.preview(manifest(1, 2))["id"]))
    eventually(lambda: len(site.uids(CLAIM)) == 2)

    site.submit(manifest(1, 1), plan=site.preview(manifest(1, 1))["id"], ask_about_losses=True)
    site.api.succeeded(site.steer(site.awaiting_approval(), "skip"))

    site.api.succeeded(site.api.post(f"{site.path}/delete", {"plan": site.api.preview(f"{site.path}/delete")["id"]}))
    eventually(lambda: list(site.uids(CLAIM)) == ["data-chi-db-main-0-1-0"])


def test_a_claim_that_was_replaced_since_the_named_plan_is_asked_about(site):
    site.roll_out(manifest())
    before, name = site.uids(CLAIM), "data-chi-db-main-0-1-0"
    plan = site.api.preview(f"{site.path}/delete")
    site.lose_volume("0-1")
    eventually(lambda: site.uids(CLAIM).get(name) not in (None, before[name]))
    site.settles()

    site.api.post(f"{site.path}/delete", {"plan": plan["id"]})

    assert site.awaiting_approval()["reason"] == f"This destroys the data of {name}."
    assert "deletionTimestamp" not in site.resource()["metadata"]
