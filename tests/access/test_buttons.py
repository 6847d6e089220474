"""No page offers what can only be refused. Each role follows every link and presses every button."""

import re
from itertools import product

import pytest
from django.contrib.messages import ERROR, WARNING, get_messages
from django.db import transaction
from django.template.loader import render_to_string
from django.test import Client
from django.utils import timezone

from project.accounts.models import User
from project.clusters.models import Cluster
from project.controls.models import Freeze
from project.operations.models import Operation
from project.operations.planning import ObjectChange, Plan
from releases_app.dogus.models import Dogu
from releases_app.registries.models import Registry
from releases_app.releases.models import Release, Revision
from tests.access.offers import Offers
from tests.access.test_routes import MINE, with_savepoints  # noqa: F401

# Too many to follow, and no changes: other rows of the same list.
_SKIPPED = re.compile(r"/api/|/static/|/logout|theirs/|\?")


@pytest.fixture
def estate(mirror):
    """Adds operations in each state that people can act on, and a registry."""
    about = {"kind": "release.upgrade", "target": "release:default/mine/shop", "title": "Upgrade", "requested_by": "x"}
    about |= {
        "cluster": "default",
        "namespace": "mine",
        "request": {"cluster": "default", "namespace": "mine", "name": "shop"},
    }
    asking = {"state": "waiting", "needs_approval": True}
    for state in (
        {"state": "failed", "finished_at": timezone.now()},
        {"state": "paused", "paused_by": "x"},
        {**asking, "question": {"name": "risks"}},
        {**asking, "awaits_second_person": True, "requesters": ["admin", "operator"]},
    ):
        Operation.objects.create(**about, **state).steps.create(position=0, name="plan")
    for each in Operation.objects.filter(steps=None):
        each.steps.create(position=0, name="plan")
    Operation.objects.create(
        **{**about, "target": "release:theirs-cluster/a/b"}, state="paused", paused_by="x"
    ).steps.create(position=0, name="plan")
    registry = Registry.objects.create(name="images", address="images.example.org", username="ci", password="old")
    registry.placements.create(
        cluster=Cluster.objects.get(name="default"), namespace="mine", edition=1, written_at=timezone.now()
    )


def refusal(client, path, fields):
    """Of one press, which is then undone."""
    with transaction.atomic():
        response = client.post(path, fields, headers={"HX-Request": "true"})
        notes = [str(each) for each in get_messages(response.wsgi_request) if each.level in (WARNING, ERROR)]
        client.cookies.pop("messages", None)
        transaction.set_rollback(True)
    return notes or (response.status_code in (403, 404, 409) and [response.status_code, response.text])


@pytest.mark.parametrize(
    ("role", "limits", "situation"),
    [
        ("viewer", (), ""),
        ("operator", MINE, ""),
        ("admin", (), "frozen"),
        ("admin", (), "observing"),
    ],
    ids=str,
)
def test_nothing_that_is_offered_is_refused(estate, settings, role, limits, situation):
    settings.OBSERVE = situation == "observing"
    if situation == "frozen":
        Freeze.objects.create(scope="default/mine", reason="Audit")
    (client := Client()).force_login(User.objects.create(username=role, password="!", role=role, scopes=list(limits)))
    seen, coming, pressed, wrong = set(), {"/": "/"}, 0, []
    while coming:
        path, origin = coming.popitem()
        seen.add(path)
        if (page := client.get(path)).status_code in (403, 409):
            wrong.append(f"{origin} links to {path}: {page.status_code}")
        offers = Offers(path, page.text)
        coming |= {link: path for link in offers.links - seen if not _SKIPPED.search(link)}
        for address, fields in (each for each in offers.presses() if not _SKIPPED.search(each[0])):
            pressed += 1
            if why := refusal(client, address, fields):
                wrong.append(f"{path} offers {address}: {why}")

    assert not wrong, "\n".join(wrong)
    assert len(seen) > 20 and pressed >= (1 if role == "viewer" else 10)


@pytest.mark.parametrize(
    ("template", "situation"),
    list(
        product(
            ["parts/plan_to_apply", "dogus/plan", "installations/plan"],
            ["", "default/shop", "default/bank", "observing"],
        )
    ),
)
def test_a_plan_that_cannot_be_applied_says_why_in_place_of_its_button(db, settings, template, situation):
    settings.OBSERVE = situation == "observing"
    Freeze.objects.create(scope=situation if "/" in situation else "default/blog", reason="Audit")
    plan = Plan(changes=[ObjectChange("v1", "ConfigMap", "bank", "rates", "update")])
    plan.kind, plan.target = "release.upgrade", "release:default/shop/web"

    html = render_to_string(f"{template}.html", {"plan": plan, "user": User(username="ada", role="operator")})
    assert ("<button" in html, "This cannot be done now" in html) == (not situation, bool(situation))


@pytest.mark.parametrize(
    ("earlier", "newest", "offered"),
    [
        ({"status": "superseded"}, "deployed", {"upgrade", "rollback", "uninstall"}),
        ({"status": "failed"}, "deployed", {"upgrade", "uninstall"}),
        ({"status": "superseded", "gate": "failed"}, "deployed", {"upgrade", "uninstall"}),
        ({"status": "failed"}, "uninstalling", {"recover", "uninstall"}),
    ],
)
def test_a_release_offers_what_its_state_allows(mirror, earlier, newest, offered):
    Revision.objects.update(**earlier)
    Release.objects.update(revision=2, status=newest)
    (client := Client()).force_login(User.objects.create(username="ada", role="operator"))

    html = "".join(client.get(path).text for path in ("/", "/releases", "/releases/default/mine/shop"))
    assert set(re.findall(r'mine/shop/(upgrade|rollback|uninstall|recover)"', html)) == offered


@pytest.mark.parametrize(("state", "is_offered"), [("installed", True), ("suspended", False), ("support mode", False)])
def test_a_suspended_dogu_is_offered_no_upgrade(mirror, state, is_offered):
    Dogu.objects.update(state=state, available_versions=["2.0.0-1"])
    (client := Client()).force_login(User.objects.create(username="ada", role="operator"))
    assert ["mine/shop/upgrade" in client.get(path).text for path in ("/dogus", "/dogus/mine/shop")] == [is_offered] * 2
