import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from project.ctl import main
from tests.releases_app.releases.support import SHOP, Release
from tests.support.files import write_files
from tests.support.helmfiles import use_helmfile
from tests.support.receivers import TlsProxy
from tests.support.server import MANAGE, Api, Server
from tests.support.waiting import eventually

CLAIM = """
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
"""


@pytest.fixture(scope="module")
def server(cluster, serve_for_module):
    return serve_for_module(KUBECONFIG=cluster.kubeconfig, QUARTERDECK_URL_PREFIX="/deck")


@pytest.fixture(scope="module")
def token(server):
    return server.api.http.headers["Authorization"].split()[1]


@pytest.fixture
def proxy(server, tmp_path):
    with TlsProxy(server.url, tmp_path) as running:
        yield running


@pytest.fixture
def ctl(proxy, token, monkeypatch, capsys, tmp_path):
    for name, value in {"URL": f"{proxy.url}/deck", "TOKEN": token, "CA_FILE": proxy.ca_file}.items():
        monkeypatch.setenv(f"QUARTERDECK_{name}", str(value))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def ctl(*arguments, exits=0):
        capsys.readouterr()
        code = main.run(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert code == exits, out + err
        return json.loads(out) if "--json" in arguments else SimpleNamespace(out=out, err=err)

    return ctl


@pytest.fixture
def shop(cluster, server, namespace, tmp_path):
    release = Release(cluster, server.api, namespace, tmp_path)
    release.ref = f"{namespace}/shop"
    return release


def test_it_needs_no_data_folder_and_no_django(ctl, tmp_path):
    environment = {**os.environ, "QUARTERDECK_DATA_DIR": str(tmp_path / "data"), "DATABASE_URL": "nonsense"}
    command = [sys.executable, "-X", "importtime", MANAGE, "ctl", "modules"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert ended.stdout.startswith("NAME")
    assert not [slow for slow in ("django", "pydantic", "cryptography.x509") if f" {slow}" in ended.stderr]
    assert not (tmp_path / "data").exists()


def test_an_unknown_authority_or_token_ends_it(ctl, monkeypatch):
    assert ctl("installations", "--json") == {"items": [], "count": 0}
    monkeypatch.setenv("QUARTERDECK_TOKEN", "qd_unknown")
    assert ctl("modules", "--json", exits=3)["status"] == 401
    monkeypatch.delenv("QUARTERDECK_CA_FILE")
    assert "--ca-file" in ctl("modules", exits=6).err


def test_plan_upgrade_and_roll_back(ctl, shop, tmp_path):
    shop.install({"password": "hunter2-and-more"})
    assert shop.namespace in ctl("releases", "-n", shop.namespace).out
    assert "No changes." in ctl("plan", shop.ref, "--exit-code").out
    (file := tmp_path / "values.yaml").write_text("greeting: grüß\r\n", "utf-8-sig")
    shown = ctl("plan", shop.ref, "-f", file, "--reuse-values", "--exit-code", exits=7).out
    assert "+  greeting: grüß" in shown and "hunter2" not in shown
    upgraded = ctl("upgrade", shop.ref, "--plan", shown.split()[1])
    assert "succeeded  Upgrade with Helm" in upgraded.err
    assert shop.payload(2)["config"] == {"greeting": "grüß", "password": "hunter2-and-more"}
    assert ctl("upgrade", shop.ref, "--plan", shown.split()[1], "--json", exits=3)["type"].endswith("stale-plan")

    rerun = ("rollback", shop.ref, "--idempotency-key", shop.namespace, "--json")
    assert ctl(*rerun)["id"] == ctl(*rerun)["id"] == ctl("operations", "--limit", 1, "--json")["items"][0]["id"]
    assert (shop.greeting, len(shop.statuses())) == ("hello", 3)


def test_changes_are_listed_and_reverted(ctl, shop):
    shop.install().upgrade_with_cli(greeting="two")
    shop.upgrade_with_cli(greeting="three")
    shop.api.wait_for(shop.path, revision=3, status="deployed")
    third, second, _ = (each["id"] for each in ctl("changes", "-n", shop.namespace, "--since", "1h", "--json")["items"])

    assert re.search(rf"^{second} .*outside.*to revision 2.* yes$", ctl("changes", "-n", shop.namespace).out, re.M)
    assert f"A revert also undoes: {third}\n@@ -0,0 +1 @@ Values\n+greeting: two" in ctl("changes", second).out
    assert "must be a duration" in ctl("changes", "--since", "noon", exits=3).err
    assert "also undoes 1 later change" in ctl("revert", second, "--dry-run").out
    assert "also undoes 1 later change" in ctl("revert", second).err
    assert shop.greeting == "hello"


def test_a_failure_ends_it_and_is_notified(ctl, shop, server, receiver):
    shop.install()
    server.api.post("/notifications", {"name": "chat", "url": receiver.url}, 201)
    failed = ctl("upgrade", shop.ref, "--set", "refuse=\x1b[2Jnever", exits=1)
    assert "never" in failed.out and "\x1b" not in failed.out + failed.err
    assert f"{shop.namespace}/shop" in eventually(lambda: receiver.messages)[0]["text"]
    server.api.http.delete("/notifications/chat")


def test_approval_and_waiters(ctl, shop, server, token):
    shop.install(files={**SHOP, "templates/claim.yaml": CLAIM})
    assert "was cancelled" in ctl("cancel", shop.request("uninstall")["id"]).out
    number = shop.request("uninstall")["id"]
    path = f"/operations/{number}/wait"
    waiting = server.api.get(path, timeout=55)
    assert waiting["settled"] and waiting["needs_approval"]
    assert ctl("wait", number, exits=4).out.splitlines()[1:] == [
        f"LOSS OF DATA: PersistentVolumeClaim data. {waiting['question']['losses'][0]['reason']}",
        f"  Destroy the data and go on: quarterdeck ctl approve {number} --wait-id {waiting['wait_id']}",
        f"  Cancel: quarterdeck ctl cancel {number} --wait-id {waiting['wait_id']}",
    ]
    assert "--wait-id" in ctl("approve", number, exits=3).err
    assert "cannot be skipped" in ctl("skip", number, exits=3).err
    (web,) = server.processes("quarterdeck web")

    def ask():
        connection = HTTPConnection("127.0.0.1", urlsplit(server.url).port, timeout=120)
        target = f"/deck/api/v1{path}?timeout=55&seen={waiting['progress']}"
        connection.request("GET", target, headers={"Authorization": f"Bearer {token}"})
        return connection

    waiters = [ask() for _ in range(40)]
    assert server.api.get(path, timeout=0.01, seen=waiting["progress"]) == waiting
    eventually(lambda: web.num_threads() < len(waiters), 30)
    ctl("approve", number, "--wait-id", "another", exits=3)
    assert ctl("approve", number, "--wait-id", waiting["wait_id"], "--json")["state"] == "succeeded"
    for connection in waiters:
        assert not json.load(connection.getresponse())["needs_approval"]
        connection.close()


def test_two_web_processes_start_one_operation(shop, server, token, tmp_path):
    shop.install()
    environment = {name: server.environment[name] for name in ("QUARTERDECK_DATA_DIR", "KUBECONFIG")}
    with Server(tmp_path, ["--role", "web"], environment) as second, ThreadPoolExecutor(6) as pool:
        clients = [Api(each.url, token).http for each in (server, second) * 3]
        request = {"json": {"values": {"greeting": "once"}}, "headers": {"Idempotency-Key": shop.namespace}}
        answers = list(pool.map(lambda client: client.post(f"{shop.path}/upgrade", **request), clients))
    assert {(each.status_code, each.json()["id"]) for each in answers} == {(202, answers[0].json()["id"])}
    server.api.succeeded(answers[0].json())
    assert server.api.get("/operations", target=answers[0].json()["target"])["count"] == 1


def test_it_outlasts_a_restart_that_swallows_the_answer(ctl, shop, server, proxy):
    shop.install()
    with ThreadPoolExecutor() as pool:
        restarts = []
        proxy.after_post = lambda: (server.stop(), restarts.append(pool.submit(server.start)))
        assert "Trying again" in ctl("upgrade", shop.ref, "--set", "greeting=once").err
        restarts[0].result()
    assert shop.greeting == "once"
    assert ctl("operations", "--target", f"release:default/{shop.ref}", "--json")["count"] == 1


def test_a_timeout_leaves_the_operation_running(ctl, shop):
    shop.install()
    number = ctl("upgrade", shop.ref, "--set", "hold=pre-upgrade", "--no-wait").out.strip()
    assert not ctl("wait", number, "--timeout", "0.3s", "--json", exits=5)["finished_at"]
    shop.api.post(f"/operations/{number}/cancel")
    assert "was cancelled" in ctl("wait", number, exits=1).out


def test_two_calls_that_set_different_values_at_once_both_hold(ctl, shop):
    shop.install()
    first = ctl("upgrade", shop.ref, "--set", "hold=pre-upgrade", "--set", "one=1", "--no-wait").out.strip()
    eventually(shop.held_pods)
    second = ctl("upgrade", shop.ref, "--set", "hold=", "--set", "two=2", "--no-wait").out.strip()

    shop.let_finish({"id": int(first)})
    ctl("wait", second)

    assert shop.payload(3)["config"] == {"hold": "", "one": 1, "two": 2}


def test_a_refusal_is_accepted_by_name_and_options_reach_helm(ctl, shop):
    shop.install()
    refused = ("upgrade", shop.ref, "--set", "replicas=-1")
    assert "Refused: Deployment/web" in ctl(*refused, "--dry-run", exits=3).out
    ctl(*refused, exits=1)
    assert shop.statuses() == ["deployed"]
    ctl(*refused, "--accept-refusal", "deployment/web", exits=1)

    options = ("--no-hooks", "--no-gate", "--crds=skip", "--take-ownership", "--helm-timeout=1m", "--description=Why")
    ctl("upgrade", shop.ref, "--set", "hold=pre-upgrade", *options)

    assert shop.api.wait_for(shop.path, revision=3, gate="skipped")["description"] == "Why"


def test_install_read_and_uninstall(ctl, shop):
    install = ("install", shop.ref, shop.offering(SHOP)["chart"], "--set", "password=hunter2-and-more")
    assert "Create ConfigMap settings" in ctl(*install, "--dry-run", "--exit-code", exits=7).out
    ctl(*install)
    shop.api.wait_for(shop.path, revision=1, status="deployed")
    assert ctl("history", shop.ref).out.splitlines()[1].split()[:5:2] == ["1", "deployed", "1.0.0"]
    assert "hunter2" not in ctl("values", shop.ref).out
    assert ctl("values", shop.ref, "--reveal", "--revision", 1).out == "password: hunter2-and-more\n"
    assert "greeting: hello" in ctl("values", shop.ref, "--all").out
    assert "Delete ConfigMap settings" in ctl("uninstall", shop.ref, "--dry-run").out
    ctl("uninstall", shop.ref, "--keep-history")
    assert shop.statuses() == ["uninstalled"]


@pytest.fixture
def stack(shop, tmp_path):
    """Writes a stack file with a local chart. Its releases start on line 3, one to a line."""
    write_files(shop.chart, SHOP)

    def write(*releases, **fields):
        lines = [json.dumps({"name": "shop", "namespace": shop.namespace, "chart": "./shop", **it}) for it in releases]
        rest = "".join(f"\n{key}: {json.dumps(value)}" for key, value in fields.items())
        text = f"name: {shop.namespace}\nreleases: [\n" + ",\n".join(lines) + f"\n ]{rest}"
        return "-f", write_files(tmp_path, {"stack.yaml": text}) / "stack.yaml"

    return write


def test_a_stack_is_previewed_applied_exported_and_pruned(ctl, shop, stack, tmp_path):
    write_files(tmp_path, {"values.yaml": "{greeting: grüß, password: hunter2-and-more}"})
    file = stack({"values": ["values.yaml"]})
    shown = ctl("diff", *file, "--exit-code", exits=7).out
    assert shown.startswith(f"Stack {shop.namespace}: 1 to install.") and "hunter2" not in shown
    assert f"succeeded  install default/{shop.ref}" in ctl("apply", *file, "--plan", shown.split()[6]).err
    assert shop.greeting == "grüß"
    assert "no changes" in ctl("diff", *file, "--exit-code", "--format", "markdown").out
    applied = ctl("apply", *file)
    assert f"/deck/operations/{applied.out.split()[1]}\n" in applied.err
    assert shop.statuses() == ["deployed"]
    shop.api.wait_for(f"/stacks/{shop.namespace}", in_sync=True)
    listed = ctl("stacks", shop.namespace, "--exit-code").out
    assert (
        re.search(r"DECLARED +INSTALLED.*\n.*(shop 1.0.0 +){2}in sync", listed) and shop.namespace in ctl("stacks").out
    )
    assert "They are the same." in ctl("compare", shop.ref, shop.ref, "--exit-code").out

    exported = ctl("export", "-n", shop.namespace, "--name", shop.namespace).out
    assert "hunter2" not in exported
    ctl("diff", "-f", write_files(tmp_path, {"exported.yaml": exported}) / "exported.yaml", "--exit-code")
    write_files(tmp_path, {"other.yaml": exported.replace(f"name: {shop.namespace}", "name: other", 1)})
    assert "other.yaml, line " in ctl("diff", "-f", tmp_path / "other.yaml", exits=3).err

    assert "1 orphan" in ctl("diff", *stack(), "--exit-code").out
    ctl("apply", *stack(), "--prune")
    assert not shop.cluster.api.items(shop.secrets)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"name": "b", "vaules": []}, "vaules: There is no such key"),
        ({"name": "b", "needs": ["nothing"]}, "needs: "),
        ({}, "The release .* is listed twice"),
    ],
)
def test_the_servers_refusal_of_a_stack_names_the_line(ctl, stack, second, message):
    assert re.search(f"stack.yaml, line 4: {message}", ctl("apply", *stack({}, second), exits=2).err)


def test_a_release_that_has_changed_meanwhile_shows_its_new_diff(ctl, shop, stack):
    shop.install()
    stages = [{"name": "all", "clusters": {"name": "default"}, "approval": True}]
    number = ctl("apply", *stack({"values": [{"greeting": "new"}]}, stages=stages), "--json", exits=4)["id"]
    assert "is paused" in ctl("pause", number).out
    ctl("resume", number, exits=4)
    shop.upgrade_with_cli(greeting="meanwhile")
    assert ctl("approve", number, exits=4).err.count("-  greeting: meanwhile\n+  greeting: new") == 1
    ctl("approve", number)
    assert "1 to roll back" in ctl("undo", number, "--dry-run").out
    ctl("undo", number)
    assert shop.greeting == "meanwhile"


def test_a_release_that_fails_in_a_rollout_shows_its_cause(ctl, stack):
    release = {"values": [{"replicas": -1}]}
    assert "REFUSED: Deployment/web" in ctl("diff", *stack(release), exits=3).out
    file = stack(release | {"acceptRefusals": ["Deployment/web"]})
    assert "Accepted refusal" in ctl("diff", *file).out
    failed = ctl("apply", *file, exits=1)
    assert "must be greater than or equal to 0" in failed.err and "Waiting for" not in failed.err
    assert "must be greater" in ctl("retry", failed.out.split()[1], exits=1).err


def test_a_promotion_keeps_the_values(ctl, shop):
    shop.install({"greeting": "own"})
    chart = shop.offering({**SHOP, "Chart.yaml": SHOP["Chart.yaml"].replace("1.0.0", "1.1.0")})["chart"]
    promote = ("promote", shop.ref, "--chart", chart, "--version", "1.1.0", "--stage")
    assert "selects no cluster" in ctl(*promote, "env=nowhere", exits=2).err
    ctl("promote", "--plan", ctl(*promote, "name=default:tests", "--dry-run", "--json")["id"])
    assert (shop.greeting, shop.payload(2)["chart"]["metadata"]["version"]) == ("own", "1.1.0")


def test_a_helmfile_is_applied_as_it_is(ctl, shop, tmp_path, monkeypatch):
    use_helmfile(monkeypatch, tmp_path)
    write_files(shop.chart, SHOP)
    helmfile = f"""
        environments: {{prod: {{}}}}
        ---
        releases:
          - name: shop
            namespace: {shop.namespace}
            chart: ../shop
            values: [greeting: {{{{ .Environment.Name }}}}]
    """
    file = write_files(tmp_path / "deploy", {"helmfile.yaml.gotmpl": helmfile}) / "helmfile.yaml.gotmpl"
    assert "named deploy-prod" in ctl("apply", "--helmfile", file, "-e", "prod").err
    assert shop.greeting == "prod"
    shop.api.wait_for("/stacks/deploy-prod", in_sync=True)
    taken = ctl("diff", "--helmfile", file, "-e", "prod", "--name", "other", exits=3).err
    assert "helmfile.yaml.gotmpl, line 4: " in taken
