"""An installation's specs on the timeline, on a real API server."""

from releases_app.installations import crd
from tests.releases_app.installations.site import actions, manifest
from tests.support.waiting import eventually


def history(site, count):
    """Oldest first."""

    def complete():
        found = site.api.get("/changes", kind="installation", namespace=site.namespace)["items"]
        assert len(found) == count, found
        return found[::-1]

    return eventually(complete)


def revert(entry):
    return f"/changes/{entry['id']}/revert"


def with_password(password, shards=1):
    return manifest(shards, 1, configuration={"users": {"ada/password": password}})


def test_a_completed_rollout_is_undone_and_the_loss_of_its_shard_waits(site):
    operation = site.roll_out(first := with_password("correct horse"))
    site.kubectl_apply(with_password("correct horse", shards=2))
    site.reaches("Completed")
    site.roll_out(with_password("battery staple", shards=2))
    created, sharded, renewed = history(site, 3)

    assert [(each["source"], each["by"]) for each in (created, sharded, renewed)] == [
        ("person", operation["requested_by"]),
        ("outside", "kubectl"),
        ("person", operation["requested_by"]),
    ]
    assert (created["title"], created["operation_id"]) == ("Created", operation["id"])
    assert sharded["title"] == "Changed configuration.clusters.0.layout.shardsCount"
    assert renewed["diff"].count("ada/password: <secret:") == 2
    plan = site.api.preview(revert(sharded))
    assert (actions(plan)["1-0"], len(plan["losses"])) == ("remove", 1)
    assert f"also undoes 1 later change: {renewed['id']}" in " ".join(plan["notes"])
    assert not [word for word in ("horse", "staple") if word in str([plan, created, renewed])]

    site.api.post(revert(sharded), {"plan": plan["id"], "ask_about_losses": True})
    waiting = site.awaiting_approval()
    assert len(site.uids("PersistentVolumeClaim")) == 2
    site.api.succeeded(site.steer(waiting, "approve"))
    assert (site.resource()["spec"], list(site.uids("StatefulSet"))) == (first["spec"], ["chi-db-main-0-0"])
    assert [each["can_revert"] for each in history(site, 4)] == [True, False, True, True]


def test_a_creation_and_a_deletion_are_reverted_and_no_edit_is_missed(site):
    site.kubectl_apply(manifest(1, 1))
    for task in "abc":
        last = site.kubectl_apply(manifest(1, 1, taskID=task))
    site.reaches("Completed")
    created, *edits = history(site, 4)
    assert [each["diff"].count(f"+  taskID: {task}") for each, task in zip(edits, "abc", strict=True)] == [1, 1, 1]

    plan = site.api.preview(revert(created))
    asker = site.api.post(revert(created), {"plan": plan["id"]})["requested_by"]
    site.api.succeeded(site.steer(site.awaiting_approval(), "approve"))
    eventually(lambda: history(site, 5)[-1]["can_revert"])
    *earlier, deleted = history(site, 5)
    assert (deleted["title"], deleted["by"], site.resource()) == ("Deleted", asker, None)
    assert {each["obstacle"] for each in earlier} == {"It has been deleted since."}

    plan = site.api.preview(revert(deleted))
    assert "does not come back" in plan["notes"][0]
    site.api.succeeded(site.api.post(revert(deleted), {"plan": plan["id"]}))
    assert site.resource()["spec"] == last["spec"]
    assert "created again" in history(site, 6)[4]["obstacle"]
    site.cluster.api.delete(crd.path(site.namespace, "db"))
    assert history(site, 7)[-1]["source"] == "outside"
