"""A dogu's specs on the timeline, on a real API server with pods that run."""

import pytest

from tests.releases_app.dogus.estate import V1, V2, opened
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def estate(real_cluster, serve_for_module, tmp_path_factory):
    with opened(real_cluster, serve_for_module, tmp_path_factory.mktemp("dogus")) as estate:
        estate.create(estate.publish("wiki", HealthChecks=[]))
        estate.publish("wiki", V2, HealthChecks=[])
        estate.installed("wiki")
        yield estate
        assert "Traceback" not in estate.server.output


def latest(estate, title):
    def found():
        entry = estate.api.get("/changes", kind="dogu", limit=1)["items"][0]
        assert entry["title"] == title, entry
        return entry

    return eventually(found)


def revert(entry):
    return f"/changes/{entry['id']}/revert"


def apply(estate, entry, **body):
    plan = estate.api.preview(revert(entry), body)
    estate.api.succeeded(estate.api.post(revert(entry), {"plan": plan["id"]}))
    return plan


def test_a_stop_and_a_suspension_are_reverted_by_an_adjustment(estate):
    estate.cluster.kubectl("patch", "dogu/wiki", "-n", estate.namespace, "--type=merge", '-p={"spec":{"stopped":true}}')
    estate.reaches("wiki", "stopped")
    stopped = latest(estate, "Changed stopped")
    assert stopped["by"] == "kubectl-patch"
    estate.edit("wiki", pauseReconciliation=True)
    estate.reaches("wiki", "suspended")
    latest(estate, "Changed pauseReconciliation")

    plan = apply(estate, stopped)

    assert (plan["kind"], plan["notes"][-1]) == ("dogu.adjust", "The dogu is started.")
    assert [each["kind"] for each in plan["changes"]] == ["Dogu", "Deployment"]
    assert "also undoes 1 later change" in plan["notes"][0]
    assert estate.find("dogus", "wiki")["spec"] == {"name": "official/wiki", "version": V1}
    started = latest(estate, "Changed pauseReconciliation, stopped")
    assert started["source"] == "person"
    estate.installed("wiki")

    ended = estate.api.finished(estate.api.post(revert(started), {}))
    assert (ended["state"], "Saved, but not applied: spec.stopped" in ended["error"]) == ("failed", True)
    estate.edit("wiki", pauseReconciliation=None, stopped=None)
    estate.installed("wiki")


def test_the_revert_of_an_upgrade_is_a_downgrade_which_takes_an_admins_override(estate):
    estate.edit("wiki", upgradeConfig={"forceUpgrade": True})
    latest(estate, "Changed upgradeConfig")
    estate.api.succeeded(estate.api.post(estate.route("wiki", "upgrade"), {"version": V2}))
    upgraded = latest(estate, f"Changed the version from {V1} to {V2}")

    assert "forceUpgrade" in estate.api.post(revert(upgraded), {}, 409)["detail"]
    overrides = {"no-downgrade": "It has no data."}
    estate.server.api_as("operator").post(revert(upgraded), {"overrides": overrides}, 403)
    assert estate.find("dogus", "wiki")["spec"]["version"] == V2
    apply(estate, upgraded, overrides=overrides)
    estate.installed("wiki", V1)


def test_a_deletion_that_nothing_watched_is_found_and_reverted(estate):
    estate.server.stop()
    estate.cluster.api.patch(estate.path("dogus", "wiki"), {"metadata": {"finalizers": None}})
    estate.cluster.api.delete(estate.path("dogus", "wiki"))
    estate.cluster.kubectl("delete", "deployment,service", "wiki", "-n", estate.namespace, "--ignore-not-found")
    estate.server.start()

    assert apply(estate, latest(estate, "Deleted"))["kind"] == "dogu.install"
    estate.installed("wiki")
    apply(estate, latest(estate, "Created"))
    assert (estate.find("dogus", "wiki"), latest(estate, "Deleted")["source"]) == (None, "person")
