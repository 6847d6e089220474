import json
from datetime import UTC, datetime

from tests.releases_app.releases.support import BOTH_HELMS, RAW
from tests.support.stateful import workload
from tests.support.waiting import eventually

PASSWORD = "planted-in-the-values"


def entries(shop, count):
    """Oldest first."""

    def listed():
        found = shop.api.get("/changes", namespace=shop.namespace, kind="release", since="1h")["items"]
        assert len(found) == count, found
        return found[::-1]

    return eventually(listed)


def revert(shop, entry):
    plan = shop.api.preview(f"/changes/{entry['id']}/revert")
    return plan, shop.api.succeeded(shop.api.post(f"/changes/{entry['id']}/revert", {"plan": plan["id"]}))


@BOTH_HELMS
def test_revisions_from_outside_are_listed_and_reverted_with_those_after_them(shop, server):
    shop.install({"greeting": "one"})
    shop.upgrade_with_cli(greeting="two", password=PASSWORD)
    shop.upgrade_with_cli(greeting="three")
    _, second, third = entries(shop, 3)

    assert (second["target"], second["source"]) == (f"release:default/{shop.namespace}/shop", "outside")
    assert "-greeting: one\n+greeting: two\n+password: <secret:" in second["diff"]
    assert PASSWORD not in json.dumps([second, third])
    seen = server.api_as("viewer").get(f"/changes/{second['id']}")
    assert (seen["diff"], seen["also_undoes"]) == (second["diff"], [third["id"]])
    planner = server.api_as("planner")
    assert planner.preview(f"/changes/{second['id']}/revert")["id"] == ""
    planner.post(f"/changes/{second['id']}/revert", status=403)

    plan, operation = revert(shop, second)

    assert f"also undoes 1 later change: {third['id']} (Upgrade" in plan["notes"][0]
    assert (shop.greeting, operation["kind"]) == ("one", "release.rollback")
    assert shop.api.get("/audit", q=f"Reverts change {second['id']}.")["count"] == 1
    rollback = entries(shop, 4)[-1]
    assert (rollback["source"], rollback["operation_id"]) == ("person", operation["id"])
    assert rollback["by"] == operation["requested_by"]
    shop.api.post(f"/changes/{third['id']}/revert", {"plan": plan["id"]}, 409)
    assert [each["can_revert"] for each in entries(shop, 4)] == [True, False, True, True]

    shop.helm("uninstall", "--keep-history")
    shop.helm("upgrade", shop.chart, "--install")  # which leaves the uninstalled revision `superseded`
    *_, uninstall, install = entries(shop, 6)
    assert (uninstall["title"].split()[0], "+  greeting: hello" in install["diff"]) == ("Uninstall", True)
    assert shop.api.preview(f"/changes/{install['id']}/revert")["kind"] == "release.uninstall"


def test_a_revert_obeys_freezes_and_approval_rules(shop, server):
    shop.install().upgrade_with_cli(greeting="two")
    shop.upgrade_with_cli(greeting="three")
    path, scope, operator = (
        f"/changes/{entries(shop, 3)[1]['id']}/revert",
        f"default/{shop.namespace}",
        server.api_as("operator"),
    )
    freeze = shop.api.post("/freezes", {"scope": scope, "reason": "Stocktaking"}, 201)
    assert "Stocktaking" in operator.post(path, status=409)["detail"]
    shop.api.http.delete(f"/freezes/{freeze['id']}")
    rule = shop.api.post("/approval-rules", {"scope": scope}, 201)

    waiting = shop.api.wait_for(f"/operations/{operator.post(path)['id']}", needs_approval=True)

    assert ("also undoes 1 later change" in waiting["plan"]["notes"][0], shop.greeting) == (True, "three")
    operator.post(f"/operations/{waiting['id']}/cancel")
    shop.api.http.delete(f"/approval-rules/{rule['id']}")


def test_an_install_and_an_uninstall_revert_each_other_until_the_records_are_gone(shop):
    shop.install()
    plan, removal = revert(shop, entries(shop, 1)[0])
    assert (shop.config_map(), plan["kind"]) == (None, "release.uninstall")

    install, uninstall = entries(shop, 2)
    assert (install["can_revert"], uninstall["operation_id"]) == (False, removal["id"])
    assert "-  greeting: hello" in uninstall["diff"]
    revert(shop, uninstall)
    assert shop.greeting == "hello"

    shop.helm("uninstall")
    found = entries(shop, 4)
    assert (found[-1]["title"], found[-1]["source"]) == (f"Uninstall {shop.namespace}/shop", "outside")
    assert "no longer keeps" in shop.api.post(f"/changes/{found[-1]['id']}/revert", status=409)["detail"]

    shop.install()  # its revision 1 is not the one that the first entry is about
    assert [each["can_revert"] for each in entries(shop, 5)] == [False, False, False, False, True]


def test_a_failure_and_a_turn_of_health_stand_beside_the_change_before_them(shop):
    shop.install({"raw": [workload(replicas=1)]}, RAW)
    shop.api.wait_for(shop.path, health="healthy")
    shop.apply(values={"greeting": "two", "raw": [workload(replicas=1)]})
    (stuck := workload(replicas=1, is_ready=False))["spec"] |= {"progressDeadlineSeconds": 1}
    shop.upgrade_with_cli(raw=[stuck])
    eventually(lambda: entries(shop, 3)[-1]["turns"])
    info = {"description": "Upgrade failed: no disk", "last_deployed": datetime.now(UTC).isoformat()}
    shop.write_record(4, "failed", shop.payload(3) | {"info": info})

    install, upgrade, harmful, failed = entries(shop, 4)

    assert (install["turns"], upgrade["turns"], upgrade["source"]) == ([], [], "person")
    assert "Deployment app: The rollout passed its deadline" in harmful["turns"][-1]["reason"]
    assert ("failed", "Upgrade failed: no disk") in [(each["health"], each["reason"]) for each in failed["turns"]]
