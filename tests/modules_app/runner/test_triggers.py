"""What makes a module run again, and what does not."""

import json

from tests.modules_app.support import FAIL_UNTIL_FIXED, chart, enabled, hook, sets
from tests.support.custom_kinds import CRDS, definition
from tests.support.waiting import eventually


def copies_colours(path):
    """Sets the value at `path` to the colours of all watched objects."""
    patch = f'{{op: "add", path: "{path}", value: [.[-1].snapshots.things[].filterResult]}}'
    return f"""jq -c '{patch}' "$BINDING_CONTEXT_PATH" > "$VALUES_JSON_PATCH_PATH" """


def colours(platform, **options):
    return [platform.watching(jqFilter=".data.colour", includeSnapshotsFrom=["things"], **options)]


def test_an_event_that_changes_values_runs_its_module_and_no_other(platform):
    platform.put("one", colour="red")
    platform.start(
        enabled("a", "b"),
        chart("a"),
        {
            "modules/a/hooks/colours": hook(copies_colours("/a/colours"), kubernetes=colours(platform, queue="side")),
            "modules/b/hooks/bystander": hook(beforeHelm=1),
        },
    )
    platform.settle()
    assert platform.rendered("a")["a"] == {"colours": ["red"]}
    assert len(platform.operations(kind="module.run", target="module:a")) == 1

    platform.put("two", colour="blue")
    eventually(lambda: platform.rendered("a")["a"] == {"colours": ["red", "blue"]})
    platform.settle()
    assert platform.operations(kind="module.run")[0]["cause"] == "a/hooks/colours changed /a/colours."
    assert platform.revisions("a") == ["superseded", "deployed"]
    assert len(platform.runs("bystander")) == 1

    platform.write(
        {"modules/a/enabled": f'#!/bin/sh\n{FAIL_UNTIL_FIXED}echo true > "$MODULE_ENABLED_RESULT"', "fixed": ""}
    )
    eventually(lambda: platform.operations(kind="module.run")[0]["cause"] == "Its files changed.")
    platform.settle()
    (platform.folder / "fixed").unlink()
    platform.configure(bEnabled="true")  # a flag has every script asked
    platform.error_of("a", "no route")
    platform.delete("one")
    eventually(lambda: platform.api.get("/modules/a/values")["values"]["a"] == {"colours": ["blue"]})
    platform.write({"fixed": ""})
    eventually(lambda: platform.rendered("a")["a"] == {"colours": ["blue"]})


def test_global_hooks_reload_everything_and_can_enable_modules(platform):
    enables = """jq -c '{op: "add", path: "/extraEnabled", value: (.[-1].snapshots.things | length > 1)}' \\
        "$BINDING_CONTEXT_PATH" >> "$VALUES_JSON_PATCH_PATH" """
    platform.put("one", colour="red")
    platform.start(
        enabled("a"),
        chart("a"),
        chart("extra"),
        {
            "global-hooks/hooks/colours": hook(
                f"{copies_colours('/global/colours')}\n{enables}", kubernetes=colours(platform)
            ),
            "global-hooks/hooks/around": hook(beforeAll=1, afterAll=1),
            "global-hooks/hooks/late": hook(sets("/global/late", True), afterAll=2),
            "global-hooks/openapi/values.yaml": "properties: {colours: {type: array}, late: {type: boolean}}",
        },
    )
    eventually(lambda: (platform.rendered("a") or {}).get("global", {}).get("late"))
    platform.settle()
    assert [item["binding"] for item in platform.contexts("around")] == ["beforeAll", "afterAll"] * 2
    assert platform.runs("around")[0]["values"]["global"]["colours"] == ["red"]

    platform.put("two", colour="blue")
    platform.module("extra", reason="Enabled by a global hook.")
    platform.settle()
    expected = {"colours": ["red", "blue"], "late": True, "enabledModules": ["a", "extra"]}
    assert platform.rendered("a")["global"] == platform.rendered("extra")["global"] == expected

    runs, revisions = len(platform.runs("around")), platform.revisions("a")
    platform.api.succeeded(platform.api.post("/modules/global/run"))
    assert len(platform.runs("around")) == runs + 2
    assert platform.revisions("a") == revisions
    status = platform.api.http.get(f"{platform.server.url}status/converge").text
    assert status == "STARTUP_CONVERGE_DONE\nCONVERGE_WAIT_TASK\n"


def test_a_busy_global_hook_does_not_keep_the_last_module_from_running(platform):
    stamps = (
        """echo "{\\"op\\": \\"add\\", \\"path\\": \\"/global/n\\", \\"value\\": $$}" > "$VALUES_JSON_PATCH_PATH" """
    )
    clock = hook(stamps, schedule=[{"crontab": "* * * * * *", "queue": "clock"}])
    modules = {f"modules/{n}-m{n}/hooks/h{n}": hook("sleep 1", beforeHelm=1) for n in range(1, 4)}
    platform.start(enabled("m1", "m2", "m3"), modules, {"global-hooks/clock": clock})
    eventually(lambda: len(platform.runs("h3")) >= 2)
    assert platform.runs("h3")[1]["values"]["global"]["n"] != platform.runs("h3")[0]["values"]["global"].get("n")


def test_crds_come_before_any_hook_and_stay_and_a_chart_needs_no_chart_yaml(platform, cluster):
    group = f"{platform.namespace}.example.com"
    widget = f"apiVersion: {group}/v1\nkind: Widget\nmetadata: {{name: first}}"
    platform.start(
        enabled("user", "provider"),
        {
            "modules/1-user/hooks/h": hook(kubernetes=[{"kind": "Widget", "apiVersion": f"{group}/v1"}]),
            "modules/1-user/templates/widget.yaml": widget,
            "modules/2-provider/crds/widgets.yaml": json.dumps(definition(group)),
            "modules/2-provider/crds/doc-ru-widgets.yaml": "not: a CRD",
        },
    )
    platform.settle()
    assert all(operation["failures"] == 0 for operation in platform.operations())
    eventually(lambda: platform.events("h") == [("Added", "first")])
    (release,) = json.loads(cluster.helm("list", "--namespace", platform.namespace, "--output", "json"))
    assert release["chart"] == "user-0.2.0"
    platform.configure(providerEnabled="false")
    platform.module("provider", "disabled")
    assert cluster.api.get(f"{CRDS}/widgets.{group}")["metadata"]["labels"] == {"heritage": "addon-operator"}


def test_edits_to_a_folder_are_picked_up_and_only_real_changes_make_a_revision(platform):
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {size: '{{ .Values.a.size }}%s'}"
    platform.start(
        enabled("a"), {"modules/a/templates/a.yaml": template % "", "modules/a/values.yaml": "a: {size: 0755}"}
    )
    platform.module("a")
    assert platform.cluster.config_map(platform.namespace, "a") == {"size": "493"}

    platform.write({"modules/a/hooks/new": hook(sets("/a/unused", 1), onStartup=1, kubernetes=[platform.watching()])})
    eventually(lambda: len(platform.runs("new")) == 2)
    platform.settle()
    assert platform.revisions("a") == ["deployed"]

    platform.write({"modules/a/templates/a.yaml": template % " m"})
    (platform.folder / "modules/a/hooks/new").unlink()
    eventually(lambda: platform.cluster.config_map(platform.namespace, "a") == {"size": "493 m"})
    assert platform.api.get("/modules/a/values")["values"]["a"] == {"size": 493}
    assert platform.api.get("/queues")["items"] == []


def test_drift_is_shown_and_repaired_on_request_or_by_policy(platform, cluster):
    def edit(name):
        cluster.kubectl("patch", "configmap", name, "-n", platform.namespace, "-p", '{"data": {"values": "{}"}}')

    names = ("shown", "repaired", "deleted", "uninstalled", "resting")
    files = {"modules/repaired/module.yaml": "repairDrift: true"}
    platform.start(enabled(*names), files, *map(chart, names), QUARTERDECK_DRIFT_INTERVAL="1s")
    platform.settle()
    resting = platform.api.post("/modules/resting/settings", {"maintenance": True, "values": {"x": 1}})
    assert "not applied to resting" in platform.api.finished(resting)["error"]
    assert platform.rendered("resting")["resting"] == {}

    platform.delete("resting")
    edit("shown")
    edit("repaired")
    platform.delete("deleted")
    cluster.helm("uninstall", "uninstalled", "-n", platform.namespace)
    eventually(lambda: all(platform.rendered(name) for name in ("repaired", "deleted", "uninstalled")))
    platform.module("shown", "drifted")
    (found,) = platform.api.get("/modules/shown/drift")["items"]
    assert (found["name"], found["state"], found["paths"]) == ("shown", "edited", ["/data/values"])
    assert (platform.rendered("shown"), platform.rendered("resting")) == ({}, None)

    platform.api.succeeded(platform.api.post("/modules/shown/run"))
    platform.module("shown")
    assert platform.rendered("shown")
    platform.configure(restingMaintenance=None)
    eventually(lambda: (platform.rendered("resting") or {}).get("resting") == {"x": 1})
    absent = platform.metrics()["addon_operator_modules_absent_resources_total"]
    assert ({"module": "deleted"}, 1) in [(sample.labels, sample.value) for sample in absent]
