"""A save succeeds only once its settings are in force, and a module says why they are not."""

import json
import shutil

import pytest

from tests.modules_app.support import FAIL_UNTIL_FIXED, Platform, chart, enabled, hook, loading, sets
from tests.releases_app.releases.support import actions
from tests.support.stateful import workload
from tests.support.waiting import eventually

NEEDS_IMAGE = '{{ if eq .Values.global.image "" }}{{ fail "an image is needed" }}{{ end }}'
WITH_GATEWAY = """#!/bin/sh
jq '.global.enabledModules | any(. == "gateway")' "$VALUES_PATH" >"$MODULE_ENABLED_RESULT"
"""
SLOW_ON_REQUEST = """#!/bin/sh
while [ -e "$TREE/slow" ]; do sleep 0.1; done
echo true >"$MODULE_ENABLED_RESULT"
"""
GENERATES = """jq -e .patched.key "$VALUES_PATH" ||
  echo "{\\"op\\": \\"add\\", \\"path\\": \\"/patched/key\\", \\"value\\": \\"k$$\\"}" >>"$VALUES_JSON_PATCH_PATH"
"""
GATE = {"quarterdeck.io/upgrade": "gate: {timeout: 2s, stableFor: 0}"}
PLAIN = ("first", "second", "kept", "patched", "stopping", "commented", "ported", "bare")


@pytest.fixture(scope="module")
def platform(tmp_path_factory, cluster, serve_for_module):
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "in-force"}})
    platform = Platform(tmp_path_factory.mktemp("tree"), cluster, "in-force", serve_for_module)
    platform.start(
        *(chart(name, NEEDS_IMAGE * (name in ("first", "second"))) for name in (*PLAIN, "base", "needy", "guarded")),
        chart("010-gateway"),
        chart("020-page"),
        {
            "modules/values.yaml": "global: {image: a}\n"
            + enabled(*PLAIN, "gateway", "page", "guarded")["modules/values.yaml"],
            "modules/020-page/enabled": WITH_GATEWAY,
            "modules/kept/enabled": SLOW_ON_REQUEST,
            "modules/needy/module.yaml": "requires: [base]",
            "modules/patched/hooks/h": hook(
                sets("/patched/size", 1) + sets("/patched/more", 1) + GENERATES, beforeHelm=1
            ),
            "modules/stopping/hooks/h": hook(f'[ ! -e "$TREE/broken" ] || {{ {FAIL_UNTIL_FIXED}}}', beforeHelm=1),
            "modules/ported/hooks/discover.go": "package hooks",
            "modules/guarded/module.yaml": "guarded: true",
            "modules/guarded/Chart.yaml": json.dumps({"name": "guarded", "version": "1.0.0", "annotations": GATE}),
            "modules/guarded/templates/app.yaml": "{{ .Values.guarded.app | toJson }}",
            "modules/guarded/values.yaml": json.dumps({"guarded": {"app": workload(replicas=1)}}),
        },
    )
    platform.settle()
    yield platform
    cluster.api.delete("/api/v1/namespaces/in-force")


def saved(platform, name, **body):
    return platform.api.finished(platform.api.post(f"/modules/{name}/settings", body))


def not_applied(platform, name, **body):
    ended = saved(platform, name, **body)
    assert ended["state"] == "failed" and ended["error"].startswith("The settings are saved, but "), ended
    return ended["error"]


def test_global_settings_that_break_modules_fail_and_name_them(platform):
    plan = platform.api.preview("/modules/global/settings", {"values": {"image": ""}})
    assert [each["id"] for each in plan["refusals"]] == ["Module/first", "Module/second"]

    assert "first, second are failing" in not_applied(platform, "global", values={"image": ""})
    assert saved(platform, "global", values={})["state"] == "succeeded"


def test_a_save_follows_a_guarded_module_through_its_gate(platform):
    assert platform.api.get(f"/clusters/default/releases/{platform.namespace}/guarded")["gate"] == "passed"

    assert "Not healthy" in not_applied(platform, "guarded", values={"app": workload(replicas=1, is_ready=False)})
    platform.module("guarded", "rolled back")
    assert saved(platform, "guarded", values={})["state"] == "succeeded"


def test_a_save_during_maintenance_is_not_applied_until_that_ends(platform):
    assert saved(platform, "kept", maintenance=True)["state"] == "succeeded"
    assert "maintenance" in platform.module("kept")["attention"]

    assert "in maintenance" in not_applied(platform, "kept", values={"size": 2})
    platform.module("kept", "not applied")
    assert saved(platform, "kept", maintenance=False)["state"] == "succeeded"
    assert (platform.module("kept")["attention"], platform.rendered("kept")["kept"]) == ("", {"size": 2})


def test_a_setting_that_a_patch_hides_is_not_applied_until_the_hook_stops_writing_it(platform):
    key = platform.rendered("patched")["patched"]["key"]
    assert "patched/hooks/h sets /size" in not_applied(platform, "patched", values={"size": 2})
    platform.module("patched", "not applied")

    with loading(platform.api):
        platform.write({"modules/patched/hooks/h": hook(GENERATES, beforeHelm=1)})

    platform.module("patched", attention="")
    assert platform.rendered("patched")["patched"] == {"size": 2, "key": key}


def test_a_module_whose_requirement_is_disabled_waits_and_says_so(platform):
    plan = platform.api.preview("/modules/needy/enable")
    assert (plan["changes"], "needy will wait" in " ".join(plan["notes"])) == ([], True)

    assert "requires base" in not_applied(platform, "needy", enabled=True)
    assert "requires base" in platform.module("needy", "waiting")["attention"]
    assert "needy will wait" in platform.api.preview("/modules/needy/run")["notes"][0]
    assert actions(platform.api.preview("/modules/base/enable")) == {"base": "create", "needy": "create"}
    assert saved(platform, "base", enabled=True)["state"] == "succeeded"
    platform.module("needy", attention="")


def test_what_goes_with_a_module_is_shown_and_maintenance_leaves_a_release_alone(platform):
    assert actions(platform.api.preview("/modules/gateway/disable")) == {"page": "delete", "gateway": "delete"}
    saved(platform, "page", maintenance=True)
    plan = platform.api.preview("/modules/gateway/disable")
    assert actions(plan) == {"gateway": "delete"} and "page is in maintenance" in " ".join(plan["notes"])

    platform.api.finished(platform.api.post("/modules/gateway/disable", {"plan": plan["id"]}))

    assert "still installed" in platform.module("page", "waiting")["attention"]
    assert {"page", "gateway"} & set(platform.releases()) == {"page"}
    assert saved(platform, "page", maintenance=False)["state"] == "succeeded"
    assert "page" not in platform.releases()


def test_a_failing_module_that_is_paused_or_cancelled_says_how_to_go_on(platform):
    api = platform.api
    (platform.folder / "broken").touch()
    run = api.post("/modules/stopping/run")["id"]
    platform.module("stopping", "failing")

    api.post(f"/operations/{run}/pause")
    assert f"Resume operation {run}" in platform.module("stopping", "paused")["attention"]
    api.post(f"/operations/{run}/cancel")
    assert "run the module again" in platform.module("stopping", "stopped")["attention"]
    (platform.folder / "broken").unlink()
    api.succeeded(api.post("/modules/stopping/run"))


def test_a_save_whose_converge_is_cancelled_is_not_applied_until_a_reload(platform):
    api = platform.api
    (platform.folder / "slow").touch()
    save = api.post("/modules/kept/settings", {"values": {"size": 3}})
    (converge,) = eventually(lambda: [each for each in platform.operations() if each["parent_id"] == save["id"]])
    api.wait_for(f"/operations/{converge['id']}", state="running")

    api.post(f"/operations/{converge['id']}/cancel")

    assert f"Operation {converge['id']} was stopped" in api.finished(save)["error"]
    assert "reload all" in platform.module("kept", "not applied")["attention"]
    api.post("/modules/kept/run", status=409)
    (platform.folder / "slow").unlink()
    plan = api.preview("/modules/global/run")
    assert actions(plan) == {"kept": "update"}
    api.succeeded(api.post("/modules/global/run", {"plan": plan["id"]}))
    assert (platform.module("kept")["attention"], platform.rendered("kept")["kept"]) == ("", {"size": 3})


def test_a_save_keeps_comments_and_order_and_refuses_empty_text(platform):
    typed = "# why\nsize: 1  # small\nname: a\n"
    saved(platform, "commented", values=typed)

    saved(platform, "commented", values={"name": "a", "size": 2})

    assert platform.config["commented"] == typed.replace("1", "2")
    assert "write `{}`" in platform.api.post("/modules/commented/settings", {"values": ""}, 422)["detail"]


def test_go_hooks_are_pointed_out_on_their_module(platform):
    module = platform.module("ported")

    assert "discover.go is a Go hook" in module["warnings"][0] == module["attention"]


def test_a_module_whose_chart_is_gone_applies_no_settings(platform):
    with loading(platform.api):
        shutil.rmtree(platform.folder / "modules/bare/templates")
        (platform.folder / "modules/bare/Chart.yaml").unlink()

    assert "Its chart is gone" in not_applied(platform, "bare", values={"size": 2})
