import shutil

import pytest

from project.common.errors import Invalid, Unavailable
from project.sandbox.cluster import Sandbox
from project.sandbox.requirements import find_program
from tests.project.sandbox.support import APPS, PODS, SERVICES, connect, kubectl, needs_real_pods, pod, workload
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, needs_real_pods]


@pytest.fixture(scope="module")
def sandbox(new_directory):
    with Sandbox(new_directory()) as sandbox:
        yield sandbox


def output_of(sandbox, name):
    client = connect(sandbox)
    eventually(lambda: client.get(f"{PODS}/{name}")["status"]["phase"] == "Succeeded")
    return kubectl(sandbox, "logs", name)


def test_auto_picks_real_pods(sandbox):
    assert (sandbox.real_pods, sandbox.simulated_reason) == (True, "")


def test_a_pod_serves_through_a_service_by_name(sandbox):
    client = connect(sandbox)
    client.create(f"{APPS}/deployments", workload("web"))
    ports = [{"port": 80, "targetPort": 8080}]
    client.create(SERVICES, {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": ports}})
    script = "for try in $(seq 60); do wget -qO- http://web 2>/dev/null && exit; sleep 1; done; exit 1"
    client.create(PODS, pod("visitor", script, restartPolicy="Never", securityContext={"runAsUser": 1000}))

    assert output_of(sandbox, "visitor") == "ahoy\n"
    assert kubectl(sandbox, "exec", "deployment/web", "--", "wget", "-qO-", "http://web.default.svc") == "ahoy\n"
    assert kubectl(sandbox, "get", "--raw", f"{SERVICES}/web:80/proxy/") == "ahoy\n"


def test_a_loaded_image_runs(sandbox, tmp_path):
    shutil.copy(find_program("busybox"), tmp_path / "cat")
    (tmp_path / "greeting").write_text("from a folder\n")
    sandbox.load_image("sandbox.test/greeter:1", tmp_path, ["/cat", "/greeting"])

    containers = [{"name": "main", "image": "sandbox.test/greeter:1"}]
    connect(sandbox).create(PODS, pod("greeter", containers=containers, restartPolicy="Never"))
    assert output_of(sandbox, "greeter") == "from a folder\n"


def test_a_bad_image_is_refused_and_the_cluster_goes_on(sandbox, tmp_path):
    with pytest.raises(Invalid, match="absent"):
        sandbox.load_image("sandbox.test/absent:1", tmp_path / "absent", [])
    with pytest.raises(Unavailable, match="import"):
        sandbox.load_image("Not A Name", tmp_path, [])
    assert sandbox.is_running()
