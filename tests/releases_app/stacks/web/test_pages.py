"""The pages of stacks and rollouts, from stored rows."""

import re
from dataclasses import asdict
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from project.accounts.models import AuditEntry, User
from project.clusters.models import Cluster
from project.operations.models import Operation
from project.operations.planning import Loss, ObjectChange, Plan
from project.operations.questions import Choice, Lost, Question, Type
from project.operations.rollouts import PlannedStage
from releases_app.charts.models import Listing, Repository
from releases_app.releases.models import Release
from releases_app.stacks.desired import order
from releases_app.stacks.desired.soaking import Soak
from releases_app.stacks.models import Member, Placement, Rollout, Stack
from releases_app.stacks.observed import sync
from releases_app.stacks.operations.requests import RolloutMemo

STAGES = [PlannedStage("staging", ["default"], soak=600), PlannedStage("prod", ["eu", "us"], approval=True)]
PLACES = [(stage.name, cluster) for stage in STAGES for cluster in stage.clusters]


@pytest.fixture(autouse=True)
def estate(db, monkeypatch):
    monkeypatch.setattr(sync, "check_objects", lambda members: None)  # there is no cluster behind the mirror
    for stage, cluster in PLACES:
        Cluster.objects.create(name=cluster, listed_at=timezone.now(), labels={"env": stage})


def plan(diff):
    return Plan(changes=[ObjectChange("v1", "ConfigMap", "shop", "settings", "update", diff=diff)]).shown()


def rollout(count=1, at=2, diff=lambda name, cluster: "@@ -1 +1 @@\n+new", **fields):
    """Its first `at` steps are done, and each release of the first stage has a child."""
    about = {"target": "stack:platform", "title": "Roll out the stack platform"}
    fields = {"state": "waiting", "started_at": timezone.now(), "requested_by": "ada", **fields}
    operation = Operation.objects.create(kind="stack.rollout", **about, **fields)
    for position, (step, _) in enumerate(order.agenda(STAGES)):
        state = "succeeded" if position < at else operation.state if position == at else "pending"
        operation.steps.create(position=position, name=step.name, title=step.title, state=state)
    places = [f"{cluster}/shop" for _, cluster in PLACES]
    row = Rollout.objects.create(operation=operation, **about, stages=[asdict(each) for each in STAGES], places=places)
    names = [f"web-{number}" for number in range(count)]
    children = Operation.objects.bulk_create(child(operation, name) for name in names)
    Placement.objects.bulk_create(
        Placement(
            rollout=row,
            stage=stage,
            cluster=cluster,
            namespace="shop",
            name=name,
            action="upgrade",
            chart="web-2",
            plan=plan(diff(name, cluster)),
            **({"operation": its, "writer": "x"} if cluster == "default" else {}),
        )
        for stage, cluster in PLACES
        for name, its in zip(names, children, strict=True)
    )
    return operation


def child(parent, name):
    where = {"target": f"release:default/shop/{name}", "cluster": "default", "namespace": "shop"}
    ended = {"state": "succeeded", "finished_at": timezone.now()}
    return Operation(
        kind="release.upgrade", title=f"Upgrade shop/{name}", parent=parent, child_key=name, **where, **ended
    )


def ask(operation, type, **fields):
    question = Question(type, "q", "", Choice("Go on"), **fields).stored()
    asking = {"state": "waiting", "needs_approval": True, "question": question, "reason": "Go on?"}
    Operation.objects.filter(id=operation.id).update(**asking, finished_at=None)


def words(response):
    assert response.status_code == 200, response.text
    return " ".join(re.sub(r"<[^>]*>", " ", response.text.partition("<main")[2]).split())


def stage_states(response):
    return re.findall(r"data-state>.*?</svg>(.*?)<", response.text)


def limited(*scopes):
    (client := Client()).force_login(User.objects.create(username="clerk", role="operator", scopes=list(scopes)))
    return client


@pytest.mark.parametrize(
    ("state", "at", "expected"),
    [
        ("waiting", 2, ["rolling out", "pending"]),
        ("failed", 3, ["failed", "not run"]),
        ("cancelled", 5, ["passed", "stopped"]),
        ("succeeded", 99, ["passed", "passed"]),
    ],
)
def test_each_stage_says_how_it_stands(logged_in, state, at, expected):
    assert stage_states(logged_in("viewer").get(rollout(at=at, state=state).get_absolute_url())) == expected


def test_a_soak_shows_its_time_only_while_it_is_watched(logged_in):
    memo = RolloutMemo(soak=Soak(since=timezone.now() - timedelta(seconds=130))).stored()
    client, path = logged_in("viewer"), rollout(at=3, memo=memo).get_absolute_url()
    assert re.search(r"2 min \d+ s done, 7 min \d+ s left", words(client.get(path)))
    Operation.objects.filter(parent=None).update(state="paused", paused_by="ada")
    assert "Soak paused 10 min" in words(client.get(path))


def test_equal_diffs_are_shown_once_with_their_clusters(logged_in):
    diffs = {"default": "@@ -1 +1 @@\n+<b>one", "eu": "@@ -7 +7 @@\n+<b>one", "us": "@@ -1 +1 @@\n+two"}
    shown = words(logged_in("viewer").get(rollout(diff=lambda name, cluster: diffs[cluster]).get_absolute_url()))
    assert "in default, eu @@ -1 +1 @@ +&lt;b&gt;one update ConfigMap settings in us @@ -1 +1 @@ +two" in shown


def test_a_second_person_gets_every_diff_and_others_a_page_of_them(logged_in):
    operation = rollout(30, diff=lambda name, cluster: f"+of {name}.\n" + " same\n" * 400 * (name == "web-0"))
    client, path = logged_in("operator"), operation.get_absolute_url()

    def diffs(query=""):
        return {int(each) for each in re.findall(r"\+of web-(\d+)", client.get(path + query).text)}

    assert (diffs(), diffs("?page=2"), diffs("?release=shop/web-0")) == ({*range(1, 20)}, {*range(20, 30)}, {0})
    ask(operation, Type.PLAN)
    Operation.objects.filter(id=operation.id).update(awaits_second_person=True)
    assert diffs() == {*range(30)}


def test_a_child_that_asks_has_its_new_diff_beside_the_question_which_is_listed_once(logged_in):
    client, asking = logged_in("operator"), (operation := rollout()).owned.get()
    Operation.objects.filter(id=asking.id).update(plan=plan("+meanwhile"))
    ask(asking, Type.CHANGED)
    ask(operation, Type.CHANGED, asks_for=asking.id)
    assert re.search(r"Go on\?.*\+meanwhile.*staging", words(client.get(operation.get_absolute_url())))
    for reader, shown in ((client, operation), (limited("default/shop"), asking)):
        overview = reader.get("/").text
        for pattern in (r"Question of operation (\d+)", r'id="operation-(\d+)"'):
            assert re.findall(pattern, overview) == [str(shown.id)]


def test_a_large_rollout_takes_no_more_queries_and_shows_its_trouble(logged_in):
    client, counts = logged_in("operator"), []
    client.get("/")
    for count in (2, 500):
        path = (operation := rollout(count)).get_absolute_url()
        operation.owned.filter(child_key=f"web-{count - 1}").update(state="failed")
        with CaptureQueriesContext(connection) as queries:
            page = client.get(path)
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert "default shop/web-499 failed" in words(page) and len(page.text) < 100_000
    assert re.findall(r'id="plan-(.*?)"', client.get(f"{path}?cluster=default&q=failed").text) == ["shop/web-499"]


def test_a_release_that_failed_says_so_after_it_is_undone(logged_in):
    (operation := rollout(state="failed")).owned.update(state="failed")
    Placement.objects.filter(cluster="default").update(outcome=Placement.UNDONE)
    assert "shop/web-0 undone upgrade web-2 failed" in words(logged_in("viewer").get(operation.get_absolute_url()))


def test_a_question_about_one_loss_does_not_hide_its_namesakes_in_other_clusters(logged_in):
    losses = [Loss("v1", "PersistentVolumeClaim", "shop", "data", f"In {each}.", each) for each in ("eu", "us")]
    operation = rollout(plan=Plan(losses=losses).shown())
    ask(operation, Type.LOSS, asks_for=operation.owned.get().id, losses=(Lost(losses[0].kind, "data", "It goes."),))
    assert "data : In us." in words(logged_in("viewer").get(operation.get_absolute_url()))


def test_undo_is_offered_only_while_there_is_something_to_undo(logged_in):
    path = (operation := rollout(state="succeeded", at=99)).get_absolute_url()
    assert ["Undo…" in logged_in(role).get(path).text for role in ("viewer", "operator")] == [False, True]
    Rollout.objects.filter(operation=rollout(state="succeeded", at=99)).update(undoes=operation.id)
    shown = words(logged_in("operator").get(path))
    assert "It was undone by" in shown and "Undo…" not in shown


def release(cluster, name="web", version="1.0.0", **fields):
    fields = {"revision": 2, "status": "deployed", "chart": "web", "updated_at": timezone.now(), **fields}
    return Release.objects.create(cluster_id=cluster, namespace="shop", name=name, chart_version=version, **fields)


@pytest.fixture
def platform():
    stack = Stack.objects.create(name="platform", stages=[asdict(each) for each in STAGES], applied_at=timezone.now())
    for stage, cluster in PLACES:
        release(cluster, stack="platform", declared="f")
        drift = [{"what": "Deployment web was edited at /spec/replicas", "by": "kubectl-edit"}] * (cluster == "eu")
        where = {"stage": stage, "cluster_id": cluster, "namespace": "shop", "name": "web"}
        Member.objects.create(stack=stack, **where, chart="web 1.0.0", fingerprint="f", drift=drift)
    release("us", "old", stack="platform")
    return stack


def test_a_stack_that_is_out_of_sync_says_why_wherever_it_appears(platform, logged_in):
    client, why = logged_in("viewer"), "Deployment web was edited at /spec/replicas."
    shown = words(client.get("/stacks/platform"))
    assert f"shop/web in eu out of sync {why} Changed by: kubectl-edit" in shown and "shop/old in us" in shown
    assert "platform out of sync 2 in sync, 1 out of sync" in words(client.get("/stacks"))
    assert f"Stack platform out of sync shop/web in eu: {why}" in words(client.get("/"))
    assert f"Stack platform out of sync {why}" in words(client.get("/releases/eu/shop/web"))


def test_search_and_the_audit_log_lead_to_stacks_within_reach(platform, logged_in):
    operation, clerk = rollout(), limited("default/shop")
    hits = [client.get("/api/v1/search?q=platform").json()["items"] for client in (logged_in("viewer"), clerk)]
    assert [[(each["kind"], each["url"]) for each in found] for found in hits] == [
        [("stack", "/stacks/platform"), ("rollout", operation.get_absolute_url())],
        [],
    ]
    assert {clerk.get(path).status_code for path in ("/stacks/platform", operation.get_absolute_url())} == {404}
    assert "platform" not in clerk.get("/stacks").text + clerk.get("/").text
    for target in ("stack:platform", "stack:gone", "release:eu/shop/web", "promotion:shop/web"):
        AuditEntry.objects.create(actor="ada", action="stack.rollout", target=target)
    assert dict(re.findall(r'<td><a href="(.*?)">(.*?)<', logged_in("admin").get("/audit").text)) == {
        "/stacks/platform": "stack:platform",
        "/releases/eu/shop/web": "release:eu/shop/web",
        "/operations?target=promotion%3Ashop%2Fweb": "promotion:shop/web",
    }


def test_a_forgotten_stack_keeps_its_releases(platform, logged_in):
    shown = words(logged_in("operator").post("/stacks/platform/forget", follow=True))
    assert "is forgotten" in shown and "ctl export" in shown
    assert (Member.objects.count(), Release.objects.count()) == (0, 4)


@pytest.mark.parametrize(
    ("running", "query", "expected"),
    [
        (["1.0.0", "1.0.0"], "", ["team/web 1.2.0"]),
        (["1.1.0", "1.0.0"], "", ["team/web 1.1.0"]),
        (["1.0.0", "1.0.0"], "v1.1.0", ["team/web 1.1.0"]),
        (["1.0.0", "1.0.0"], "9.0.0", []),
        (["0.1.0", "0.1.0"], "", []),
    ],
)
def test_a_version_is_suggested_only_from_the_releases_own_repository(logged_in, running, query, expected):
    for name, versions in {"team": ["2.0.0-rc.1", "1.2.0", "1.1.0", "1.0.0"], "stranger": ["9.0.0"]}.items():
        repository = Repository.objects.create(name=name, url=f"https://{name}.example")
        Listing.objects.create(repository=repository, name="web", versions=versions)
    for cluster, version in zip(("default", "eu"), running, strict=True):
        release(cluster, version=version)
    page = logged_in("operator").get(f"/promote?namespace=shop&name=web&version={query}")
    assert re.findall(r"<option selected>(.*?)<", page.text) == expected
    assert re.findall(r'<option value="([^"]*)" selected', page.text) == ["env=staging", "env=prod"]


def test_what_is_not_known_of_an_unchanged_release_is_shown(logged_in):
    path = rollout().get_absolute_url()
    Placement.objects.update(action="unchanged", plan={})
    Placement.objects.filter(cluster="eu").update(plan=Plan(unknowns=["It cannot be read."]).shown())
    shown = words(logged_in("viewer").get(path))
    assert "The plan cannot know this. It cannot be read. (in eu)" in shown and "by this version" not in shown


def test_a_stack_tells_the_declared_chart_from_the_installed_one(platform, logged_in):
    Release.objects.filter(cluster="eu").update(chart_version="0.9.0")
    Release.objects.filter(cluster="us").update(status="uninstalled")
    found = logged_in("viewer").get("/api/v1/stacks/platform").json()["releases"]
    assert {each["chart"] for each in found} == {"web 1.0.0"}
    assert [each["installed_chart"] for each in found] == ["web 1.0.0", "web 0.9.0", ""]
