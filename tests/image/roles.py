"""The built image's contents, and the chart's variant with PostgreSQL on it. `make image` gives this to pytest."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from project.processes import tools
from project.runtime.liveness import HUNG_AFTER_SECONDS
from tests.deploy import image
from tests.deploy.installation import Installation, new_namespace, run_pod
from tests.deploy.support import CHART
from tests.releases_app.releases.support import Release
from tests.support.server import Api
from tests.support.waiting import eventually

# The chart's liveness probe fails six times, 10 s apart, before the kubelet acts.
UNTIL_RESTART = timedelta(seconds=HUNG_AFTER_SECONDS + 80)
_POSTGRES = """
initdb --no-sync --auth=trust --username=quarterdeck --encoding=UTF8 --locale=C /data/postgres
echo 'host all all all trust' >> /data/postgres/pg_hba.conf
exec postgres -D /data/postgres -h '*' -k '' -F
"""
# The image has no pgrep.
_FIND = 'for each in /proc/[0-9]*; do if tr "\\0" " " < $each/cmdline | grep -q "$1"; then echo ${each##*/}; fi; done'


@pytest.fixture(scope="module")
def database(real_cluster, tmp_path_factory):
    """conda-forge's PostgreSQL, from this machine's folder into a pod."""
    image.load(real_cluster, tmp_path_factory.mktemp("image"))
    programs = tools.ensure("postgres")
    container = {
        "name": "postgres",
        "image": image.NAME,
        "command": ["tini", "--", "sh", "-ec", f"PATH={programs}:$PATH{_POSTGRES}"],
        "volumeMounts": [{"name": "programs", "mountPath": str(programs.parent), "readOnly": True}],
        "readinessProbe": {"tcpSocket": {"port": 5432}, "periodSeconds": 1},
    }
    volumes = [{"name": "programs", "hostPath": {"path": str(programs.parent)}}]
    with new_namespace(real_cluster, "database", "privileged") as namespace:
        yield f"postgres://quarterdeck@{run_pod(real_cluster, namespace, container, volumes)}/postgres"


@pytest.fixture(scope="module")
def installation(real_cluster, database):
    roles = {"web": {"replicas": 1}, "worker": {"replicas": 1}, "controller": {"replicas": 2}}
    with new_namespace(real_cluster, "roles") as namespace:
        installation = Installation(real_cluster, namespace, {"database": {"existingSecret": "url"}, "roles": roles})
        installation.kubectl("create", "secret", "generic", "url", "--from-file=url=/dev/stdin", input=database)
        installation.helm("install", "quarterdeck", CHART, "--values", "-")
        eventually(lambda: readiness(installation) == [True] * 4, 300)
        installation.pod = "deploy/quarterdeck-web"
        yield installation
        print(installation.kubectl("logs", "--selector", "app.kubernetes.io/name=quarterdeck", "--tail", "50"))
        installation.helm("uninstall", "quarterdeck")


def readiness(installation):
    return [each["ready"] for pod in installation.pods() for each in pod["status"].get("containerStatuses", [])]


def restarted(installation):
    pods = [pod for pod in installation.pods() if pod["status"]["containerStatuses"][0]["restartCount"]]
    return [pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in pods]


def send(cluster, namespace, pod, signal, command_line):
    """To the processes of one container whose command line begins so."""
    in_pod = ("--namespace", namespace, "exec", pod, "--", "sh", "-c")
    found = cluster.kubectl(*in_pod, _FIND, "sh", f"^{command_line}").split()
    assert found
    cluster.kubectl(*in_pod, f"kill -{signal} {' '.join(found)}")


def upgrades_a_release(installation, namespace, folder):
    token = installation.run("quarterdeck", "token", namespace, "--role=operator").splitlines()[-1]
    with installation.forwarded() as url:
        release = Release(installation.cluster, Api(url, token), namespace, folder).install()
        release.apply(values={"greeting": "ahoy"})
    return release.greeting == "ahoy"


def test_a_start_compiles_nothing_and_hooks_find_their_programs(installation):
    said = installation.run("sh", "-c", "python -v /opt/quarterdeck/bin/quarterdeck shell_lib 2>&1")
    assert "# code object from '" in said
    assert not [line for line in said.splitlines() if line.startswith("# code object from /")]
    versions = installation.run(
        "bash", "-c", "source /shell_lib.sh; kubectl version -o json | jq -c '[.[].gitVersion?]'"
    )
    assert f"v{tools.KUBERNETES_VERSION}" in json.loads(versions)


def test_the_roles_work_together_and_the_dashboard_has_its_files(installation, real_namespace, tmp_path):
    assert upgrades_a_release(installation, real_namespace, tmp_path)
    with installation.forwarded() as url:
        assert Api(url, "none").http.get(f"{url}static/favicon.svg").status_code == 200


def test_a_database_that_hangs_restarts_nothing(installation, real_cluster, real_namespace, tmp_path):
    def unready_for_long_enough():
        conditions = [each for pod in installation.pods() for each in pod["status"]["conditions"]]
        ready = [each for each in conditions if each["type"] == "Ready"]
        assert {each["status"] for each in ready} == {"False"}
        return (
            datetime.now(UTC) - max(datetime.fromisoformat(each["lastTransitionTime"]) for each in ready)
            > UNTIL_RESTART
        )

    send(real_cluster, "database", "postgres", "STOP", "postgres")
    try:
        eventually(unready_for_long_enough, 300)
    finally:
        send(real_cluster, "database", "postgres", "CONT", "postgres")
    eventually(lambda: all(readiness(installation)))
    assert upgrades_a_release(installation, real_namespace, tmp_path)
    assert restarted(installation) == []


def test_the_kubelet_restarts_a_worker_that_hangs_and_no_other(installation, real_cluster, real_namespace, tmp_path):
    send(
        real_cluster,
        installation.namespace,
        "deploy/quarterdeck-worker",
        "STOP",
        "/opt/quarterdeck/bin/python .* serve",
    )
    eventually(lambda: restarted(installation) and all(readiness(installation)), 400)
    assert upgrades_a_release(installation, real_namespace, tmp_path)
    assert restarted(installation) == ["worker"]
