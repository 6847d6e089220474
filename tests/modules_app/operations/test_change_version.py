"""Upgrading and rolling back module sources, on a real server and cluster."""

import shutil

import pytest

from project.ctl import main as ctl
from tests.modules_app.support import chart, enabled, hook, sets
from tests.support.chart_servers import PASSWORD, USERNAME, ChartRepository, OciRegistry
from tests.support.module_sources import GitSource, OciSource
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

SOURCE = "/module-sources/platform"
UPGRADE, ROLLBACK = f"{SOURCE}/upgrade", f"{SOURCE}/rollback"
CLAIM = """---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
TRACE = '#!/bin/sh\necho "$0" >> "$TREE/ran"\n'


def web(version, body=""):
    return chart("010-web") | {
        "modules/010-web/values.yaml": f"web: {{edition: {version}}}",
        "modules/010-web/hooks/mark": hook(body + sets("/web/hooked", version), beforeHelm=1),
        "modules/notes/readme.txt": "No module.",
    }


V1 = (
    web("v1") | chart("020-old", CLAIM) | enabled("web", "old") | {"modules/020-old/hooks/bye": hook(afterDeleteHelm=1)}
)
V2 = web("v2") | chart("030-new") | enabled("web", "new")
V2 |= {
    "modules/030-new/enabled": f'{TRACE}echo true > "$MODULE_ENABLED_RESULT"',
    "modules/030-new/hooks/config": f"""{TRACE}echo '{{"configVersion": "v1", "onStartup": 1}}'""",
}


@pytest.fixture
def git(tmp_path):
    return GitSource(tmp_path / "repository")


def start(platform, source, *file_sets, **environment):
    platform.start(*file_sets, QUARTERDECK_MODULE_SOURCES=f"platform={source.url}", **environment)
    platform.settle()
    return platform.api


def change(api, path=UPGRADE, **body):
    return api.succeeded(api.post(path, body))


def editions(platform):
    return platform.rendered("web")["web"]


def test_from_git_to_the_next_version_and_back_without_the_source(platform, git, capsys, monkeypatch):
    git.publish("v1", V1)
    second = git.publish("v2", V2)
    api = start(platform, git, chart("050-local"), enabled("local"))
    (shown,) = api.get("/module-sources")["items"]
    assert (shown["installed"], [each["version"] for each in shown["available"]]) == (None, ["v2", "v1", "main"])
    change(api, version="v1")
    assert platform.releases() == ["local", "old", "web"]

    plan = api.preview(UPGRADE, {"version": "v2"})
    modules = [(each["name"], each["action"], each["enabled"]) for each in plan["modules"]]
    assert modules == [("web", "changed", True), ("new", "added", None), ("old", "removed", False)]
    assert '+{"op": "add", "path": "/web/hooked", "value": "v2"}' in plan["files"][0]["diff"]
    assert [each["name"] for each in plan["losses"]] == ["data"]
    assert {("create", "new"), ("update", "web"), ("delete", "old")} <= {
        (it["action"], it["name"]) for it in plan["changes"]
    }
    assert any("`enabled` script of new was not run" in each for each in plan["unknowns"])
    assert not (platform.folder / "ran").exists()

    done = change(api, plan=plan["id"])
    assert done["plan"]["applied"] and done["plan"]["to_version"] == "v2"
    assert (platform.releases(), editions(platform)) == (["local", "new", "web"], {"edition": "v2", "hooked": "v2"})
    assert platform.runs("bye") and (platform.folder / "ran").exists()
    shown = api.get(SOURCE)
    assert (shown["installed"]["revision"], shown["modules"]) == (second, ["web", "new"])
    assert [each["name"] for each in api.get("/modules")["items"]] == ["web", "new", "local"]

    git.go_away()
    assert (
        "cannot be read" in api.get(SOURCE)["error"]
        and "cannot be read" in api.preview(UPGRADE, {"version": "v1"}, 502)["detail"]
    )
    monkeypatch.setenv("QUARTERDECK_URL", platform.server.url)
    monkeypatch.setenv("QUARTERDECK_TOKEN", api.http.headers["Authorization"].split()[1])
    assert ctl.run(["rollback-source", "platform", "--dry-run", "--exit-code"]) == 7
    assert "Module new: removed" in capsys.readouterr().out
    assert ctl.run(["rollback-source", "platform"]) == 0
    assert (platform.releases(), editions(platform)) == (["local", "old", "web"], {"edition": "v1", "hooked": "v1"})
    capsys.readouterr()
    assert ctl.run(["module-sources"]) == 0 and capsys.readouterr().out.split()[5:8] == ["platform", "v1", "v2"]

    unplanned = api.post(ROLLBACK)  # so nobody has seen the loss
    assert "data" in api.wait_for(f"/operations/{unplanned['id']}", needs_approval=True)["reason"]
    change(api, ROLLBACK, version="v1")
    assert "was installed before" in api.finished(unplanned)["error"] and "old" in platform.releases()


def test_bad_versions_leave_the_running_one_and_a_failing_one_does_not_succeed(platform, git):
    good = web("v1") | enabled("web")
    git.publish("v1", good)
    api = start(platform, git, chart("local"))
    change(api, version="v1")
    platform.configure(web="size: 3")
    eventually(lambda: editions(platform).get("size") == 3)
    platform.settle()
    schema = "{type: object, additionalProperties: true, properties: {size: {type: integer, maximum: 2}}}"
    for tag, files, status, cause in (
        ("yaml", good | {"modules/010-web/values.yaml": "a: ["}, 422, "010-web/values.yaml"),
        ("empty", {"README.md": "Nothing."}, 422, "No module was found"),
        ("clash", good | chart("local"), 409, "a module named local and so does the folder"),
        ("template", good | {"modules/010-web/templates/a.yaml": "{{ if }}"}, 409, "parse error"),
        ("schema", good | {"modules/010-web/openapi/config-values.yaml": schema}, 409, "Settings/web"),
        ("for-helm", good | {"modules/010-web/openapi/values.yaml": schema}, 409, "web.size must be at most 2"),
        ("v1", web("moved"), 409, "has moved"),
    ):
        git.publish(tag, files)
        assert cause in api.post(UPGRADE, {"version": tag}, status)["detail"]
    assert "size" in api.preview(UPGRADE, {"version": "schema"})["modules"][0]["settings_error"]
    awaited = {"modules/010-web/openapi/values.yaml": "{additionalProperties: true, x-required-for-helm: [total]}"}
    git.publish("v2", web("v2") | enabled("web") | awaited)
    plan = api.preview(UPGRADE, {"version": "v2"})
    assert not plan["refusals"] and any("web.total is required" in each for each in plan["unknowns"])
    git.publish("v2", web("v2", "exit 1\n") | enabled("web"))
    assert "has moved since the preview" in api.post(UPGRADE, {"plan": plan["id"]}, 409)["detail"]
    assert len(api.get(SOURCE)["history"]) == 1

    failed = api.finished(api.post(UPGRADE, {"version": "v2"}))
    assert failed["state"] == "failed" and "installed, but not in force in web" in failed["error"]
    change(api, ROLLBACK)
    assert editions(platform)["hooked"] == "v1" and api.get("/modules/web")["status"] == "ready"

    scope = {"scope": f"default/{platform.namespace}"}
    api.post("/approval-rules", scope, 201)
    held = api.post(ROLLBACK)
    assert held["needs_approval"] and api.get(f"/operations/{held['id']}")["plan"]["to_version"] == "v2"
    api.post(f"/operations/{held['id']}/cancel")
    refusal = platform.server.api_as("operator").post(f"/operations/{held['id']}/retry", None, 403)
    assert "admin" in refusal["detail"]
    api.post("/freezes", scope | {"reason": "Sales week"}, 201)
    assert "Sales week" in api.post(ROLLBACK, None, 409)["detail"]
    assert api.get(SOURCE)["installed"]["version"] == "v1"


def test_asking_again_for_a_version_that_broke_another_module_does_not_succeed(platform, git):
    for tag, is_bad in (("v1", "false"), ("v2", "true")):
        values = f"{{webEnabled: true, global: {{isBad: {is_bad}}}}}"
        git.publish(tag, web("v1") | {"modules/values.yaml": values})
    fussy = hook('! grep -q \'"isBad": *true\' "$VALUES_PATH"\n', beforeHelm=1)
    api = start(platform, git, chart("local"), enabled("local"), {"modules/local/hooks/fussy": fussy})
    change(api, version="v1")

    for _ in range(2):
        assert "not in force in local" in api.finished(api.post(UPGRADE, {"version": "v2"}))["error"]

    change(api, version="v1")
    assert api.get("/modules/local")["status"] == "ready"


def test_a_plan_counts_on_the_kinds_and_namespaces_that_other_modules_bring(platform, git):
    def definition(kind):
        version = "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}"
        names = f"group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {kind.lower()}s}}"
        head = "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
        return f"{head}metadata: {{name: {kind.lower()}s.{group}}}\nspec: {{{names}, versions: [{version}]}}\n"

    group, room = f"{platform.namespace}.example.com", f"{platform.namespace}-room"
    base = definition("Door") + f"---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {room}}}}}\n"
    uses = "".join(
        f"---\n{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: a}}}}\n" for kind in ("Door", "Key")
    )
    uses += f"---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, namespace: {room}}}}}\n"
    late = {"modules/030-late/crds/key.yaml": definition("Key")}
    git.publish("v1", chart("010-base", base) | chart("020-app", uses) | late | enabled("base", "app", "late"))
    plan = start(platform, git).preview(UPGRADE, {"version": "v1"})
    assert plan["refusals"] == []
    assert {"Door", "Key"} <= {each["kind"] for each in plan["changes"]}


def test_a_run_never_mixes_two_versions_and_a_hung_hook_holds_up_no_rollback(platform, git):
    def hang_in_v2():
        (hold := platform.folder / "hold").touch()
        before = len(platform.runs("mark"))
        api.post("/modules/web/run")
        eventually(lambda: len(platform.runs("mark")) > before)
        return hold

    git.publish("v1", web("v1") | enabled("web"))
    git.publish("v2", web("v2", 'while [ -e "$TREE/hold" ]; do sleep 0.1; done\n') | enabled("web"))
    change(api := start(platform, git), version="v2")
    hold, upgrade = hang_in_v2(), api.post(UPGRADE, {"version": "v1"})
    eventually(lambda: api.get(SOURCE)["installed"]["version"] == "v1")
    hold.unlink()
    api.succeeded(upgrade)
    assert len(platform.revisions("web")) == 2  # none with the chart of v1 and the hook's value of v2

    change(api, version="v2")
    hang_in_v2()
    change(api, ROLLBACK)
    assert editions(platform) == {"edition": "v1", "hooked": "v1"}


def test_a_rollback_gets_the_dependency_that_it_had_without_the_repository(platform, git, tmp_path):
    part = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: part}\ndata: {version: {{ .Chart.Version | quote }} }"
    files = {"Chart.yaml": "{apiVersion: v2, name: part, version: 1.0.0}", "templates/part.yaml": part}
    api = start(platform, git)
    with ChartRepository(tmp_path / "charts") as repository:
        repository.publish(files, "1.0.0")
        api.post("/repositories", {"name": "parts", **repository.settings}, 201)
        for major in (1, 2):
            needs = f"dependencies: [{{name: part, version: {major}.x, repository: '@parts'}}]"
            own = {"modules/010-web/Chart.yaml": f"{{apiVersion: v2, name: web, version: 1.0.0, {needs}}}"}
            git.publish(f"v{major}", chart("010-web") | own | enabled("web"))
            change(api, version=f"v{major}")
            assert platform.cluster.config_map(platform.namespace, "part") == {"version": f"{major}.0.0"}
            repository.publish(files, "1.1.0", "2.0.0")
    git.go_away()
    change(api, ROLLBACK)
    assert platform.cluster.config_map(platform.namespace, "part") == {"version": "1.0.0"}


def test_a_lost_database_or_setting_neither_changes_nor_removes_a_module(platform, git):
    git.publish("v1", web("v1") | enabled("web"))
    change(start(platform, git, chart("local"), enabled("local")), version="v1")
    git.publish("v1", web("moved") | enabled("web"))
    before, server = (platform.revisions("web"), platform.revisions("local")), platform.server
    platform.cluster.api.delete(f"/api/v1/namespaces/{platform.namespace}/configmaps/quarterdeck-module-sources")
    platform.api.succeeded(platform.api.post("/modules/global/run"))  # which puts the record back
    server.stop()
    shutil.rmtree(server.folder / "data")
    git.go_away()
    server.start()
    platform.api = server.api_as("admin")
    platform.notice("whose files are not here")
    git.come_back()
    platform.module("web")
    platform.settle()
    assert (platform.revisions("web"), platform.revisions("local")) == before
    assert editions(platform)["edition"] == platform.api.get(SOURCE)["installed"]["version"] == "v1"

    server.stop()
    del server.environment["QUARTERDECK_MODULE_SOURCES"]
    server.start()
    platform.module("web", "orphan")
    platform.settle()
    assert platform.revisions("web") == before[0]


def test_from_a_registry_with_two_workers_on_postgresql_that_are_killed_half_way(platform, serve, tmp_path):
    with OciRegistry(tmp_path / "registry") as registry, Postgres() as postgres:
        oci = OciSource(registry)
        oci.publish("v1", web("v1") | enabled("web"))
        held = 'echo "$0" > "$TREE/held"; until [ -e "$TREE/go" ]; do sleep 0.1; done\n'
        oci.publish("v2", web("v2", held) | enabled("web"))
        shared = {
            "DATABASE_URL": postgres.create_database("sources"),
            "QUARTERDECK_SECRET_KEY": "k" * 40,
            "QUARTERDECK_MODULE_SOURCES": f"platform={oci.url}",
            "QUARTERDECK_MODULE_SOURCE_PLATFORM_USERNAME": USERNAME,
            "QUARTERDECK_MODULE_SOURCE_PLATFORM_PASSWORD": PASSWORD,
        }
        platform.start(arguments=("--role", "web", "--role", "controller"), **shared)
        api, front = platform.api, platform.server
        own = ("KUBECONFIG", "MODULES_DIR", "GLOBAL_HOOKS_DIR", "ADDON_OPERATOR_NAMESPACE", "JOURNAL", "TREE")
        workers = [serve("--role", "worker", **shared, **{name: front.environment[name] for name in own}) for _ in "ab"]
        change(api, version="v1")
        upgrade = api.post(UPGRADE, {"version": "v2"})
        first = eventually(lambda: (tmp_path / "held").exists() and (tmp_path / "held").read_text())
        (busy,) = [each for each in workers if first.startswith(each.environment["QUARTERDECK_DATA_DIR"])]
        oci.go_away()
        busy.kill()
        front.kill()
        front.start()
        eventually(lambda: (tmp_path / "held").read_text() not in ("", first), 90)  # the other has its own copy
        (tmp_path / "go").touch()
        api.succeeded(upgrade)
        assert editions(platform) == {"edition": "v2", "hooked": "v2"}
        change(api, ROLLBACK)
        assert editions(platform) == {"edition": "v1", "hooked": "v1"}
        assert PASSWORD not in str(api.get(SOURCE)) + "".join(each.output for each in (front, *workers))
        for each in (front, *workers):
            each.stop()
