"""Rollouts across three API servers."""

from tests.releases_app.stacks.support import BROKEN, PRODUCTION, SERVING, STAGING, actions, holding
from tests.support.proxy import Proxy, write_kubeconfig
from tests.support.server import Api
from tests.support.waiting import eventually

STAGES = [STAGING, PRODUCTION]
GATED = [STAGING, {**PRODUCTION, "approval": True, "atOnce": 2}]


def steps(operation):
    return [(step["name"], step["state"]) for step in operation["steps"] if step["name"] in ("test", "soak", "undo")]


def test_a_stack_reaches_all_stages_with_the_archive_and_the_values_that_were_planned(staged, repository):
    stages = [{**STAGING, "soak": "1s", "tests": True}, GATED[1]]
    web = staged.release("web", SERVING, {"testImage": "test"}, version="~1.0", needs=["db"])
    web["perCluster"] = [{"clusters": {"region": "eu"}, "values": [{"greeting": "moin"}]}]
    plan = staged.preview(web, staged.release("db"), stages=stages)
    assert actions(plan) == [(cluster, name, "install") for cluster in staged.clusters for name in ("db", "web")]
    assert [change["name"] for change in plan["releases"][-1]["plan"]["changes"]] == ["web", "app"]
    assert staged.revisions() == [0, 0, 0]

    operation = staged.api.post("/stacks", {"plan": plan["id"]})
    staged.asking(operation, "stage")
    assert staged.revisions() == [1, 0, 0]
    assert [each["state"] for each in staged.api.get(staged.path)["releases"]][1:3] == ["in sync", "pending"]
    ended = staged.api.succeeded(staged.approve(operation, "stage"))

    assert steps(ended) == [("test", "succeeded"), ("soak", "succeeded")]
    assert (staged.settings(), staged.settings("version")) == (["hello", "moin", "hello"], ["1.0.1"] * 3)
    staged.api.wait_for(staged.path, in_sync=True, counts={"in sync": 6})
    assert "applied already" in staged.api.post("/stacks", {"plan": plan["id"]}, 409)["detail"]

    again = staged.apply(web, staged.release("db"), stages=stages)
    assert (steps(again), staged.revisions()) == ([("test", "skipped"), ("soak", "skipped")], [1, 1, 1])


def test_a_broken_version_stops_in_the_first_stage_and_is_undone_newest_first(staged):
    staged.apply(staged.release("db"), staged.release("web", SERVING), stages=STAGES)
    changed = [
        staged.release("db", {"greeting": "new"}),
        staged.release("cache", needs=["db"]),
        staged.release("web", BROKEN, needs=["cache"], timeout="1s"),
        staged.release("last", needs=["web"]),
    ]

    failed = staged.fail(*changed, stages=STAGES, onFailure="rollback")

    assert f"Upgrade {staged.name}/web in the cluster default) failed. Not healthy" in failed["error"]
    assert steps(failed) == [("undo", "succeeded")]
    assert staged.states(failed) == ["undone"] * 3 + ["pending"] * 9
    assert [staged.revisions(name) for name in ("db", "cache", "web", "last")] == [
        [3, 1, 1],
        [0] * 3,
        [3, 1, 1],
        [0] * 3,
    ]
    assert staged.settings(name="db") == ["hello"] * 3
    assert "Request the rollout again" in staged.api.post(f"/operations/{failed['id']}/retry", status=409)["detail"]


def test_a_stage_that_failed_its_tests_is_tested_again_although_nothing_changes_there(staged):
    web, stages = staged.release("web", {"testImage": ""}), [{**STAGING, "tests": True}, PRODUCTION]
    assert "Test " in staged.fail(web, stages=stages)["error"]

    assert actions(staged.preview(web, stages=stages))[0] == ("default", "web", "unchanged")
    assert steps(staged.fail(web, stages=stages)) == [("test", "failed")]
    assert staged.revisions() == [1, 0, 0]


def test_a_stage_that_stops_being_healthy_in_its_soak_fails(staged, cluster):
    operation = staged.request(staged.release("web", SERVING), stages=[{**STAGING, "soak": "20s"}, PRODUCTION])
    staged.soaking(operation)
    (pod,) = cluster.api.items(pods := f"/api/v1/namespaces/{staged.name}/pods")
    restarted = {"containerStatuses": [{**pod["status"]["containerStatuses"][0], "restartCount": 1}]}
    cluster.api.patch(f"{pods}/{pod['metadata']['name']}/status", {"status": restarted})

    assert f"of {staged.name}/web in the cluster default restarted" in staged.api.finished(operation)["error"]
    assert staged.revisions() == [1, 0, 0]


def test_a_cluster_that_is_away_passes_no_soak(staged, server, tmp_path):
    us = staged.clusters["us"]
    with Proxy(us.api.server) as proxy:
        kubeconfig = write_kubeconfig(tmp_path / "far.json", us, proxy.url).read_text()
        server.api.post("/clusters", {"name": "far", "kubeconfig": kubeconfig}, 201)
        operation = staged.request(staged.release("web", SERVING), stages=[{"clusters": {"name": "far"}, "soak": "3s"}])
        began = staged.soaking(operation)
        proxy.go_down()
        eventually(lambda: "cannot be read" in server.api.get(f"/operations/{operation['id']}")["reason"])
        assert server.api.get(f"/rollouts/{operation['id']}")["healthy_since"] is None
        proxy.come_back()
        assert staged.soaking(operation) > began
        server.api.succeeded(operation)
        assert server.api.http.delete("/clusters/far").is_success


def test_a_later_stage_whose_release_has_changed_waits_with_the_new_diff(staged, repository):
    chart = repository.folder / "app-1.0.0.tgz"
    staged.apply(staged.release(), staged.release("still"), stages=STAGES)
    operation = staged.request(staged.release("web", {"greeting": "new"}), staged.release("still"), stages=GATED)
    staged.asking(operation, "stage")
    staged.helm("upgrade", "web", chart, "eu", greeting="hotfix")
    staged.helm("upgrade", "still", chart, "us", **holding("extra"))
    staged.approve(operation, "stage")

    eventually(lambda: staged.states(operation)[2:] == ["needs approval", "unchanged", "succeeded", "needs approval"])
    shown = staged.api.get(f"/rollouts/{operation['id']}")["releases"]
    assert "-greeting: hotfix" in shown[2]["plan"]["values_diff"]
    assert [(each["name"], each["action"]) for each in shown[5]["plan"]["changes"]] == [("extra", "delete")]
    assert staged.settings() == ["new", "hotfix", "new"]
    staged.approve(operation, "changed")
    eventually(lambda: "/still in the cluster us" in staged.asking(operation, "changed")["question"]["text"])
    staged.api.succeeded(staged.approve(operation, "changed"))
    assert staged.settings() == ["new"] * 3


def test_a_newer_rollout_replaces_one_that_waits_and_an_undo_ends_the_next(staged):
    staged.apply(staged.release(), stages=STAGES)
    older = staged.request(staged.release("web", {"greeting": "older"}), stages=GATED)
    staged.asking(older, "stage")
    newer = staged.request(staged.release("web", {"greeting": "newer"}), staged.release("db"), stages=GATED)
    assert staged.api.finished(older)["superseded_by_id"] == newer["id"]
    staged.asking(newer, "stage")
    assert staged.settings() == ["newer", "hello", "hello"]

    plan = staged.api.preview(f"/rollouts/{newer['id']}/undo")
    assert sorted(actions(plan)) == [("default", "db", "uninstall"), ("default", "web", "rollback")]
    staged.api.succeeded(staged.api.post(f"/rollouts/{newer['id']}/undo", {"plan": plan["id"]}))

    assert staged.api.finished(newer)["state"] == "cancelled"
    assert (staged.settings(), staged.revisions("db")) == (["older", "hello", "hello"], [0, 0, 0])
    assert staged.api.get(staged.path)["in_sync"] is False
    assert "has changed since" in staged.api.post(f"/rollouts/{older['id']}/undo", status=409)["detail"]


def test_a_rollback_names_the_replaced_rollout_whose_changes_stay(staged):
    staged.apply(staged.release(), stages=STAGES)
    web = staged.release("web", {"greeting": "older"})
    staged.asking(older := staged.request(web, stages=GATED), "stage")
    staged.asking(staged.request(web, stages=GATED), "stage")  # which changes nothing more

    failed = staged.fail(web, staged.release("db", BROKEN, timeout="1s"), stages=GATED, onFailure="rollback")

    assert failed["steps"][-1]["note"].endswith(f"undone. What the replaced operation {older['id']} has changed stays.")
    assert (staged.settings(), staged.revisions("db")) == (["older", "hello", "hello"], [0, 0, 0])
    staged.api.succeeded(staged.api.post(f"/rollouts/{older['id']}/undo"))
    assert staged.settings() == ["hello"] * 3


def test_a_promotion_keeps_each_clusters_values(staged, repository):
    for cluster in ("default", "eu"):
        staged.helm("install", "web", repository.folder / "app-1.0.0.tgz", cluster, greeting=cluster)
    asked = {"namespace": staged.name, "name": "web", "version": "1.1.0", "stages": STAGES}

    plan = staged.api.preview("/promotions", asked)
    assert (actions(plan), "not installed in us" in plan["notes"][0]) == (
        [("default", "web", "upgrade"), ("eu", "web", "upgrade")],
        True,
    )
    staged.api.succeeded(staged.api.post("/promotions", {**asked, "plan": plan["id"]}))

    assert (staged.settings(), staged.settings("version")) == (["default", "eu", None], ["1.1.0", "1.1.0", None])
    staged.api.succeeded(staged.api.post("/promotions", asked))
    assert staged.revisions() == [2, 2, 0]


def test_freezes_and_approval_rules_hold_for_each_namespace_that_it_reaches(staged, server):
    operator, web, scope = server.api_as("operator"), staged.release(), f"us/{staged.name}"
    freeze = staged.api.post("/freezes", {"reason": "Sale", "scope": scope}, 201)
    assert "Sale" in operator.post("/stacks", staged.document(web, stages=STAGES), 409)["detail"]
    staged.apply(web, stages=[STAGING])
    staged.api.http.delete(f"/freezes/{freeze['id']}")

    staged.api.post("/approval-rules", {"scope": scope}, 201)
    operation = operator.post("/stacks", staged.document(web, stages=STAGES))
    assert len(staged.asking(operation, "plan")["plan"]["releases"]) == 3
    operator.post(f"/operations/{operation['id']}/approve", status=403)
    held = staged.api.post("/tokens", {"name": "second", "role": "admin", "holder": "admin"}, 201)
    staged.api = Api(server.url, held["secret"])
    staged.api.succeeded(staged.approve(operation, "plan"))
    assert staged.revisions() == [1, 1, 1]


def test_clusters_go_one_at_a_time_and_an_undo_misses_none_that_came_since_its_plan(staged):
    operation = staged.request(staged.release(), stages=[STAGING, {**PRODUCTION, "approval": True}])
    staged.asking(operation, "stage")
    plan = staged.api.preview(undo := f"/rollouts/{operation['id']}/undo")
    staged.api.succeeded(staged.approve(operation, "stage"))

    _, eu, us = (
        staged.api.get(f"/operations/{each['operation_id']}")
        for each in staged.api.get(f"/rollouts/{operation['id']}")["releases"]
    )
    assert eu["finished_at"] <= us["created_at"]
    assert "has gone on since" in staged.api.post(undo, {"plan": plan["id"]}, 409)["detail"]

    narrowed = staged.preview(staged.release(clusters={"region": "eu"}), stages=[PRODUCTION], prune=True)
    assert sorted(action for *_, action in actions(narrowed)) == ["orphan", "orphan", "unchanged"]
    asking_more = staged.preview(staged.release(), stages=[{**STAGING, "soak": "1m"}, PRODUCTION])
    assert [stage["is_checked"] for stage in asking_more["stages"]] == [True, False]
