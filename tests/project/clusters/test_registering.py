import json
import os
import subprocess
import weakref
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from project.accounts.roles import COMMAND_LINE
from project.administration import clusters
from project.clusters import access
from project.clusters.models import Cluster
from project.clusters.terms import Term
from project.common.errors import Conflict
from project.kube.errors import Unreachable
from project.operations.models import Operation
from tests.project.clusters.support import grant, kubeconfig, release_in, token_of_new_account
from tests.releases_app.releases.support import Release
from tests.support.cluster import helm_binary
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


def test_an_upgrade_lands_in_the_registered_cluster(
    server, cluster, other, namespace, new_namespace, register, tmp_path
):
    edge = register()
    here = Release(cluster, server.api, namespace, tmp_path).install({"greeting": "here"})
    there = release_in(edge, other, server.api, new_namespace(namespace), tmp_path).install({"greeting": "there"})

    there.apply(values={"greeting": "upgraded"})

    assert (here.greeting, there.greeting) == ("here", "upgraded")
    server.api.wait_for(there.path, revision=2, status="deployed")
    rows = server.api.get("/releases", namespace=namespace, sort="-revision")["items"]
    assert [(f"/clusters/{row['cluster']}", row["revision"]) for row in rows] == [(edge, 2), ("/clusters/default", 1)]


def open_connections(server, proxy):
    (controller,) = server.processes("quarterdeck controller")
    return connections_to(proxy, controller)


def connections_to(proxy, process):
    established = (each for each in process.net_connections() if each.status == psutil.CONN_ESTABLISHED)
    return [each for each in established if proxy.url.endswith(f":{each.raddr.port}")]


def credential_files(server):
    """Those that hold anything, in the memory of the web process and the controller."""
    found = []
    for process in (*server.processes("quarterdeck web"), *server.processes("quarterdeck controller")):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if str(descriptor.readlink()).startswith("/memfd:"):
                    found.append(descriptor.read_bytes())
    return found


def test_a_removed_cluster_is_forgotten_and_left_alone(server, other, new_namespace, register, tmp_path):
    with Proxy(other.api.server) as proxy:
        edge = register(kubeconfig(other, proxy.url))
        shop = release_in(edge, other, server.api, new_namespace(), tmp_path)
        shop.write_record(1, "deployed")
        server.api.wait_for(shop.path, revision=1)
        assert open_connections(server, proxy)
        server.api.get(f"{shop.path}/values")
        release_in(edge, other, server.api, shop.namespace, tmp_path, "blog").install().preview()
        assert any(proxy.url.encode() in each for each in credential_files(server))

        assert server.api.http.delete(edge).status_code == 204

        server.api.get(edge, 404)
        assert server.api.get("/releases", namespace=shop.namespace)["count"] == 0
        assert shop.payload(1)["info"]["status"] == "deployed"
        eventually(lambda: not open_connections(server, proxy), 20)
        eventually(lambda: not any(proxy.url.encode() in each for each in credential_files(server)))


def test_a_process_wipes_the_credentials_of_a_cluster_that_another_one_removed(db, other):
    for name in ("removed", "kept"):
        clusters.register(COMMAND_LINE, name, kubeconfig(other))
    removed, kept = (Path(access.child_environment(name)["KUBECONFIG"]) for name in ("removed", "kept"))
    Cluster.objects.filter(name="removed").delete()

    access.forget_removed()

    assert (removed.read_text(), other.api.server in kept.read_text()) == ("", True)


@pytest.mark.parametrize("refused", ["the credentials", "every namespace", "one namespace"])
def test_no_connection_is_kept_to_a_removed_cluster_that_refused(server, other, new_namespace, register, refused):
    """Unlike a watch, a request that was answered leaves its connection open for the next."""
    home, foreign = new_namespace(), new_namespace()
    token = "expired" if refused == "the credentials" else token_of_new_account(other, home)
    if is_partly_read := refused == "one namespace":
        grant(other, home, home)
    with Proxy(other.api.server) as proxy:
        until = "connected" if is_partly_read else "unreachable"
        edge = register(kubeconfig(other, proxy.url, token), until, namespaces=[home, foreign])
        eventually(lambda: open_connections(server, proxy))

        assert server.api.http.delete(edge).status_code == 204

        eventually(lambda: not open_connections(server, proxy), 20)


def test_the_end_of_a_term_closes_a_client_that_something_still_holds(db, other):
    with Proxy(other.api.server) as proxy:
        term = Term(clusters.register(COMMAND_LINE, "edge", kubeconfig(other, proxy.url)))
        before = len(connections_to(proxy, psutil.Process()))
        with term.part() as part:
            held = part.connect()
        assert held.version() and len(connections_to(proxy, psutil.Process())) == before + 1

        term.end()

        assert len(connections_to(proxy, psutil.Process())) <= before
        with pytest.raises(Unreachable):
            held.version()


def test_other_roles_let_go_of_a_removed_clusters_client_once_it_is_old(db, other, monkeypatch):
    for name in ("removed", "kept"):
        clusters.register(COMMAND_LINE, name, kubeconfig(other))
    client = weakref.ref(access.client("removed"))
    clusters.remove(COMMAND_LINE, "removed")
    monkeypatch.setattr(access, "CLIENT_LIFETIME_SECONDS", 0)

    access.client("kept")

    assert client() is None


def test_new_credentials_take_effect_and_are_never_shown(server, other, new_namespace, register, tmp_path):
    home = new_namespace()
    token = token_of_new_account(other, home)
    grant(other, home, home)
    edge = register(kubeconfig(other, token="expired"), until="unreachable")
    assert "refused the credentials" in server.api.get(edge)["error"]
    shop = release_in(edge, other, server.api, home, tmp_path)
    shop.write_record(1, "deployed")

    answer = server.api.http.patch(edge, json={"kubeconfig": kubeconfig(other, token=token)})

    server.api.wait_for(edge, status="connected")
    assert server.api.get(f"{shop.path}/values")["revision"] == 1
    stored = b"".join(path.read_bytes() for path in server.folder.rglob("*") if path.is_file())
    assert token not in answer.text + server.api.http.get("/clusters").text and token.encode() not in stored


def test_another_address_starts_from_an_empty_mirror(server, other, new_namespace, register, tmp_path):
    shop = release_in(edge := register(), other, server.api, new_namespace(), tmp_path)
    shop.write_record(1, "deployed")
    server.api.wait_for(shop.path, revision=1)
    with Proxy(other.api.server) as proxy:
        proxy.go_down()
        server.api.http.patch(edge, json={"kubeconfig": kubeconfig(other, proxy.url)}).raise_for_status()
        server.api.wait_for(edge, status="unreachable", server=proxy.url)

        server.api.get(shop.path, 503)


def test_only_admins_manage_clusters_and_nobody_the_default_one(server, other, register):
    edge, admin, operator = register(), server.api.http, server.api_as("operator").http
    new = {"name": "new", "kubeconfig": kubeconfig(other)}
    answers = [
        (403, operator.post("/clusters", json=new)),
        (403, operator.patch(edge, json={"namespaces": []})),
        (403, operator.delete(edge)),
        (409, admin.post("/clusters", json={**new, "name": " default "})),
        (409, admin.post("/clusters", json={**new, "name": edge.rpartition("/")[2]})),
        (409, admin.patch("/clusters/default", json={"namespaces": ["a"]})),
        (409, admin.delete("/clusters/default")),
        (404, admin.delete("/clusters/new")),
        (422, admin.post("/clusters", json={**new, "name": "a/b"})),
        (422, admin.post("/clusters", json={**new, "namespaces": ["../a"]})),
        (413, admin.post("/clusters", json={**new, "namespaces": [f"n{number}" for number in range(51)]})),
        (422, admin.patch(edge, json={"context": "another"})),
    ]
    assert [answer.status_code for _, answer in answers] == [status for status, _ in answers]


@pytest.mark.parametrize(
    "reach",
    [{"target": "release:edge/shop/web"}, {"target": "stack:platform", "other_namespaces": ["a/b", "edge/shop"]}],
    ids=["a release's", "a rollout"],
)
def test_unfinished_operations_keep_a_cluster_and_its_address(transactional_db, other, reach):
    clusters.register(COMMAND_LINE, "edge", kubeconfig(other))
    Operation.objects.create(target="release:edge-2/shop/web")
    Operation.objects.create(target="stack:other", other_namespaces=["edge", "far-edge/shop", "edge-2/edge"])
    waiting = Operation.objects.create(**reach)

    clusters.change(COMMAND_LINE, "edge", kubeconfig=kubeconfig(other, token="renewed"))
    with pytest.raises(Conflict, match=f"unfinished operations: {waiting.id}[.]"):
        clusters.change(COMMAND_LINE, "edge", kubeconfig=kubeconfig(other, "https://127.0.0.1:1"))
    with pytest.raises(Conflict):
        clusters.remove(COMMAND_LINE, "edge")
    Operation.objects.filter(id=waiting.id).update(state="cancelled")
    clusters.remove(COMMAND_LINE, "edge")


@pytest.mark.parametrize("major", [3, 4])
def test_helm_uses_the_newest_stored_credentials_and_nothing_ambient(
    db, cluster, other, new_namespace, tmp_path, major
):
    def helm_list():
        environment = {**os.environ, **ambient, **access.child_environment("edge")}
        command = [helm_binary(major), "list", "--output=json", f"--namespace={home}"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    ambient = {
        **cluster.environment,
        **dict.fromkeys(("HELM_KUBETOKEN", "HELM_KUBEASUSER", "HELM_KUBEASGROUPS", "HELM_KUBECONTEXT"), "ambient"),
        **dict.fromkeys(("HELM_KUBECAFILE", "HELM_KUBETLS_SERVER_NAME"), "ambient"),
        "HELM_KUBEAPISERVER": cluster.api.server,
        "HELM_KUBEINSECURE_SKIP_TLS_VERIFY": "true",
    }
    home = new_namespace()
    token = token_of_new_account(other, home)
    grant(other, home, home)
    Release(other, None, home, tmp_path).write_record(1, "deployed")
    clusters.register(COMMAND_LINE, "edge", kubeconfig(other, token="expired"))
    assert "provide credentials" in helm_list().stderr

    clusters.change(COMMAND_LINE, "edge", kubeconfig=kubeconfig(other, token=token))

    listed = helm_list()
    assert ([row["name"] for row in json.loads(listed.stdout or "[]")], listed.stderr) == (["shop"], "")
    assert os.path.realpath(access.child_environment("edge")["KUBECONFIG"]).startswith("/memfd:")
