import pytest

from project.common.errors import Unavailable
from project.kube.errors import ApiError
from project.sandbox.cluster import Sandbox
from project.sandbox.simulated_pods import START_SECONDS
from tests.project.sandbox.support import APPS, JOBS, PODS, connect, holds, pod, pods_of, workload
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sandbox(new_directory):
    with Sandbox(new_directory(), "simulated") as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def client(sandbox):
    return connect(sandbox)


def test_says_why_pods_are_simulated(sandbox, tmp_path):
    assert not sandbox.real_pods
    assert "asked for" in sandbox.simulated_reason
    with pytest.raises(Unavailable, match="real pods"):
        sandbox.load_image("sandbox.test/nothing:1", tmp_path, [])


@pytest.mark.parametrize(
    ("plural", "spec", "counter", "count"),
    [
        ("deployments", {"replicas": 3}, "availableReplicas", 3),
        ("statefulsets", {"replicas": 2}, "availableReplicas", 2),
        ("daemonsets", {}, "numberAvailable", 1),
    ],
)
def test_workloads_become_available_and_go_away(client, plural, spec, counter, count):
    path = f"{APPS}/{plural}/{plural}"
    client.create(f"{APPS}/{plural}", workload(plural, **spec))
    eventually(lambda: client.get(path)["status"].get(counter) == count)
    assert len({each["status"]["podIP"] for each in pods_of(client, plural)}) == count

    client.delete(path)
    eventually(lambda: not pods_of(client, plural))


@pytest.mark.parametrize("policy", ["Never", "OnFailure"])
def test_jobs_complete(client, policy):
    name = policy.lower()
    template = pod(name, restartPolicy=policy, initContainers=[{"name": "first", "image": "anything"}])
    client.create(JOBS, {"metadata": {"name": name}, "spec": {"template": template}})
    eventually(lambda: holds(client.get(f"{JOBS}/{name}"), "Complete"))


def test_start_seconds_holds_a_pod_until_it_is_lowered(client):
    path = f"{PODS}/held"
    client.create(PODS, pod("held", annotations={START_SECONDS: "1e30"}, restartPolicy="Never"))
    client.create(PODS, pod("brief", annotations={START_SECONDS: "0.5"}))
    eventually(lambda: holds(client.get(f"{PODS}/brief"), "Ready"))
    eventually(lambda: client.get(path)["status"]["phase"] == "Running")
    assert not holds(client.get(path), "Ready")

    client.patch(path, {"metadata": {"annotations": {START_SECONDS: "0"}}})
    eventually(lambda: client.get(path)["status"]["phase"] == "Succeeded")


def test_a_job_whose_pod_is_deleted_early_fails(client):
    template = pod("cut", annotations={START_SECONDS: "3600"}, restartPolicy="Never")
    client.create(JOBS, {"metadata": {"name": "cut"}, "spec": {"template": template, "backoffLimit": 0}})
    (running,) = eventually(lambda: [each for each in pods_of(client, "cut") if each["status"]["phase"] == "Running"])
    client.delete(f"{PODS}/{running['metadata']['name']}")
    eventually(lambda: holds(client.get(f"{JOBS}/cut"), "Failed") and not pods_of(client, "cut"))


@pytest.mark.parametrize("value", ["soon", "", "-5", "nan", "inf"])
def test_bad_start_seconds_are_ignored(client, value):
    name = f"bad-{value}-value"
    client.create(PODS, pod(name, annotations={START_SECONDS: value}))
    eventually(lambda: holds(client.get(f"{PODS}/{name}"), "Ready"))


def test_the_api_server_does_not_dial_made_up_addresses(client):
    client.create(PODS, pod("proxied"))
    eventually(lambda: holds(client.get(f"{PODS}/proxied"), "Ready"))
    with pytest.raises(ApiError, match="simulated-pods-have-no-network"):
        client.get(f"{PODS}/proxied:8080/proxy/")
