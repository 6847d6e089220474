"""The core paths, under each major version of Helm."""

from tests.releases_app.releases.support import BOTH_HELMS, RELEASES, actions
from tests.support.waiting import eventually

pytestmark = BOTH_HELMS


def test_a_release_is_previewed_upgraded_and_rolled_back_and_the_cli_carries_on(shop):
    shop.install({"greeting": "ahoy"})
    before = shop.cluster.api.items(shop.secrets)

    plan = shop.preview(values="greeting: moin\nimage: web:2\nbanner: false\nextra: true")

    assert actions(plan) == {"banner": "delete", "extra": "create", "settings": "update", "web": "update"}
    assert plan["summary"] == {"create": 1, "update": 2, "delete": 1, "keep": 0, "restart": 1, "unchanged": 0}
    changes = {change["name"]: change for change in plan["changes"]}
    assert [name for name, change in changes.items() if change["restarts"]] == ["web"]
    assert "-  greeting: ahoy\n+  greeting: moin" in changes["settings"]["diff"]
    assert "+image: web:2" in plan["values_diff"]
    assert (shop.cluster.api.items(shop.secrets), shop.greeting, shop.config_map("extra")) == (before, "ahoy", None)

    upgraded = shop.apply(plan=plan["id"])

    assert upgraded["plan"]["changes"] == plan["changes"]
    assert (shop.greeting, shop.config_map("banner"), shop.config_map("extra")) == ("moin", None, {})
    listed = shop.api.get(shop.path)
    assert (listed["revision"], listed["chart_version"], listed["app_version"]) == (2, "1.0.0", "1.10")

    plan = shop.preview("rollback")
    assert (plan["from_revision"], plan["to_revision"], actions(plan)["extra"]) == (2, 1, "delete")
    shop.apply("rollback", plan=plan["id"])

    assert (shop.greeting, shop.config_map("banner"), shop.config_map("extra")) == ("ahoy", {}, None)
    history = [(row["revision"], row["status"]) for row in shop.api.get(f"{shop.path}/history")["items"]]
    assert history == [(3, "deployed"), (2, "superseded"), (1, "superseded")]
    assert shop.cluster.history(shop.namespace, shop.name) == history[::-1]

    shop.upgrade_with_cli(greeting="salut")
    shop.api.wait_for(shop.path, revision=4, status="deployed")
    assert shop.greeting == "salut"
    described = {row["revision"]: row["description"] for row in shop.api.get(f"{shop.path}/history")["items"]}
    assert described[3] == f"Rollback to 1 by {upgraded['requested_by']} in Quarterdeck"
    shop.helm("uninstall")
    eventually(lambda: shop.api.get(RELEASES, namespace=shop.namespace)["count"] == 0)
    assert "There is no release" in shop.api.get(shop.path, 404)["detail"]


def test_values_keep_their_meaning_and_can_be_emptied(shop):
    shop.install({"greeting": "ahoy"})
    first = 'probe: {word: "on", switch: on, mode: 0755, text: "0755", face: 🚀 é, dropped: null, order: 1}'
    second = 'probe:\r\n  order: 2\r\n  odd: "\\x85\\u2028\\x7f\\0"\r\n  lines: |\r\n    a\r\n    b\r\n'
    expected = {"word": "on", "switch": True, "mode": 493, "text": "0755", "face": "🚀 é", "order": 2}
    expected |= {"odd": "\x85\u2028\x7f\0", "lines": "a\nb\n"}

    shop.apply(values=f"\ufeff{first}\r\n---\r\n{second}")

    assert shop.probe == {**expected, "kept": 1}
    assert shop.api.get(f"{shop.path}/values")["values"] == {"probe": {**expected, "dropped": None}}
    assert shop.preview()["changes"] == []

    for nothing in ("", " \r\n", "# nothing\n", "\ufeff---\n"):
        assert "write `{}`" in shop.request(status=422, values=nothing)["detail"]
    shop.apply(values="{}")

    assert (shop.greeting, shop.probe) == ("hello", {"kept": 1, "dropped": 2})


def test_a_pending_release_can_still_be_previewed(shop):
    shop.install()
    shop.write_record(2, "pending-upgrade", shop.payload(1))

    plan = shop.preview(values={"greeting": "moin"})

    assert actions(plan) == {"settings": "update"}
    assert plan["notes"] == ["Revision 2 is pending-upgrade. This change waits until that lock is gone."]
