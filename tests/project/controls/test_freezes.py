from dataclasses import replace
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from project.accounts.models import AuditEntry, User
from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.errors import Forbidden, Frozen, Problem
from project.controls import coverage, freezes
from project.controls.models import Emergency, Freeze
from project.operations import kinds, steering, worker
from project.operations.kinds import Done, Wait
from project.operations.models import Operation
from releases_app.registries import service as registries
from releases_app.registries.models import Registry
from tests.project.controls.support import BOB, ROOT, submit
from tests.support.engine import ADA, done, fresh, scripted


def test_lifting_from_an_older_page_says_that_it_is_done(transactional_db, logged_in):
    client, path = logged_in("admin"), reverse("freeze-lift", args=[freezes.start(ROOT, "Audit").id])
    client.post(path)

    assert "lifted already" in client.post(path, follow=True).text


def test_people_are_refused_and_the_controller_goes_on_afterwards(engine):
    kind, freeze = engine.kind(), freezes.start(ROOT, "Black Friday", "default/shop")
    for actor in (ADA, ROOT):
        with pytest.raises(Frozen, match="Black Friday"):
            submit(kind, actor)
    assert not Operation.objects.exists()

    held, unwanted = engine.settled(submit(kind)), submit(kind)
    assert (held.state, "Black Friday" in held.reason, engine.calls) == ("queued", True, [])
    assert engine.settled(submit(kind, ADA, "blog")).state == "succeeded"
    assert engine.settled(submit(engine.kind(writes_to_cluster=False), ADA)).state == "succeeded"
    assert steering.cancel(ADA, unwanted.id).state == "cancelled"
    with pytest.raises(Frozen):
        steering.retry(ADA, unwanted.id)

    freezes.lift(ROOT, freeze.id)
    assert engine.settled(held).state == "succeeded"


def test_a_freeze_ends_by_itself(engine):
    freezes.start(ROOT, "Lunch", ends_at=timezone.now() + timedelta(hours=1))
    held = submit(engine.kind())
    freezes.expire()
    assert engine.settled(held).state == "queued"

    Freeze.objects.update(ends_at=timezone.now())
    freezes.expire()
    assert engine.settled(held).state == "succeeded"
    assert AuditEntry.objects.first().action == "freeze.expire"


def test_one_that_only_waits_for_a_worker_is_held_too(engine):
    operation = submit(engine.kind(), ADA)
    freeze = freezes.start(ROOT, "Incident")
    assert ("Incident" in engine.settled(operation).reason, engine.calls) == (True, [])

    freezes.lift(ROOT, freeze.id)
    assert engine.settled(operation).state == "succeeded"


def test_a_registrys_secret_in_a_frozen_namespace_is_not_changed(transactional_db):
    registry = Registry.objects.create(name="images", address="images.example.org", username="ci", password="old")
    registry.placements.create(cluster=access.get("default"), namespace="shop", edition=1, written_at=timezone.now())
    freezes.start(ROOT, "Elsewhere", "default/blog")
    registries.change(ROOT, "images", {"password": "new"})
    freezes.start(ROOT, "Incident", "default/shop")

    with pytest.raises(Frozen, match="Incident"):
        registries.change(ROOT, "images", {"password": "newer"})
    assert Registry.objects.get().password == "new"


def begins_to_write(run):
    run.require_cleanup()
    freezes.start(ROOT, "Incident")
    return Done()


def test_what_is_under_way_reaches_its_end_and_cleans_up(engine):
    gate = scripted(Wait("Not healthy yet.", 1), Problem("Unhealthy."))
    operation = engine.after_timers(engine.settled(submit(engine.kind(begins_to_write, gate, cleanup=done), ADA)))

    assert (operation.state, engine.calls) == ("failed", ["a", "b", "b", "cleanup"])


def test_one_that_waits_for_a_premise_is_held(engine):
    premise = replace(engine.step("b", scripted(Wait("db is not healthy.", 1), Done())), is_before_the_change=True)
    operation = engine.after_timers(engine.settled(submit(engine.kind(begins_to_write, premise, cleanup=done))))
    assert (operation.state, "Incident" in operation.reason, engine.calls) == ("queued", True, ["a", "b"])

    freezes.lift(ROOT, Freeze.objects.get().id)
    assert engine.settled(operation).state == "succeeded"


@pytest.mark.parametrize("kind", ["dogu.install", "dogu.upgrade", "dogu.delete"])
def test_a_dogus_premises_come_before_its_change(kind):
    assert kinds.of(Operation(kind=kind)).step("premises").is_before_the_change


def test_one_that_converges_makes_no_new_attempt_but_is_cleaned_up(engine):
    kind = engine.kind(begins_to_write, scripted(Problem("Broken.")), cleanup=done, converges=True)
    operation = engine.after_timers(engine.settled(submit(kind)))
    assert (operation.state, engine.calls) == ("queued", ["a", "b"])

    assert engine.settled(steering.cancel(ADA, operation.id)).state == "cancelled"
    assert engine.calls[-1] == "cleanup"


def test_an_emergency_lets_one_admin_pass_what_is_held_and_is_audited(engine):
    kind, freeze = engine.kind(), freezes.start(ROOT, "Holiday")
    held = submit(kind)
    with pytest.raises(Forbidden):
        freezes.declare_emergency(BOB, freeze.id, "Please")
    freezes.declare_emergency(ROOT, freeze.id, "The shop is down")

    urgent = engine.settled(submit(kind, ROOT))
    assert (urgent.state, fresh(held).state) == ("succeeded", "queued")
    assert engine.settled(submit(kind, parent=urgent)).state == "succeeded"
    assert AuditEntry.objects.get(action="freeze.emergency-change").detail == f"operation {urgent.id}: The shop is down"
    with pytest.raises(Frozen):
        submit(kind, ADA)
    Emergency.objects.update(ends_at=timezone.now())
    with pytest.raises(Frozen):
        submit(kind, ROOT)


def test_an_emergency_that_begins_within_a_step_frees_what_the_operation_has_started(engine):
    running, worker.membership.pool = submit(engine.kind()), kinds.HOOKS_POOL
    assert worker._claim(running.id)
    freeze = freezes.start(ROOT, "Holiday")
    follower = submit(engine.kind(), namespace="blog", parent=running)
    steering.pause(ROOT, running.id)
    freezes.declare_emergency(ROOT, freeze.id, "The shop is down")
    assert engine.settled(follower).state == "queued"

    steering.resume(ROOT, running.id)
    assert engine.settled(follower).state == "succeeded"


def test_modules_count_as_being_in_their_namespace(settings):
    settings.MODULES_NAMESPACE = "addons"
    scopes = ("", "default/*", "default/addons", "default/shop", "other/*")

    assert [coverage.covers(scope, "module:dns") for scope in scopes] == [True, True, True, False, False]
    assert [coverage.covers(scope, "dogu:shop/cas") for scope in scopes] == [True, True, False, True, False]


def test_it_shows_on_the_pages_of_those_whom_it_concerns(transactional_db, logged_in):
    admin, viewer = logged_in("admin"), logged_in("viewer")
    for bad in ({"reason": " "}, {"scope": "typo/*"}, {"scope": "default/a default/b"}, {"ends": "2001-01-01"}):
        assert admin.post("/change-control/freezes", {"reason": "Why", **bad}).status_code == 422
    admin.post("/change-control/freezes", {"reason": "<i>Audit</i>", "scope": "default/shop", "ends": "2h"})

    for page in ("/", "/releases", "/status", "/change-control"):
        assert "&lt;i&gt;Audit" in viewer.get(page).text
    User.objects.filter(username="viewer").update(scopes=["default/blog"])
    assert "i&gt;Audit" not in viewer.get("/change-control").text
    assert viewer.get("/api/v1/freezes").json()["count"] == 0


def test_a_paused_rollout_is_not_resumed_in_a_freeze_nor_by_pausing_it_again(engine):
    def begin(run):
        run.require_cleanup()
        steering.pause(ROOT, run.operation.id)
        return Done()

    operation = engine.settled(submit(engine.kind(begin, done, cleanup=done, converges=True), ADA))
    limited = Actor("lim", Role.OPERATOR, ("default/shop",))
    steering.pause(limited, operation.id)
    with pytest.raises(Forbidden):
        steering.resume(limited, operation.id)
    freezes.start(ROOT, "Holiday")
    with pytest.raises(Frozen):
        steering.resume(BOB, operation.id)
