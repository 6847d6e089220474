"""What the audit log says of changes, also of those that were refused."""

import pytest
from django.test import Client

from project.accounts import audit
from project.accounts.models import AuditEntry, User
from project.accounts.roles import Actor

pytestmark = pytest.mark.django_db(transaction=True)

JSON = "application/json"
WEB = "release:default/shop/web"


def refused():
    return list(AuditEntry.objects.filter(action=audit.REFUSED_CHANGE).values_list("actor", "target", "detail"))


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/api/v1/clusters/default/releases/shop/web/upgrade", WEB),
        ("/api/v1/modules/shop/disable", "module:shop"),
        ("/api/v1/dogus/shop/cas/delete", "dogu:shop/cas"),
        ("/api/v1/installations/shop/events/restart", "installation:shop/events"),
        ("/installations/shop/events/stop", "installation:shop/events"),
        ("/change-control/freezes", "change-control"),
    ],
)
def test_a_refusal_names_who_tried_what_and_why_not(logged_in, path, target):
    viewer = logged_in("viewer")
    for _ in range(3):
        assert viewer.post(path, {}, JSON).status_code == 403

    [(actor, on, detail)] = refused()
    assert (actor, on) == ("viewer", target)
    assert detail.startswith(f"POST {path}. It takes the ") and detail.endswith("has the viewer role. (3 attempts)")


def test_a_limited_persons_attempt_elsewhere_is_kept(logged_in):
    limited = logged_in("operator")
    User.objects.update(scopes=["default/blog"])
    assert limited.post("/releases/default/shop/web/uninstall").status_code == 404
    assert [entry[:2] for entry in refused()] == [("operator", WEB)]


def test_what_was_sent_is_not_kept(with_token):
    answer = with_token("admin").post("/api/v1/people", {"name": "zoe", "role": "viewer", "scopes": ["hunter2"]}, JSON)
    assert "hunter2" in answer.text
    assert [entry[2] for entry in refused()] == ["POST /api/v1/people. The input is not valid."]


def test_reading_previews_typing_and_strangers_leave_no_entry(logged_in):
    viewer, operator = logged_in("viewer"), logged_in("operator")
    answers = [
        viewer.get("/people"),
        viewer.post("/api/v1/modules/shop/disable?dry_run=true", {}, JSON),
        operator.post("/releases/install", {"name": "No Name"}, headers={"HX-Request": "true", "HX-Target": "plan"}),
        operator.post("/releases/check-values", {"values": "a: ["}),
        Client().post("/api/v1/modules/shop/disable", {}, JSON),
    ]
    assert ([answer.status_code >= 400 for answer in answers], refused()) == ([True] * 5, [])


def test_one_persons_refusals_push_out_nobody_elses(monkeypatch):
    monkeypatch.setattr(audit, "REFUSED_CHANGES_KEPT", 2)
    for name, target in (("ada", "a"), ("bob", "b"), ("bob", "c"), ("bob", "d")):
        audit.record_refused_change(Actor(name, "viewer"), target, "No.")
    assert [entry[1] for entry in refused()] == ["d", "c", "a"]


def test_an_entry_tells_its_cluster(logged_in):
    entries = {
        ("release.upgrade", "release:staging/shop/web"): "staging",
        ("installation.rollout", "installation:shop/events"): "default",
        ("dogu.delete", "dogu:shop/cas"): "default",
        ("module.configure", "global"): "default",
        ("freeze.start", "staging/*"): "staging",
        ("freeze.lift", "everywhere"): "",
        ("freeze.emergency-change", "dogu:blog/cas"): "default",
        ("cluster.register", "staging"): "staging",
        ("user.create", "global"): "",
    }
    for action, target in entries:
        audit.record(Actor("zoe", "admin"), action, target)
    admin = logged_in("admin")

    listed = admin.get("/api/v1/audit", {"person": "zoe"}).json()["items"]
    assert {(each["action"], each["target"]): each["cluster"] for each in listed} == entries
    in_shop = admin.get("/api/v1/audit", {"target": "default/shop"}).json()["items"]
    assert [each["action"] for each in in_shop] == ["dogu.delete", "installation.rollout"]


def test_an_entry_tells_on_from_off(logged_in):
    admin = logged_in("admin")
    admin.post("/api/v1/notifications", {"name": "chat", "url": "https://chat.example.org/in"}, JSON)
    for change in ({"enabled": False}, {"enabled": True, "events": ["failure"]}):
        admin.patch("/api/v1/notifications/chat", change, JSON)

    details = AuditEntry.objects.filter(action="notification.change").values_list("detail", flat=True)
    assert list(details) == ["events failure, turned on", "turned off"]
