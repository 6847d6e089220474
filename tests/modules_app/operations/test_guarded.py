"""Modules with `guarded: true`, on real pods."""

import json
import shutil

import pytest

from releases_app.helm.records import UPGRADE_ANNOTATION
from tests.modules_app.support import Platform, chart, enabled
from tests.project.sandbox.support import BUSYBOX
from tests.support.cluster import helm_binary
from tests.support.waiting import eventually

WORKLOAD = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }} }
spec:
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  template:
    metadata: {labels: {app: {{ .Release.Name }} }}
    spec:
      terminationGracePeriodSeconds: 0
      volumes: [{name: shared, hostPath: {path: %s}}]
      containers:
        - name: main
          image: %s
          command: [sh, -c, {{ (get .Values .Release.Name).command | toJson }}]
          {{- with (get .Values .Release.Name).probe }}
          readinessProbe: {exec: {command: [{{ quote . }}]}}
          {{- end }}
          env: [{name: VERSION, value: {{ .Chart.Version }} }]
          volumeMounts: [{name: shared, mountPath: /shared}]
"""
NOTE = 'echo "${0##*/} $* in $VERSION" >>/shared/$NAME\n'
SCRIPTS = {"preUpgrade": {"script": "scripts/pre"}, "postUpgrade": {"script": "scripts/post"}}


def declaring(name, version, **declaration):
    annotations = {UPGRADE_ANNOTATION: json.dumps({"gate": {"stableFor": 0}, **declaration})}
    metadata = {"apiVersion": "v2", "name": name, "version": version, "annotations": annotations}
    return {f"modules/{name}/Chart.yaml": json.dumps(metadata)}


def script(name, phase, body=""):
    return {f"modules/{name}/scripts/{phase}": NOTE.replace("$NAME", name) + body}


def module(name, shared, **declaration):
    return {
        **declaring(name, "1.0.0", **declaration),
        f"modules/{name}/module.yaml": "guarded: true",
        f"modules/{name}/values.yaml": f"{name}: {{command: sleep 3600}}",
        f"modules/{name}/templates/workload.yaml": WORKLOAD % (shared, BUSYBOX),
        **script(name, "pre"),
        **script(name, "post"),
    }


@pytest.fixture(scope="module")
def platform(tmp_path_factory, real_cluster, serve_for_module):
    platform = Platform(tmp_path_factory.mktemp("guarded"), real_cluster, "guarded-modules", serve_for_module)
    platform.shared = tmp_path_factory.mktemp("shared")
    platform.start(
        module("books", platform.shared),
        module("web", platform.shared, gate={"timeout": 4, "stableFor": 3}),
        chart("base"),
        chart("user"),
        declaring("user", "1.0.0", dependencies=[{"name": "base", "version": "1.x"}]),
        {"modules/user/module.yaml": "{guarded: true, requires: [base]}"},
        enabled("books", "web", "base", "user"),
        QUARTERDECK_DRIFT_INTERVAL="1s",
    )
    for name in ("books", "web", "base", "user"):
        platform.module(name)
    real_cluster.kubectl("rollout", "status", "deployment", "--namespace", platform.namespace)
    yield platform
    platform.server.stop()
    real_cluster.api.delete(f"/api/v1/namespaces/{platform.namespace}")


def noted(platform, name):
    return path.read_text().splitlines() if (path := platform.shared / name).exists() else []


def newest(platform, name):
    return platform.api.get(f"/operations/{platform.api.get(f'/modules/{name}')['operation_id']}")


def test_only_a_guarded_module_has_the_guards_steps(platform):
    plain, guarded = ({step["name"] for step in newest(platform, name)["steps"]} for name in ("base", "web"))
    assert guarded - plain == {"premises", "pre-upgrade", "post-upgrade", "gate", "commit"}
    platform.api.post("/modules/base/run", {"overrides": {"healthy": "Why not"}}, 422)


def test_a_failed_script_holds_the_module_and_a_killed_worker_causes_no_second_run(platform):
    platform.write(script("books", "pre", "echo no room; exit 4"))
    platform.write(declaring("books", "2.0.0", **SCRIPTS))
    assert "exit code 4" in platform.module("books", "held")["error"]
    assert newest(platform, "books")["state"] == "failed"
    assert (noted(platform, "books"), len(platform.revisions("books"))) == (["pre 1.0.0 2.0.0 in 1.0.0"], 1)

    platform.write(script("books", "pre", "until [ -f /shared/go ]; do sleep 0.1; done"))
    eventually(lambda: len(noted(platform, "books")) == 2)
    for worker in platform.server.processes("quarterdeck worker helm"):
        worker.kill()
    (platform.shared / "go").touch()
    platform.module("books")
    assert noted(platform, "books")[1:] == ["pre 1.0.0 2.0.0 in 1.0.0", "post 1.0.0 2.0.0 in 2.0.0"]
    attempts = {step["name"]: step["attempts"] for step in newest(platform, "books")["steps"]}
    assert attempts["pre-upgrade"] == 2


def test_a_rolled_back_module_stays_so_until_its_inputs_change(platform):
    platform.configure(web="command: echo out of ink; exit 1")
    error = platform.module("web", "rolled back")["error"]
    assert "goes back to revision 1" in error
    assert platform.revisions("web") == ["superseded", "superseded", "deployed"]

    platform.server.stop()
    platform.start(QUARTERDECK_DRIFT_INTERVAL="1s")  # with a new database
    eventually(lambda: platform.module("web", "rolled back", error=error))
    platform.settle()
    assert len(platform.revisions("web")) == 3

    platform.configure(web="command: sleep 3601")
    platform.module("web")
    assert len(platform.revisions("web")) == 4
    assert platform.cluster.config_map(platform.namespace, "quarterdeck-setback-web") is None


def restart_with_a_rollback_that_hangs(platform, folder, after="true"):
    """On an empty database. Returns a check of whether it hangs by now."""
    platform.server.stop()
    (reached := folder / "reached").unlink(missing_ok=True)
    hanging = f'if [ "$1" = rollback ]; then {after}; touch {reached}; exec sleep 600; fi'
    (helm := folder / "helm").write_text(f'#!/bin/sh\n{hanging}\nexec {helm_binary()} "$@"\n')
    helm.chmod(0o755)
    platform.start(QUARTERDECK_HELM=helm, QUARTERDECK_SHUTDOWN_GRACE="100ms")
    return reached.exists


def test_a_rollback_goes_on_when_the_database_is_lost_before_helm_and_after_it(platform, tmp_path):
    is_hanging, good = restart_with_a_rollback_that_hangs(platform, tmp_path), len(platform.revisions("web"))
    platform.configure(web="command: exit 1")
    eventually(is_hanging, 60)
    eventually(restart_with_a_rollback_that_hangs(platform, tmp_path, after=f'{helm_binary()} "$@"'), 60)
    platform.server.stop()
    platform.start(QUARTERDECK_DRIFT_INTERVAL="1s")

    assert f"goes back to revision {good}" in platform.module("web", "rolled back")["error"]
    assert platform.revisions("web")[good:] == ["superseded", "deployed"]
    live = platform.cluster.api.get(f"/apis/apps/v1/namespaces/{platform.namespace}/deployments/web")
    assert live["spec"]["template"]["spec"]["containers"][0]["command"][-1].startswith("sleep")
    platform.configure(web="command: sleep 3602")
    platform.module("web")


def test_a_forgotten_rollback_does_not_undo_a_persons_failed_upgrade(platform, tmp_path):
    is_hanging = restart_with_a_rollback_that_hangs(platform, tmp_path)
    platform.configure(web="command: exit 2")
    eventually(is_hanging, 60)
    platform.server.stop()
    theirs = shutil.copytree(platform.folder / "modules/web", tmp_path / "web")
    (theirs / "templates/refused.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: No_Name}}")
    with pytest.raises(AssertionError, match="No_Name"):
        platform.cluster.helm("upgrade", "web", theirs, "--namespace", platform.namespace)
    revisions = platform.revisions("web")
    assert revisions[-1] == "failed"
    platform.start(QUARTERDECK_DRIFT_INTERVAL="1s")

    platform.api.finished({"id": platform.module("web", "held")["operation_id"]})
    assert platform.revisions("web") == revisions
    platform.configure(web="command: sleep 3603")
    platform.module("web")


def test_an_upgrade_that_helm_left_half_way_still_has_to_pass_its_gate(platform, tmp_path):
    platform.server.stop()
    cut_short = (
        f'touch {tmp_path}/cut; {helm_binary()} "$@" --wait --timeout 1s 2>&1; echo connection reset >&2; exit 1'
    )
    once = f'case "$*" in *--dry-run*) ;; upgrade*) [ -e {tmp_path}/cut ] || {{ {cut_short}; }};; esac'
    (helm := tmp_path / "helm").write_text(f'#!/bin/sh\n{once}\nexec {helm_binary()} "$@"\n')
    helm.chmod(0o755)
    platform.start(QUARTERDECK_HELM=helm)
    platform.settle()
    good = platform.cluster.history(platform.namespace, "web")[-1][0]

    platform.configure(web="{command: sleep 3604, probe: 'false'}")

    assert f"goes back to revision {good}" in platform.module("web", "rolled back")["error"]
    assert platform.cluster.history(platform.namespace, "web")[-1] == (good + 3, "deployed")
    platform.configure(web="command: sleep 3605")
    platform.module("web")


def test_a_failed_premise_stops_a_module_until_an_admin_overrides_it(platform):
    platform.write(declaring("user", "1.1.0", dependencies=[{"name": "base", "version": ">=2"}]))
    platform.error_of("user", "Premise dependencies failed")
    assert len(platform.revisions("user")) == 1
    states = {each["name"]: each["state"] for each in platform.api.preview("/modules/user/run")["premises"]}
    assert states["dependencies"] == "failed"
    body = {"overrides": {"dependencies": "It works with 1.0 too"}}
    platform.server.api_as("operator").post("/modules/user/run", body, 403)
    platform.api.succeeded(platform.api.post("/modules/user/run", body))
    assert len(platform.revisions("user")) == 2


def test_disabling_a_module_that_another_needs_waits_for_approval(platform):
    platform.configure(baseEnabled="false")
    platform.module("base", "needs approval")
    operation = newest(platform, "base")
    assert f"{platform.namespace}/user" in operation["reason"]
    assert "base" in platform.releases()
    platform.api.post(f"/operations/{operation['id']}/skip", None, 409)
    platform.api.succeeded(platform.api.post(f"/operations/{operation['id']}/approve"))
    assert "base" not in platform.releases()
