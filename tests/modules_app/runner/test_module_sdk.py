"""module-sdk executables in a running server. They are stand-ins; see `stand_in.py`."""

import re

import pytest

from modules_app.models import Global, Hook
from modules_app.runner import scripts
from project.common.errors import Conflict
from project.processes import children, tools
from tests.modules_app.stand_in import executable
from tests.modules_app.support import chart, enabled, hook, loading
from tests.support.custom_kinds import CRDS
from tests.support.files import write_files
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

MODULES = "/apis/deckhouse.io/v1alpha1/modules"

COUNTS = """
set_value("web.seen", snapshot("things"))
write("METRICS_PATH", {"name": "things", "action": "set", "value": len(snapshot("things")), "labels": None})
"""
PREPARES = """
log("info", "logging in", user="ada", using=read("VALUES_PATH")["web"]["password"])
set_value("web.saved", 1, "CONFIG_VALUES_JSON_PATCH_PATH")
made = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made", "namespace": "%s"}}
write("KUBERNETES_PATCH_PATH", {"operation": "CreateIfNotExists", "object": made})
"""
GENERATES = '"token" in read("VALUES_PATH")["web"] or set_value("web.token", os.urandom(8).hex())'


def last_run(platform, name):
    (newest, *_) = platform.api.get("/hook-runs", hook=platform.hook(name)["name"])["items"]
    return platform.api.get(f"/hook-runs/{newest['id']}")


def test_an_executables_hooks_run_reload_replay_and_fail_alone(platform):
    hooks = [
        {"name": "prepares", "beforeHelm": 1, "does": PREPARES % platform.namespace},
        {"name": "counts", "kubernetes": [platform.watching(jqFilter=".metadata.name")], "does": COUNTS},
        {"name": "generates", "onStartup": 1, "does": GENERATES},
        {"name": "leaves", "afterDeleteHelm": 1},
    ]
    platform.put("a")
    platform.configure(web="password: salt&pepper-1")
    platform.start(
        enabled("web", "failing", "panicking", "broken"),
        chart("web"),
        {
            "global-hooks/all": executable({"name": "zone", "beforeHelm": 1, "does": 'set_value("global.zone", "a")'}),
            "modules/web/hooks/all": executable(*hooks),
            "modules/web/hooks/ordinary": hook(afterHelm=1),
            "modules/failing/hooks/all": executable({"name": "x", "onStartup": 1, "does": 'fail("no <vault>")'}),
            "modules/panicking/hooks/all": executable({"name": "x", "onStartup": 1, "does": 'panic("nil map")'}),
            "modules/broken/hooks/all": executable(at_start='"config" in sys.argv and sys.exit("no licence")'),
        },
    )
    api = platform.api
    assert platform.module("web")["readiness"] is None
    platform.error_of("failing", "failing/hooks/all:x exited with code 1: execute: hook reconcile func: no <vault>")
    platform.error_of("panicking", "panicking/hooks/all:x failed: panic: nil map")
    platform.error_of("broken", "broken/hooks/all hook config exited with code 1: no licence")
    values = platform.rendered("web")
    assert (values["global"]["zone"], values["web"]["seen"], values["web"]["saved"]) == ("a", ["a"], 1)
    assert platform.cluster.config_map(platform.namespace, "made") == {}
    assert {(run["hook"], run["module"]) for run in platform.runs() if run["hook"] in ("zone", "counts")} == {
        ("zone", "global"),
        ("counts", "web"),
    }
    assert re.fullmatch(r"info: logging in user=ada using=<secret:\w+>\n", last_run(platform, ":prepares")["output"])

    for name in "bc":
        platform.put(name)
    eventually(lambda: platform.rendered("web")["web"]["seen"] == ["a", "b", "c"])
    assert platform.metrics("metrics/hooks")["things"][0][1:3] == ({"hook": "web/hooks/all:counts", "module": "web"}, 3)

    mended = {f"modules/{name}/hooks/all": executable({"name": "y"}) for name in ("failing", "panicking", "broken")}
    with loading(api):
        platform.write(mended, {"modules/web/hooks/all": executable({"name": "new", "afterHelm": 1}, *hooks[1:])})
    assert {each["name"]: each["arguments"][2:] for each in api.get("/hooks")["items"] if each["executable"]} == {
        "all:zone": ["0"],
        **{
            f"web/hooks/all:{name}": [str(index)] for index, name in enumerate(["new", "counts", "generates", "leaves"])
        },
        **{f"{name}/hooks/all:y": ["0"] for name in ("failing", "panicking", "broken")},
    }
    platform.module("broken", hook_errors={})
    assert platform.rendered("web")["web"]["token"] == values["web"]["token"]

    counted = last_run(platform, ":counts")
    api.succeeded(api.post("/modules/web/disable"))
    assert platform.runs()[-1]["hook"] == "leaves"
    api.succeeded(api.post(f"/hook-runs/{counted['id']}/replay"))
    assert platform.runs()[-1] == {"hook": "counts", "module": "web", "context": counted["inputs"]["context"]}


@pytest.mark.django_db
def test_a_hook_is_not_run_by_its_old_number_in_a_new_build(tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "environment", lambda cluster: {})
    path = write_files(tmp_path, {"all": executable({"name": "counts"})}) / "all"
    loaded = {"arguments": ["hook", "run", "0"], "loaded_from": scripts.version(path, Global.current_epoch())}
    counts = Hook(owner="global", name="all:counts", executable="all", path=str(path), **loaded)

    write_files(tmp_path, {"all": executable({"name": "deletes"}, {"name": "counts"})})
    assert scripts.for_hook(counts, children.Unconditional(), 30).arguments == ("hook", "run", "1")

    write_files(tmp_path, {"all": executable({"name": "deletes"})})
    with pytest.raises(Conflict, match="no longer among the hooks"):
        scripts.for_hook(counts, children.Unconditional(), 30)


def test_the_readiness_hook_and_the_settings_check_speak_for_their_module(platform, cluster, request):
    (crd,) = re.findall(
        r"```yaml\n(apiVersion: apiext.*?)```", (REPOSITORY / "docs/reference/module-sdk.md").read_text(), re.S
    )
    probe = 'Path(os.environ["TREE"], "trouble").read_text()'
    kubectl = str(tools.ensure("kubernetes") / "kubectl")
    platform.configure(web="replicas: 9")
    platform.start(
        enabled("web"),
        chart("web"),
        {"trouble": "0 of 2 pods answer"},
        {"modules/web/hooks/all": executable(probe=probe, crontab="*/2 * * * * *", check=True, kubectl=kubectl)},
    )
    api = platform.api
    platform.error_of("web", "web/hooks/all:settings-check rejects the settings: replicas cannot be 9")
    assert platform.releases() == []
    refusal = api.post("/modules/web/settings", {"values": {"replicas": 7}}, status=422)
    assert ("replicas cannot be 7" in refusal["detail"], platform.config) == (True, {"web": "replicas: 9"})
    plan = api.preview("/modules/web/settings", {"values": {"replicas": 2}})
    assert plan["notes"][0] == "web/hooks/all:settings-check warns: two make no quorum"
    api.succeeded(api.post("/modules/web/settings", {"plan": plan["id"]}))
    assert platform.hook(":settings-check")["remark"] == "two make no quorum"

    attention = platform.module("web", "not ready", error="")["attention"]
    assert "get module resource" in attention
    assert "lacks the CRD modules.deckhouse.io" in attention

    request.addfinalizer(lambda: cluster.api.delete(f"{CRDS}/modules.deckhouse.io"))
    platform.write({"modules/web/crds/module.yaml": crd})
    platform.module(
        "web", "not ready", attention="Its readiness hook does not find it ready. 0 of 2 pods answer", hook_errors={}
    )

    platform.write({"trouble": ""})
    assert platform.module("web", "ready", attention="")["readiness"]["ready"] is True
    eventually(lambda: cluster.api.get(f"{MODULES}/web")["status"]["phase"] == "Ready")

    def does_not_probe():
        cluster.api.patch(f"{MODULES}/web/status", {"status": {"phase": "Available"}})
        return "is in the phase Available" in api.get("/modules/web")["attention"]

    eventually(does_not_probe)

    api.succeeded(api.post("/modules/web/disable"))
    assert cluster.api.find(f"{MODULES}/web") is None
