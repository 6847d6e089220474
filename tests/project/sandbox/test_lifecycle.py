import os
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from project.common.errors import Unavailable
from project.kube.client import KubeClient
from project.sandbox.cluster import Sandbox
from tests.project.sandbox.support import (
    CONFIG_MAPS,
    PODS,
    Footprint,
    component,
    connect,
    holds,
    host_state,
    in_both_modes,
    keeper_of,
    kubectl,
    needs_real_pods,
    owner_process,
    pod,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def run_pod(client, name):
    client.create(PODS, pod(name))
    eventually(lambda: holds(client.get(f"{PODS}/{name}"), "Ready"))


def serves(sandbox, name):
    return kubectl(sandbox, "exec", name, "--", "wget", "-qO-", "http://127.0.0.1:8080") == "ahoy\n"


@in_both_modes
def test_stopping_leaves_only_the_state(directory, pods):
    before = host_state()
    with Sandbox(directory, pods) as sandbox:
        client, kubeconfig = connect(sandbox), sandbox.kubeconfig.read_text()
        run_pod(client, "lasting")
        footprint = Footprint(directory)
        assert host_state() == before
    assert not sandbox.is_running()
    assert footprint.remains() == []
    assert host_state() == before
    sandbox.stop()

    with sandbox:
        assert sandbox.kubeconfig.read_text() == kubeconfig
        if sandbox.real_pods:
            eventually(lambda: serves(sandbox, "lasting"))
        eventually(lambda: holds(client.get(f"{PODS}/lasting"), "Ready"))


@needs_real_pods
def test_a_directory_can_change_modes(directory):
    with Sandbox(directory, "simulated") as sandbox:
        run_pod(connect(sandbox), "first")
    with Sandbox(directory, "real") as sandbox:
        eventually(lambda: serves(sandbox, "first"))
    with Sandbox(directory, "simulated") as sandbox:
        run_pod(connect(sandbox), "second")


@in_both_modes
def test_components_come_back(directory, pods):
    with Sandbox(directory, pods) as sandbox:
        client, api_server = connect(sandbox), component(directory, "kube-apiserver")
        sandbox.restart_api_server()
        assert not api_server.is_running()
        client.create(CONFIG_MAPS, {"metadata": {"name": "after-restart"}})

        component(directory, "etcd").kill()
        component(directory, "kube-scheduler").kill()
        eventually(lambda: kubectl(sandbox, "get", "configmap", "after-restart"))
        run_pod(client, "after-crash")


@in_both_modes
def test_nothing_outlives_a_killed_owner(directory, pods):
    with owner_process(directory, pods) as (owner, report):
        assert report["threads"] == 1
        assert os.getsid(keeper_of(directory).pid) != os.getsid(owner.pid)
        run_pod(KubeClient(str(directory / "kubeconfig")), "doomed")
        footprint = Footprint(directory)
        owner.kill()
        eventually(lambda: not footprint.remains())


@in_both_modes
def test_nothing_outlives_a_killed_keeper_and_the_next_start_works(directory, pods):
    with Sandbox(directory, pods) as sandbox:
        run_pod(connect(sandbox), "survivor")
        footprint = Footprint(directory)
        keeper_of(directory).kill()
        eventually(lambda: not footprint.remains())
        assert not sandbox.is_running()
        with pytest.raises(Unavailable, match="not running"):
            sandbox.restart_api_server()

        sandbox.start()
        assert connect(sandbox).find(f"{PODS}/survivor")


@needs_real_pods
def test_stop_cleans_up_after_a_keeper_that_was_killed_with_its_fork(directory):
    with Sandbox(directory, "real"):
        footprint, keeper = Footprint(directory), keeper_of(directory)
        (fork,) = keeper.children()
        keeper.suspend()
        fork.kill()
        keeper.kill()
    eventually(lambda: not footprint.remains())


@in_both_modes
def test_sandboxes_run_side_by_side_but_not_in_one_directory(new_directory, pods):
    with Sandbox(new_directory(), pods) as first, Sandbox(new_directory(), pods) as second:
        with pytest.raises(Unavailable, match=rf"Another process \(id {os.getpid()}\) already uses"):
            Sandbox(first.directory, pods).start()
        run_pod(connect(first), "twin")
        run_pod(connect(second), "twin")


def test_a_taken_port_is_replaced(directory):
    directory.mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = squatter.getsockname()[1]
        (directory / "port").write_text(str(taken))
        with Sandbox(directory, "simulated") as sandbox:
            assert urlsplit(sandbox.server).port != taken


def test_a_failed_start_quotes_the_component(directory):
    directory.mkdir(parents=True)
    (directory / "etcd").write_text("a file where etcd expects its folder")
    sandbox = Sandbox(directory, "simulated")
    with pytest.raises(Unavailable, match=r"(?s)etcd ended with status.*not a directory"):
        sandbox.start()
    assert not sandbox.is_running()


@needs_real_pods
def test_auto_falls_back_when_no_container_starts(directory, tmp_path, monkeypatch):
    (tmp_path / "runc").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "runc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(Unavailable, match="runc"):
        Sandbox(directory, "real").start()
    with Sandbox(directory) as sandbox:
        assert not sandbox.real_pods
        assert "runc" in sandbox.simulated_reason


def test_an_ordinary_user_without_a_network_gets_simulated_pods(directory):
    then_drop_root = 'ip link set lo up && exec unshare --map-user=1000 --map-group=1000 "$@"'
    wrapper = ["unshare", "--map-root-user", "--net", "sh", "-c", then_drop_root, "sh"]
    if refusal := subprocess.run([*wrapper, "true"], capture_output=True, text=True).stderr:
        pytest.skip(f"Cannot make a user namespace with a network of its own: {refusal}")
    with owner_process(directory, "auto", wrapper) as (_, report):
        assert report["reason"] == "Real pods need root."
