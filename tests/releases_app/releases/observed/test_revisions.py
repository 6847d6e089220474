import json

from releases_app.releases.observed import computed
from tests.releases_app.releases.observed.support import CHART, PASSWORD
from tests.support.files import write_files

CLASHES = {"gone": 1, "unset": None, "both": None, "scalar": 1, "table": {"a": 1}, "dropped": {"a": 1}, "filled": None}
OVER_CLASHES = {"gone": None, "new": None, "both": None, "scalar": {"a": None}, "table": 3, "dropped": None}
OVER_CLASHES |= {"filled": {"a": None}}
DEFAULTS = {**CLASHES, "nested": CLASHES, "untouched": CLASHES, "list": [None, {"a": None}], "password": PASSWORD}
SUPPLIED = {**OVER_CLASHES, "nested": OVER_CLASHES, "emoji": "⚓", "sub": {"size": None}}


def test_computed_values_equal_helms(shop, server):
    files = {
        "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0}]}",
        "values.yaml": json.dumps(DEFAULTS),
        "charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}",
        "charts/sub/values.yaml": "{size: 1, colour: red}",
    }
    shop.install(SUPPLIED, files)
    shop.upgrade_with_cli()
    route = f"{shop.path}/computed-values"

    for revision in (1, 2):
        printed = {}
        for shop.major in (3, 4):
            printed[shop.major] = json.loads(shop.helm("get values", "--all", f"--revision={revision}", "-ojson"))
        record = shop.payload(revision)
        assert computed.values(record.get("config", {}), record["chart"]["values"], 3) == printed[3]
        assert shop.api.get(route, revision=revision, reveal=True)["values"] == printed[4]
    viewer = server.api_as("viewer")
    assert viewer.get(route)["values"]["password"].startswith("<secret:")
    viewer.get(route, 403, reveal=True)
    viewer.get(route, 404, revision=9)


def test_hooks_and_the_diff_between_revisions(shop):
    shop.major = 3
    shop.install(files=CHART)
    newer = {
        "Chart.yaml": "{apiVersion: v2, name: shop, version: 2.0.0}",
        "values.yaml": CHART["values.yaml"].replace("80", "81"),
    }
    write_files(shop.chart, newer)
    shop.major = 4
    shop.upgrade_with_cli(greeting="ahoy", password="second-password")
    shop.api.wait_for(shop.path, revision=2, status="deployed")

    for revision in (1, 2):
        seed, check = shop.api.get(f"{shop.path}/hooks", revision=revision)["items"]
        assert (seed["events"], seed["weight"]) == (["pre-install", "pre-upgrade"], -5)
        assert (seed["delete_policies"], seed["last_run"]["phase"]) == (["before-hook-creation"], "succeeded")
        assert "seed: <secret:" in seed["manifest"]
        assert (check["events"], check["delete_policies"], check["last_run"]) == (["test"], ["hook-succeeded"], None)
    assert "seed-for-ahoy" in shop.api.get(f"{shop.path}/hooks", reveal=True)["items"][0]["manifest"]

    diff = shop.api.get(f"{shop.path}/diff")
    assert (diff["from_chart"], diff["to_chart"]) == ("shop 1.0.0", "shop 2.0.0")
    assert "+greeting: ahoy" in diff["values_diff"]
    assert "+version: 2.0.0" in diff["chart_diff"] and "+port: 81" in diff["defaults_diff"]
    assert [change["kind"] for change in diff["changes"]] == ["ConfigMap", "Deployment", "Secret", "Service"]
    assert [change["name"] for change in diff["hook_changes"]] == ["seed"]
    assert not [secret for secret in (PASSWORD, "second-password", "seed-for") if secret in str(diff)]
    assert "-greeting: ahoy" in shop.api.get(f"{shop.path}/diff", **{"from": 2, "to": 1})["values_diff"]
    shop.api.get(f"{shop.path}/diff", 404, to=7)
    shop.api.get(f"{shop.path}/diff", 422, to="last")

    shop.write_record(3, "failed", data={"release": "AAAA"})
    assert shop.api.get(f"{shop.path}/diff", 422)["type"].endswith("damaged-release")
    assert shop.api.get(f"{shop.path}/diff", to=2) == diff
    assert shop.api.get(f"{shop.path}/resources", revision=2)["count"] == 5
