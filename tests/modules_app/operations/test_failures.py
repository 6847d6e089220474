"""Whatever is wrong with one module stays with that module."""

import pytest

from tests.modules_app.support import FAIL_UNTIL_FIXED, chart, enabled, hook, sets
from tests.support.waiting import eventually


def test_a_failing_hook_backs_off_alone_and_holds_only_what_requires_it(platform):
    platform.start(
        chart("010-a"),
        chart("020-b"),
        chart("030-c"),
        enabled("a", "b", "c"),
        {
            "modules/010-a/hooks/start.sh": hook(onStartup=1),
            "modules/010-a/hooks/vault.sh": hook(FAIL_UNTIL_FIXED, beforeHelm=1),
            "modules/030-c/module.yaml": "requires: [a]",
        },
    )
    platform.module("b")
    error = "010-a/hooks/vault.sh exited with code 1: no route to the vault"
    failing = platform.module("a", "failing", error=error, hook_errors={"010-a/hooks/vault.sh": error})
    platform.module("c", "waiting")
    eventually(lambda: len(platform.runs("vault.sh")) >= 2)
    assert platform.releases() == ["b"]
    assert platform.api.http.get(f"{platform.server.url}readyz").status_code == 200

    platform.write({"fixed": ""})
    platform.module("a", hook_errors={}, error="", operation_id=failing["operation_id"])
    platform.module("c")
    assert len(platform.runs("start.sh")) == 1


def test_strict_order_holds_later_modules_back(platform):
    hooks = {
        "modules/1-a/hooks/a.sh": hook(FAIL_UNTIL_FIXED, beforeHelm=1),
        "modules/2-b/hooks/b.sh": hook(beforeHelm=1),
    }
    platform.start(enabled("a", "b"), hooks, QUARTERDECK_STRICT_ORDER="true")
    eventually(lambda: len(platform.runs("a.sh")) >= 2)
    assert platform.runs("b.sh") == []
    platform.write({"fixed": ""})
    platform.module("b")


def test_disabling_a_module_whose_template_fails_ends_its_retries_and_uninstalls_it(platform):
    failing = '{{ if .Values.a.broken }}{{ fail "the licence has expired" }}{{ end }}'
    platform.start(chart("a", failing), enabled("a"), {"modules/a/hooks/bye.sh": hook(afterDeleteHelm=1)})
    platform.module("a")
    platform.configure(a="broken: true")
    run = platform.error_of("a", "the licence has expired")["operation_id"]
    eventually(lambda: platform.api.get(f"/operations/{run}")["failures"] >= 2)
    platform.configure(aEnabled="false")
    platform.module("a", "disabled", error="")
    platform.settle()
    assert platform.releases() == []
    assert platform.order() == [("bye.sh", "afterDeleteHelm")]


def test_a_broken_config_map_key_leaves_the_last_good_values_in_force(platform):
    platform.configure(a="size: 1", b="size: 1", **{"global": "zone: one"})
    platform.start(chart("a"), chart("b"), enabled("a", "b"))
    platform.settle()
    platform.configure(a="size: [2", b="size: 2", bEnable="false", **{"global": "- zone"})
    platform.error_of("a", f"ConfigMap {platform.namespace}/addon-operator, key a, line 2, column 1")
    platform.notice("key global must be a mapping")
    platform.notice("bEnable (did you mean bEnabled?)")
    eventually(lambda: platform.rendered("b")["b"] == {"size": 2})
    assert platform.rendered("b")["global"]["zone"] == "one"
    assert platform.api.get("/modules/a/values")["values"]["a"] == platform.rendered("a")["a"] == {"size": 1}

    platform.configure(a="size: 3", aEnabled="nope")
    platform.error_of("a", 'key aEnabled must be "true" or "false"')
    platform.configure(aEnabled="True")
    eventually(lambda: platform.rendered("a")["a"] == {"size": 3})


def test_each_kind_of_bad_module_names_its_cause(platform):
    counts = (
        """echo "{\\"op\\": \\"add\\", \\"path\\": \\"/restless/n\\", \\"value\\": $$}" > "$VALUES_JSON_PATCH_PATH" """
    )
    cases = {
        "yaml": ("values.yaml", "yaml:\n\tsize: 1", "yaml/values.yaml, line 2, column 1"),
        "config": ("hooks/h", hook(beforeHelms=1), "beforeHelms"),
        "crlf": ("hooks/h", hook(beforeHelm=1).replace("\n", "\r\n").encode(), "Windows (CRLF) line endings"),
        "hangs": ("hooks/h", hook("sleep 600 & setsid sleep 600 & wait", beforeHelm=1), "did not finish within 3 s"),
        "floods": ("hooks/h", hook("yes", beforeHelm=1), "printed over 8 MiB"),
        "garbles": ("hooks/h", hook('echo "{op" > "$VALUES_JSON_PATCH_PATH"', beforeHelm=1), "is not JSON at line 1"),
        "trespasses": ("hooks/h", hook(sets("/global/x", 1), beforeHelm=1), "/global/x is outside the values"),
        "parentless": ("hooks/h", hook(sets("/parentless/a/b", 1), beforeHelm=1), "its parent does not exist"),
        "restless": ("hooks/h", hook(counts, afterHelm=1), "runs in a row: /restless/n"),
        "mute": ("enabled", "#!/bin/sh\n", "mute/enabled must write true or false"),
        "inert": ("enabled", "true", "not executable"),
    }
    files = {f"modules/{name}/{path}": content for name, (path, content, _) in cases.items()}
    files["modules/Bad_Name/values.yaml"] = ""
    platform.start(files, chart("9-sound"), enabled(*cases, "sound"), QUARTERDECK_HOOK_TIMEOUT="3s")
    platform.module("sound")
    for name, (_, _, cause) in cases.items():
        platform.error_of(name, cause)
    platform.error_of("Bad_Name", "lower-case letters, digits and dashes")


def test_helm_killed_in_an_upgrade_or_an_uninstall_is_finished_after_a_restart(platform):
    gate = """---
{{- if .Values.a.migrate }}
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  suspend: {{ empty (lookup "v1" "ConfigMap" .Release.Namespace "go-ahead") }}
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: sandbox.test/busybox:1}]}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}}
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: sandbox.test/busybox:1}]}}
"""

    def crash(command):
        platform.server.processes(f"helm {command}")[-1].kill()
        platform.server.kill()

    platform.start(chart("a", gate), enabled("a"))
    platform.module("a")
    platform.configure(a="migrate: true")
    eventually(lambda: platform.revisions("a")[-1] == "pending-upgrade")
    crash("upgrade")
    platform.cluster.kubectl("create", "configmap", "go-ahead", "--namespace", platform.namespace)
    platform.server.start()
    eventually(lambda: platform.rendered("a")["a"] == {"migrate": True}, 90)
    platform.settle()
    assert platform.revisions("a") == ["superseded", "failed", "deployed"]

    job = f"/apis/batch/v1/namespaces/{platform.namespace}/jobs/farewell"
    platform.configure(aEnabled="false")
    first = eventually(lambda: platform.cluster.api.find(job))["metadata"]["uid"]
    crash("uninstall")
    platform.server.start()
    eventually(lambda: (platform.cluster.api.find(job) or {"metadata": {"uid": first}})["metadata"]["uid"] != first, 90)
    platform.cluster.api.patch(job, {"spec": {"suspend": False}})
    platform.module("a", "disabled")
    assert platform.releases() == []


@pytest.mark.parametrize("event", ["pre-install", "post-install"])
def test_an_install_that_was_cut_short_in_its_hook_runs_the_hook_again(platform, event):
    prepare = """---
apiVersion: batch/v1
kind: Job
metadata: {name: prepare, annotations: {helm.sh/hook: EVENT}}
spec:
  suspend: {{ empty (lookup "v1" "ConfigMap" .Release.Namespace "go-ahead") }}
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: sandbox.test/busybox:1}]}}
"""
    job = f"/apis/batch/v1/namespaces/{platform.namespace}/jobs/prepare"
    platform.start(chart("a", prepare.replace("EVENT", event)), enabled("a"))
    eventually(lambda: platform.cluster.api.find(job))
    platform.cluster.kubectl("create", "configmap", "go-ahead", "--namespace", platform.namespace)

    platform.server.processes("helm install")[-1].kill()

    platform.module("a")
    assert platform.revisions("a") == ["failed", "deployed"]
    assert platform.cluster.api.get(job)["status"].get("succeeded") == 1


def test_a_guarded_module_is_installed_again_over_the_history_of_an_uninstalled_release(platform):
    platform.write(chart("a"))
    for verb in (["install", "a", platform.folder / "modules/a"], ["uninstall", "a", "--keep-history"]):
        platform.cluster.helm(*verb, "--namespace", platform.namespace)
    platform.cluster.kubectl("create", "configmap", "hold", "--namespace", platform.namespace)
    job = """---
apiVersion: batch/v1
kind: Job
metadata: {name: prepare, annotations: {helm.sh/hook: pre-install}}
spec:
  suspend: {{ not (empty (lookup "v1" "ConfigMap" .Release.Namespace "hold")) }}
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: sandbox.test/busybox:1}]}}
"""
    platform.start(chart("a", job), {"modules/a/module.yaml": "guarded: true"}, enabled("a"))
    eventually(lambda: platform.cluster.api.find(f"/apis/batch/v1/namespaces/{platform.namespace}/jobs/prepare"))
    platform.cluster.kubectl("delete", "configmap", "hold", "--namespace", platform.namespace)

    platform.server.processes("helm install")[-1].kill()

    platform.module("a")
    assert platform.revisions("a") == ["superseded", "failed", "deployed"]


def test_a_module_whose_files_break_is_left_as_it_is_and_can_still_be_disabled(platform):
    platform.start(chart("a"), enabled("a"))
    platform.module("a")
    platform.write({"modules/a/openapi/values.yaml": "type: [", "modules/a/templates/values.yaml": ""})
    platform.error_of("a", "a/openapi/values.yaml, line 2")
    platform.settle()
    assert platform.revisions("a") == ["deployed"]
    platform.configure(aEnabled="false")
    platform.module("a", "failing", phase="Disabled")
    assert platform.releases() == []


def test_enabling_a_module_again_ends_a_removal_whose_hook_fails(platform):
    hooks = {"modules/a/hooks/bye": hook("exit 1", beforeDeleteHelm=1)}
    platform.start(chart("a"), enabled("a"), hooks)
    platform.module("a")
    platform.configure(aEnabled="false")
    platform.error_of("a", "a/hooks/bye exited with code 1")
    platform.configure(aEnabled="true")
    platform.module("a", hook_errors={})
    assert platform.revisions("a") == ["deployed"]


def test_a_hanging_hook_and_bad_global_hooks_hold_up_no_other_module(platform):
    hangs = hook('while [ -e "$TREE/hang" ]; do sleep 0.2; done', beforeHelm=1)
    clock = hook(schedule=[{"crontab": "* * * * * *"}])
    platform.start(enabled("a", "b"), chart("b"), {"modules/2-a/hooks/hangs": hangs, "global-hooks/clock": clock})
    platform.module("a")
    platform.module("b")
    platform.write({"hang": ""})
    platform.api.post("/modules/a/run")
    eventually(lambda: len(platform.runs("hangs")) == 2)
    eventually(lambda: "Behind" in (platform.queue("main:global")["operation"] or {}).get("reason", ""))
    platform.api.succeeded(platform.api.post("/modules/b/run"))

    (platform.folder / "hang").unlink()
    platform.write({"global-hooks/mute": "#!/bin/sh", "global-hooks/blind": hook(kubernetes=[{"kind": "NoSuchKind"}])})
    eventually(lambda: platform.hook("mute")["error"] and platform.hook("blind")["error"])
    platform.configure(b="size: 2")
    eventually(lambda: platform.rendered("b")["b"] == {"size": 2})
