import shutil

import pytest

from project.common import yaml
from tests.modules_app.support import chart, enabled, hook, sets, writes
from tests.support.cluster import helm_binary
from tests.support.waiting import eventually

EVERY_BINDING = {"onStartup": 1, "beforeHelm": 1, "afterHelm": 1, "beforeDeleteHelm": 1, "afterDeleteHelm": 1}


@pytest.mark.parametrize("helm", [3, 4])
def test_a_module_is_installed_changed_and_uninstalled(platform, helm):
    platform.configure(myApp="fromConfig: 3\nlist: [config]", **{"global": "zone: config"})
    platform.start(
        chart("010-my-app"),
        {
            "modules/values.yaml": """
                global: {zone: root, region: root}
                myApp: {fromRoot: 1, fromModule: 1, fromConfig: 1, fromHook: 1, list: [root, root]}
                myAppEnabled: true
            """,
            "modules/010-my-app/values.yaml": "myApp: {fromModule: 2, fromConfig: 2}",
            "modules/010-my-app/hooks/all.sh": hook(**EVERY_BINDING),
            "modules/010-my-app/hooks/patch.sh": hook(sets("/myApp/fromHook", 4), beforeHelm=0),
        },
        QUARTERDECK_HELM=helm_binary(helm),
    )
    platform.module("my-app", enabled=True, phase="Ready", error="", hook_errors={})
    values = {
        "global": {"zone": "config", "region": "root", "enabledModules": ["my-app"]},
        "myApp": {"fromRoot": 1, "fromModule": 2, "fromConfig": 3, "fromHook": 4, "list": ["config"]},
    }
    assert platform.rendered("my-app") == values == platform.api.get("/modules/my-app/values")["values"]
    assert platform.runs()[-1]["values"] == values
    assert platform.runs()[-1]["config"] == {
        "global": {"zone": "config"},
        "myApp": {"fromConfig": 3, "list": ["config"]},
    }
    one_run = [("patch.sh", "beforeHelm"), ("all.sh", "beforeHelm"), ("all.sh", "afterHelm")]
    assert platform.order() == [("all.sh", "onStartup"), *one_run]

    platform.configure(myApp="fromConfig: 5")
    eventually(lambda: platform.rendered("my-app")["myApp"]["fromConfig"] == 5)
    platform.module("my-app")
    assert platform.revisions("my-app") == ["superseded", "deployed"]

    platform.configure(myAppEnabled="false")
    platform.module("my-app", "disabled", enabled=False, phase="Disabled")
    assert platform.releases() == []
    assert platform.rendered("my-app") is None
    assert platform.order()[4:] == [*one_run, ("all.sh", "beforeDeleteHelm"), ("all.sh", "afterDeleteHelm")]
    assert platform.api.get("/modules/my-app/values")["values"]["myApp"]["fromHook"] == 1


def test_modules_run_by_number_between_the_global_hooks(platform):
    platform.start(
        enabled("first", "second", "tenth"),
        {
            "global-hooks/global.sh": hook(onStartup=1, beforeAll=1, afterAll=1),
            "modules/10-tenth/hooks/tenth.sh": hook(beforeHelm=1),
            "modules/2-second/hooks/second.sh": hook(beforeHelm=1),
            "modules/first/hooks/first.sh": hook(beforeHelm=1),
        },
    )
    platform.settle()
    assert [module["name"] for module in platform.api.get("/modules")["items"]] == ["first", "second", "tenth"]
    assert platform.order() == [
        ("global.sh", "onStartup"),
        ("global.sh", "beforeAll"),
        *((f"{name}.sh", "beforeHelm") for name in ("first", "second", "tenth")),
        ("global.sh", "afterAll"),
    ]


def test_a_python_hook_runs_under_its_modules_venv_and_without_quarterdecks_secrets(platform):
    interpreter = hook('env > "$TREE/environment"', beforeHelm=1).replace("\n", "\nshift\n", 1)
    files = {"modules/a/hooks/venv/bin/python3": interpreter, "modules/a/hooks/deep/h.py": "#!/bin/false"}
    platform.start(enabled("a"), files, TZ="Asia/Tokyo")
    platform.module("a")
    environment = (platform.folder / "environment").read_text().splitlines()
    assert {f"PYTHONHOME={platform.folder}/modules/a/hooks/venv", "TZ=Asia/Tokyo"} < set(environment)
    assert [line for line in environment if line.startswith(("QUARTERDECK_", "DJANGO_"))] == []


def test_a_restart_runs_startup_hooks_again_but_makes_no_revision(platform):
    script = sets("/a/x", 1) + writes("VALUES_JSON_PATCH_PATH", {"op": "remove", "path": "/a/legacy"})
    files = {"modules/a/hooks/start.sh": hook(script, onStartup=1), "modules/a/values.yaml": "a: {legacy: 1}"}
    platform.start(chart("a"), enabled("a"), files)
    platform.module("a")
    platform.server.stop()
    platform.server.start()
    eventually(lambda: len(platform.runs()) == 2)
    platform.settle()
    assert platform.runs()[1]["values"]["a"] == {"x": 1}
    assert platform.revisions("a") == ["deployed"]

    platform.write(
        {"modules/a/hooks/start.sh": hook("# it used to set x", onStartup=1, kubernetes=[platform.watching()])}
    )
    eventually(lambda: len(platform.runs()) == 4)
    platform.settle()
    plan = platform.api.preview("/modules/a/run", {"afresh": True})
    assert platform.rendered("a")["a"] == {"legacy": 1, "x": 1}
    assert plan["notes"][0].endswith("again: /a/x.")
    platform.api.succeeded(platform.api.post("/modules/a/run", {"plan": plan["id"]}))
    assert platform.rendered("a")["a"] == {"legacy": 1}
    assert platform.order()[4:] == [("start.sh", "onStartup"), ("start.sh", "things")]


def test_enabled_scripts_see_earlier_modules_and_can_only_veto(platform):
    needs_base = """
        #!/bin/sh
        exec > "$MODULE_ENABLED_RESULT"
        if grep -q '"enabledModules": \\["base"' "$VALUES_PATH"; then echo true; else echo false; fi
        echo "base is off" > "$MODULE_ENABLED_REASON"
    """
    platform.start(
        enabled("base", "addition"),
        chart("2-addition"),
        {
            "modules/1-base/values.yaml": "",
            "modules/2-addition/enabled": needs_base,
            "modules/3-off/enabled": needs_base,
        },
    )
    platform.module("addition")
    platform.module("off", "disabled")
    platform.configure(baseEnabled="false")
    platform.module("addition", "disabled", reason="Disabled by its `enabled` script: base is off")
    assert platform.releases() == []


def test_a_config_patch_creates_the_config_map_before_helm_and_does_not_loop(platform):
    save = sets("/someModule/password", "hunter2-hunter2", "CONFIG_VALUES_JSON_PATCH_PATH")
    platform.start(
        chart("some-module"), enabled("someModule"), {"modules/some-module/hooks/a": hook(save, beforeHelm=1)}
    )
    platform.module("some-module")
    platform.configure(unrelated="kept")
    platform.notice("unrelated")
    platform.settle()
    assert yaml.load_mapping(platform.config["someModule"], "") == {"password": "hunter2-hunter2"}
    assert platform.rendered("some-module")["someModule"] == {"password": "hunter2-hunter2"}
    assert platform.revisions("some-module") == ["deployed"]
    assert len(platform.runs()) == 1

    viewer = platform.server.api_as("viewer")
    assert viewer.get("/modules/some-module/values")["values"]["someModule"]["password"].startswith("<secret:")
    viewer.get("/modules/some-module/values", 403, reveal=True)
    assert "hunter2" in platform.api.get("/modules/some-module/values", reveal=True)["values"]["someModule"]["password"]
    for operation in platform.operations():
        path = f"/operations/{operation['id']}"
        assert "hunter2" not in str([viewer.get(path), viewer.get(f"{path}/logs")])


def test_an_uninstall_that_nobody_asked_for_waits_for_approval(platform, tmp_path):
    platform.configure(aEnabled="true", bEnabled="true")
    platform.write(chart("a"), chart("b"), chart("stranger"))
    stranger = shutil.move(tmp_path / "modules/stranger", tmp_path / "stranger")
    platform.cluster.helm("install", "stranger", stranger, "--namespace", platform.namespace)
    platform.start()
    platform.module("a")
    platform.module("b")

    platform.cluster.kubectl("delete", "configmap", "addon-operator", "--namespace", platform.namespace)
    removal = platform.module("a", "needs approval")["operation_id"]
    platform.module("b", "needs approval")
    assert platform.api.get(f"/operations/{removal}")["plan"]["summary"]["delete"] == 1
    assert platform.releases() == ["a", "b", "stranger"]

    platform.api.post(f"/operations/{removal}/approve")
    platform.configure(bEnabled="true")
    platform.module("a", "disabled")
    platform.module("b")
    assert platform.releases() == ["b", "stranger"]

    shutil.rmtree(tmp_path / "modules/b")
    platform.module("b", "orphan")
    platform.settle()
    assert platform.releases() == ["b", "stranger"]


def test_a_bad_checkout_uninstalls_nothing(platform, tmp_path):
    needs_base = '#!/bin/sh\n(grep -q \'"base"\' "$VALUES_PATH" && echo true || echo false) > "$MODULE_ENABLED_RESULT"'
    names = ["dependent", "flagged", "rooted"]
    platform.start(
        enabled("rooted"),
        *map(chart, names),
        {
            "modules/0-base/values.yaml": "baseEnabled: true",
            "modules/dependent/values.yaml": "dependentEnabled: true",
            "modules/dependent/enabled": needs_base,
            "modules/flagged/values.yaml": "flaggedEnabled: false",
            "global-hooks/flag": hook(sets("/flaggedEnabled", True), onStartup=1),
        },
    )
    platform.settle()
    shutil.rmtree(tmp_path / "modules/0-base")
    platform.module("dependent", "needs approval")
    (tmp_path / "global-hooks/flag").chmod(0o644)
    (tmp_path / "modules/values.yaml").unlink()
    platform.module("flagged", "needs approval")
    platform.module("rooted", "needs approval")
    assert platform.releases() == names


def test_a_run_by_hand_is_previewed_and_restores_a_deleted_object_and_a_reload_runs_only_what_differs(platform):
    platform.start(chart("a"), enabled("a"))
    platform.module("a")
    platform.cluster.kubectl("delete", "configmap", "a", "--namespace", platform.namespace)
    plan = platform.api.preview("/modules/a/run")
    platform.server.api_as("viewer").post("/modules/a/run", status=403)
    platform.api.succeeded(platform.api.post("/modules/a/run", {"plan": plan["id"]}))
    assert platform.rendered("a")
    assert "stale" in platform.api.post("/modules/a/run", {"plan": plan["id"]}, 409)["detail"]

    def runs_of_a_reload():
        before = len(platform.operations(kind="module.run"))
        platform.api.succeeded(platform.api.post("/modules/global/run"))
        return len(platform.operations(kind="module.run")) - before

    assert runs_of_a_reload() == 0
    platform.delete("a")
    assert (runs_of_a_reload(), bool(platform.rendered("a"))) == (1, True)
    platform.cluster.helm("upgrade", "a", platform.folder / "modules/a", "--namespace", platform.namespace, "--set=x=1")
    assert (runs_of_a_reload(), "x" in platform.rendered("a")) == (1, False)


def test_a_text_that_ends_a_template_is_applied_as_a_preview_shows_it(platform):
    """The repeated `env` name makes the chart go through the post-renderer."""
    pod = {"containers": [{"name": "a", "image": "a", "env": [{"name": "A", "value": each} for each in "12"]}]}
    template = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": {"spec": pod}}
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}\ndata:\n  k: |\n    {{ quote 1 }}\n{{- /**/ -}}\n"
    files = {"modules/a/templates/text.yaml": text, "modules/a/templates/pod.yaml": yaml.dump(template)}
    platform.start(chart("a"), enabled("a"), files)
    platform.module("a")
    assert platform.cluster.config_map(platform.namespace, "text") == {"k": '"1"\n'}
    assert platform.api.preview("/modules/a/run")["changes"] == []
