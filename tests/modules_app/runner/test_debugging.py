"""Records of hook runs, replays, and editing settings."""

import base64
import json

from tests.modules_app.support import chart, enabled, hook, loading, sets, writes
from tests.support.cluster import helm_binary
from tests.support.waiting import eventually

SCHEMA = """
    type: object
    properties:
      replicas: {type: integer, minimum: 1}
      password: {type: string}
"""


def test_a_run_is_recorded_and_can_be_replayed_without_applying_anything(platform):
    made = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made", "namespace": platform.namespace}}
    files = {"modules/m/hooks/h": hook(f"echo hello\n{sets('/m/size', 1)}", beforeHelm=1)}
    platform.start(enabled("m"), files, QUARTERDECK_KEEP_HOOK_RUNS="2")
    platform.settle()
    (summary,) = platform.api.get("/hook-runs", module="m")["items"]
    record = platform.api.get(f"/hook-runs/{summary['id']}")
    (seen,) = platform.runs()
    assert record["inputs"] == {"context": seen["context"], "values": seen["values"], "config_values": seen["config"]}
    assert (record["trigger"], record["state"], record["output"], record["exit_code"]) == (
        "beforeHelm",
        "succeeded",
        "hello\n",
        0,
    )
    assert record["effects"] == {"values_patch": [{"op": "add", "path": "/m/size", "value": 1}]}
    assert record["max_rss_bytes"] > 0 and record["seconds"] > 0 and record["user_seconds"] is not None

    platform.configure(m="colour: red")
    eventually(lambda: len(platform.runs()) == 2)
    platform.settle()
    operations = writes("KUBERNETES_PATCH_PATH", {"operation": "Create", "object": made})
    config = sets("/m/saved", True, "CONFIG_VALUES_JSON_PATCH_PATH")
    with loading(platform.api):
        platform.write({"modules/m/hooks/h": hook(sets("/m/size", 2) + operations + config, afterDeleteHelm=1)})
    platform.server.api_as("viewer").post(f"/hook-runs/{record['id']}/replay", status=403)
    replay = platform.api.succeeded(platform.api.post(f"/hook-runs/{record['id']}/replay"))
    (again,) = platform.api.get("/hook-runs", operation_id=replay["id"])["items"]
    again = platform.api.get(f"/hook-runs/{again['id']}")
    assert platform.runs()[-1] == seen
    assert (again["replay_of"], again["changed"]) == (record["id"], ["/m/size"])
    assert set(again["effects"]) == {"values_patch", "config_patch", "kubernetes"}
    assert platform.api.get("/modules/m/values")["values"]["m"] == {"colour": "red", "size": 1}
    assert platform.cluster.config_map(platform.namespace, "made") is None
    assert platform.config == {"m": "colour: red"}

    with loading(platform.api):
        platform.write({"modules/m/hooks/h": hook("# size is set only once", beforeHelm=1)})
    for _ in range(4):
        platform.api.finished(platform.api.post("/modules/m/run"))
    platform.settle()

    def pruned():
        kept = [run["id"] for run in platform.api.get("/hook-runs", state="succeeded")["items"] if not run["replay_of"]]
        assert len(kept) == 3
        return kept

    origins = {each["path"]: each["run_id"] for each in platform.api.get("/modules/m/values")["origins"]}
    assert eventually(pruned)[-1] == origins["/m/size"]


def test_viewers_see_no_secret_in_runs_snapshots_or_logs(platform):
    secret, made_up = "correct-horse-battery", "freshly-generated-1"
    platform.put("login", kind="secrets", phrase=secret)
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "copy", "namespace": platform.namespace}}
    script = (
        'cat "$BINDING_CONTEXT_PATH"\n'
        + sets("/m/apiToken", made_up)
        + writes(
            "KUBERNETES_PATCH_PATH", {"operation": "CreateOrUpdate", "object": {**body, "stringData": {"a": secret}}}
        )
    )
    bindings = [
        platform.watching("whole", kind="Secret"),
        platform.watching(
            "picked", kind="secrets", jqFilter="{x: .data.phrase | @base64d}", keepFullObjectsInMemory=False
        ),
    ]
    platform.start(enabled("m"), {"modules/m/hooks/h": hook(script, kubernetes=bindings, beforeHelm=1)})
    platform.settle()
    viewer = platform.server.api_as("viewer")
    runs = [f"/hook-runs/{run['id']}" for run in viewer.get("/hook-runs")["items"]]
    logs = [f"/operations/{operation['id']}/logs" for operation in platform.operations()]
    shown = json.dumps([*map(viewer.get, [*runs, *logs]), *(platform.snapshot("h", at, viewer) for at in (0, 1))])
    stored = b"".join(path.read_bytes() for path in (platform.server.folder / "data").glob("*.sqlite3*"))
    assert "login" in shown
    for text in (secret, base64.b64encode(secret.encode()).decode(), made_up):
        assert text not in shown + platform.server.output
        assert text.encode() not in stored
    viewer.get(runs[0], 403, reveal=True)
    assert secret in json.dumps(platform.api.get(runs[0], reveal=True))


def test_settings_are_validated_previewed_and_never_overwrite_another_edit(platform):
    def manifest_diff(plan):
        return "".join(change["diff"] for change in plan["changes"])

    platform.configure(m="password: hunter2-hunter2\nreplicas: 1\n", other="# untouched")
    platform.start(enabled("m"), chart("m"), chart("other"), {"modules/m/openapi/config-values.yaml": SCHEMA})
    platform.settle()
    operator, path = platform.server.api_as("operator"), "/modules/m/settings"
    read = operator.get(path)
    assert "hunter2" not in json.dumps(read)
    assert list(read["config_schema"]["properties"]) == ["replicas", "password"]

    platform.server.api_as("viewer").post(path, {"values": {}}, 403)
    assert "m.replicas must be at least 1" in operator.post(path, {"values": {"replicas": 0}}, 422)["detail"]
    assert "line 2, column 1" in operator.post(path, {"values": "replicas: [\n"}, 422)["detail"]
    edited = {"values": {**read["values"], "replicas": 5}, "version": read["version"]}
    plan = operator.preview(path, edited)
    assert '"replicas":5' in manifest_diff(plan)
    assert "hunter2" not in json.dumps(plan)
    assert platform.rendered("m")["m"]["replicas"] == 1

    platform.configure(other="# edited meanwhile")
    operator.succeeded(operator.post(path, {"plan": plan["id"]}))
    assert platform.rendered("m")["m"] == {"password": "hunter2-hunter2", "replicas": 5}
    assert platform.config["other"] == "# edited meanwhile"

    plan = operator.preview(path, {"values": "replicas: 6"})
    platform.configure(m="replicas: 7")
    for stale in ({"plan": plan["id"]}, edited):
        assert operator.post(path, stale, 409)["type"].endswith("stale-plan")
    operator.succeeded(operator.post(path, {"values": "\ufeff# for the sale\r\nreplicas: 8\r\n"}))
    assert platform.config["m"] == operator.get(path)["text"] == "# for the sale\nreplicas: 8\n"

    assert "north" in manifest_diff(operator.preview("/modules/global/settings", {"values": {"zone": "north"}}))
    operator.succeeded(operator.post("/modules/global/settings", {"values": {"zone": "north"}}))
    assert platform.rendered("m")["global"]["zone"] == "north"

    assert operator.preview("/modules/other/enable")["summary"]["create"] == 1
    operator.succeeded(operator.post("/modules/other/enable"))
    assert operator.preview("/modules/m/disable")["summary"]["delete"] == 1
    operator.succeeded(operator.post("/modules/m/disable"))
    assert platform.releases() == ["other"]


def test_a_save_outlasts_passing_trouble_of_its_module_but_not_lasting(platform, tmp_path):
    refusal, helm = tmp_path / "refusal", tmp_path / "helm"
    refusing = f'if [ "$1" = upgrade ] && [ -f {refusal} ]; then cat {refusal} >&2; exit 1; fi'
    helm.write_text(f'#!/bin/sh\n{refusing}\nexec {helm_binary()} "$@"\n')
    helm.chmod(0o755)
    platform.start(enabled("m"), chart("m"), QUARTERDECK_HELM=helm)
    platform.module("m")

    refusal.write_text("Error: the server has received too many requests and has asked us to try again later")
    change = platform.api.post("/modules/m/settings", {"values": {"replicas": 2}})
    eventually(lambda: "is tried again" in platform.api.get(f"/operations/{change['id']}")["reason"])
    refusal.unlink()
    platform.api.succeeded(change)
    assert platform.rendered("m")["m"] == {"replicas": 2}

    refusal.write_text("Error: spec.selector: field is immutable")
    change = platform.api.finished(platform.api.post("/modules/m/settings", {"values": {"replicas": 3}}))
    assert change["state"] == "failed"
    assert "are saved, but m is failing" in change["error"]


def test_an_edit_between_the_request_and_the_write_is_kept(platform):
    platform.configure(m="replicas: 1")
    platform.start(enabled("m"), chart("m"))
    platform.settle()
    platform.server.stop()
    platform.server.arguments = ("--role", "web")
    platform.server.start()
    change = platform.api.post("/modules/m/settings", {"values": {"replicas": 2}})
    platform.configure(m="replicas: 3")
    platform.server.stop()
    platform.server.arguments = ()
    platform.server.start()
    assert "Someone else changed m in the ConfigMap" in platform.api.finished(change)["error"]
    assert platform.config == {"m": "replicas: 3"}


def test_values_under_innocent_names_are_masked_once_they_are_known_to_be_secret(platform):
    secrets = {"uri": "taken-from-a-secret", "licence": "marked-in-the-schema", "motto": "put-into-a-secret"}
    platform.put("login", kind="secrets", uri=secrets["uri"])
    platform.configure(m=f"licence: {secrets['licence']}\nmotto: {secrets['motto']}\ncolour: crimson")
    binding = platform.watching(kind="Secret", jqFilter=".data.uri | @base64d")
    template = "{apiVersion: v1, kind: Secret, metadata: {name: m}, stringData: {a: '{{ .Values.m.motto }}'} }"
    platform.start(
        enabled("m"),
        {
            "modules/m/hooks/copy": hook(sets("/m/uri", secrets["uri"]), kubernetes=[binding]),
            "modules/m/hooks/other": hook(beforeHelm=1),
            "modules/m/templates/secret.yaml": template,
            "modules/m/openapi/config-values.yaml": "properties: {licence: {format: password}, motto: {}, colour: {}}",
        },
    )
    platform.module("m")
    operator = platform.server.api_as("operator")
    settings = operator.get("/modules/m/settings")
    edited = {"values": {**settings["values"], "colour": "navy"}}
    paths = [f"/hook-runs/{run['id']}" for run in operator.get("/hook-runs")["items"]]
    paths += ["/modules/m/values", f"/operations/{platform.module('m')['operation_id']}"]
    shown = json.dumps([settings, operator.preview("/modules/m/settings", edited), *map(operator.get, paths)])
    assert "crimson" in shown
    assert [text for text in secrets.values() if text in shown] == []
    operator.succeeded(operator.post("/modules/m/settings", edited))
    assert platform.api.get("/modules/m/values", reveal=True)["values"]["m"] == {**secrets, "colour": "navy"}
