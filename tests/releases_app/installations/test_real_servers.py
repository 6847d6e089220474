"""Real ClickHouse servers with ZooKeeper, in real pods. The tests tell one story, on one installation."""

import re
import subprocess
from contextlib import contextmanager

import pytest
from kazoo.client import KazooClient

from project.common.trees import at
from project.processes import tools
from project.sandbox import layout
from releases_app.installations.desired.objects import volume_check
from tests.deploy.monitoring import job_of, service_monitor
from tests.releases_app.installations.server_metrics.support import RULES, raised
from tests.releases_app.installations.site import Site, actions, always_served, manifest, pod_name, restarts
from tests.support import prometheus
from tests.support.clickhouse import IMAGE
from tests.support.fleet import Fleet
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

NAMESPACE, PASSWORD, PATIENCE = "real-hosts", "correct-horse", 240
WIPE = "cd /var/lib/clickhouse && mv metadata lost && rm -rf lost data"
CLIENT = r"""
ask() {
  path="/?user=app&password=$PASSWORD&insert_distributed_sync=1"
  request="POST $path HTTP/1.0\r\nContent-Length: ${#1}\r\n\r\n$1"
  answer=$(nc -w 30 clickhouse-db 8123 -e sh -c 'printf "$0"; cat >&2' "$request" 2>&1 | tr '\r\n' '  ')
  case $answer in "HTTP/1."?" 200 "*) echo "$2" ;; *) echo "failed $(date +%T) $answer" ;; esac
}
id=$FIRST
until [ -e /tmp/stop ]; do
  id=$((id + 1))
  ask "INSERT INTO everywhere VALUES ($id)" "wrote $id"
  ask "SELECT count() FROM everywhere" read
  sleep 0.4
done
echo stopped
"""


class Servers(Site):
    def __init__(self, server, clickhouse):
        super().__init__(server, clickhouse.cluster, NAMESPACE)
        self.clickhouse, self.clients = clickhouse, 0

    def manifest(self, replicas, **settings):
        users = {"app/password": PASSWORD, "app/networks/ip": "0.0.0.0/0"}
        configuration = {
            "zookeeper": self.clickhouse.zookeeper,
            "users": users,
            "settings": {"logger/level": "warning", **settings},
        }
        document = manifest(image=IMAGE, configuration=configuration, reconcile={"configMapPropagationTimeout": 3})
        document["spec"]["configuration"]["clusters"][0]["layout"] = {
            "shards": [{"replicasCount": each} for each in replicas]
        }
        # 18.16 goes on fetching parts from the address that a replica first had, so each gets one that lasts.
        ports = [{"name": name, "port": port} for name, port in (("http", 8123), ("tcp", 9000), ("interserver", 9009))]
        lasting = {"name": "lasting", "spec": {"type": "ClusterIP", "publishNotReadyAddresses": True, "ports": ports}}
        document["spec"]["templates"]["serviceTemplates"] = [lasting]
        document["spec"]["defaults"]["templates"]["replicaServiceTemplate"] = "lasting"
        probe = {"httpGet": {"path": "/ping", "port": "http"}, "periodSeconds": 1, "timeoutSeconds": 10}
        document["spec"]["templates"]["podTemplates"][0]["spec"]["containers"][0]["readinessProbe"] = probe
        return document

    def sql(self, host, text):
        return self.clickhouse.sql(NAMESPACE, pod_name(host), text, "app", PASSWORD)

    def ids(self, host):
        return set(self.sql(host, "SELECT id FROM here").split())

    def events_of(self, host):
        """The reasons, for its present pod."""
        query = {"fieldSelector": f"involvedObject.uid={at(self.pod(host), 'metadata', 'uid')}"}
        return [each["reason"] for each in self.cluster.api.items(f"/api/v1/namespaces/{NAMESPACE}/events", query)]

    def replicas_of(self, shard):
        return set(
            self.sql(f"{shard}-0", f"SELECT name FROM system.zookeeper WHERE path = '/story/{shard}/replicas'").split()
        )

    @contextmanager
    def under_load(self):
        """A client in the cluster reads and writes through the Service. Yields its log, which is whole afterwards."""
        self.clients += 1
        name, lines = f"client-{self.clients}", []
        first = [{"name": "FIRST", "value": f"{self.clients}00000"}, {"name": "PASSWORD", "value": PASSWORD}]
        container = {"name": "client", "image": "sandbox.test/busybox:1", "command": ["sh", "-c", CLIENT], "env": first}
        self.cluster.api.create(
            self.at("Pod"), {"metadata": {"name": name}, "spec": {"containers": [container], "restartPolicy": "Never"}}
        )

        def log():
            is_started = self.get("Pod", name)["status"]["phase"] != "Pending"
            return (
                self.cluster.api.open("GET", self.at("Pod", name) + "/log", accept="*/*").data.decode()
                if is_started
                else ""
            )

        eventually(lambda: "wrote" in log())
        yield lines
        self.cluster.kubectl(
            "exec", "--namespace", NAMESPACE, name, "--", "sh", "-c", "(sleep 1; touch /tmp/stop) >/dev/null 2>&1 &"
        )
        lines += eventually(lambda: "stopped" in (text := log()) and text).splitlines()

    def has_every_row(self, lines, hosts):
        written = set(re.findall(r"^wrote (\d+)$", "\n".join(lines), re.MULTILINE))
        assert len(written) > 10

        def whole():
            due = {host: {each for each in written if int(each) % 2 == int(host[0])} for host in hosts}
            missing = {host: lacking for host in hosts if (lacking := due[host] - self.ids(host))}
            queue = "SELECT new_part_name, source_replica, last_exception FROM system.replication_queue"
            assert not missing, f"{missing} {[self.sql(host, queue) for host in missing]}"
            return True

        eventually(whole)


@pytest.fixture(scope="module")
def site(clickhouse, serve_for_module):
    cluster = clickhouse.cluster
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    settings = {"QUARTERDECK_CONTROLLERS": "installations", "QUARTERDECK_NAMESPACES": NAMESPACE}
    settings["QUARTERDECK_CLICKHOUSE_NETWORKS"] = layout.POD_GATEWAY  # as `serve --sandbox` sets it
    site = Servers(serve_for_module(KUBECONFIG=cluster.kubeconfig, **settings), clickhouse)
    site.roll_out(site.manifest([2, 2]), PATIENCE)
    for host in ("0-0", "0-1", "1-0", "1-1"):
        site.sql(
            host,
            "CREATE TABLE here (id UInt64) ENGINE = ReplicatedMergeTree('/story/{shard}', '{replica}') ORDER BY id",
        )
        site.sql(host, "CREATE TABLE everywhere AS here ENGINE = Distributed(main, default, here, id)")
    yield site
    cluster.api.delete(f"/api/v1/namespaces/{NAMESPACE}")
    eventually(lambda: site.resource() is None)


def test_a_rolling_restart_and_a_new_replica_lose_no_row_although_quarterdeck_is_killed(site):
    document = site.manifest([3, 2], keep_alive_timeout=7)
    assert actions(site.preview(document)) == {**dict.fromkeys(("0-0", "0-1", "1-0", "1-1"), "restart"), "0-2": "add"}
    old = site.pod("0-1")["metadata"]["uid"]
    with site.under_load() as log, site.watching_pods() as states:
        operation = site.submit(document)
        eventually(
            lambda: (
                not (pod := site.pod("0-1")) or pod["metadata"]["uid"] != old or "deletionTimestamp" in pod["metadata"]
            ),
            PATIENCE,
        )
        site.server.kill()
        site.server.start()
        site.api.succeeded(operation, PATIENCE)
    assert restarts(states) == ["0-2", "0-0", "0-1", "1-0", "1-1"]
    assert always_served(states, 2)
    # On a busy machine a request can time out. What counts is that none is acknowledged and then lost.
    failures = [line for line in log if line.startswith("failed")]
    print(*failures, sep="\n")
    assert len(failures) < len(log) / 10
    assert not [line for line in failures if "Code: 60," in line]  # a host that lacks the tables
    site.has_every_row(log, ("0-0", "0-1", "0-2", "1-0", "1-1"))
    assert site.sql("1-1", "SELECT count() FROM system.clusters WHERE cluster = 'main'") == "5"
    site.host_shows("0-2", version="18.16.1", health="healthy", lag=0)


@contextmanager
def zookeeper_session(cluster):
    command = [tools.ensure("kubernetes") / "kubectl", "port-forward", "--namespace", "zookeeper", "zookeeper", ":2181"]
    with subprocess.Popen(command, env=cluster.environment, stdout=subprocess.PIPE, text=True) as forwarding:
        try:
            session = KazooClient(re.search(r"127\.0\.0\.1:\d+", forwarding.stdout.readline())[0], timeout=40)
            session.start(60)
            yield session
            session.stop()
        finally:
            forwarding.terminate()


def test_a_replica_that_is_removed_and_added_while_its_old_session_lives_joins_once_that_ends(site):
    pod, alive = site.at("Pod", pod_name("0-2")), "/story/0/replicas/chi-db-main-0-2/is_active"
    site.cluster.api.patch(pod, {"metadata": {"finalizers": ["test/until-the-session-is-held"]}})
    site.submit(site.manifest([2, 2], keep_alive_timeout=7))
    removal = site.steer(site.awaiting_approval(), "approve")
    with zookeeper_session(site.cluster) as session:
        eventually(lambda: not session.exists(alive), PATIENCE)
        session.create(alive, ephemeral=True)
        site.cluster.api.patch(pod, {"metadata": {"finalizers": None}})
        eventually(lambda: "is not dropped yet" in site.api.get(f"/operations/{removal['id']}")["reason"], PATIENCE)
        addition = site.submit(site.manifest([3, 2], keep_alive_timeout=7))
        eventually(lambda: "still has a session" in site.host_shows("0-2", PATIENCE, step="schema")["reason"])
        assert not site.is_in_traffic("0-2")
    site.api.succeeded(addition, PATIENCE)
    assert site.ids("0-2") == site.ids("0-0") != set()


def test_a_removed_replica_is_dropped(site):
    site.submit(site.manifest([2, 2], keep_alive_timeout=7))
    site.api.succeeded(site.steer(site.awaiting_approval(), "approve"), PATIENCE)
    assert site.replicas_of(0) == {"chi-db-main-0-0", "chi-db-main-0-1"}


def test_replicas_that_come_up_empty_while_quarterdeck_is_down_stay_out_of_traffic_until_they_are_rebuilt(site):
    """One has lost its claim, and the other only what was in it."""
    rows, old = {shard: site.ids(f"{shard}-1") for shard in "01"}, site.uids("Pod").values()
    assert all(rows.values())
    site.server.stop()
    site.lose_volume("0-0")
    site.cluster.kubectl("exec", "--namespace", NAMESPACE, pod_name("1-0"), "--", "sh", "-c", WIPE)
    site.cluster.api.delete(site.at("Pod", pod_name("1-0")))
    eventually(lambda: volume_check.is_holding(site.pod("1-0")), PATIENCE)
    eventually(
        lambda: "FailedMount" in site.events_of("0-0") and site.uids("Pod")[pod_name("0-0")] not in old, PATIENCE
    )
    assert not (site.is_in_traffic("0-0") or site.is_in_traffic("1-0"))

    site.server.start()

    for shard in "01":
        eventually(lambda host=f"{shard}-0": site.is_in_traffic(host), PATIENCE)
        assert site.ids(f"{shard}-0") == rows[shard] and site.pod(f"{shard}-0")["metadata"]["uid"] not in old
    site.settles()
    site.shows(health="healthy")


def test_copies_on_postgresql_export_each_series_once_and_only_a_dead_host_raises_an_alert(site, tmp_path):
    """They only observe, beside the server that manages the hosts. The chart's ServiceMonitor says how to scrape."""
    hostnames = {f"chi-db-main-{host}.{NAMESPACE}.svc.cluster.local" for host in ("0-0", "0-1", "1-0", "1-1")}
    ours = ("KUBECONFIG", "QUARTERDECK_CONTROLLERS", "QUARTERDECK_NAMESPACES", "QUARTERDECK_CLICKHOUSE_NETWORKS")
    environment = {name: site.server.environment[name] for name in ours}
    environment |= {"QUARTERDECK_OBSERVE": "true", "QUARTERDECK_HOST_CHECK_INTERVAL": "2s"}
    site.sql("0-0", "CREATE TABLE stuck ENGINE = MergeTree ORDER BY number AS SELECT number FROM numbers(9)")
    site.sql("0-0", "ALTER TABLE stuck DELETE WHERE throwIf(number = 5)")
    pods, doomed = site.uids("Pod"), site.at("Pod", pod_name("1-1"))
    with Postgres() as postgres, Fleet(tmp_path, postgres, **environment) as fleet:
        webs = fleet.copies["web"]
        printed = webs[0].command("token", "prometheus", "--role", "viewer", "--scope", f"default/{NAMESPACE}")
        job = job_of(service_monitor()["clickhouse"], [web.url for web in webs], printed.splitlines()[-1])
        with prometheus.running(tmp_path, RULES, [job]) as ask:

            def hosts_with(expression):
                return sorted(each["metric"]["hostname"] for each in ask("query", query=expression)["result"])

            version = f'chi_clickhouse_metric_VersionInteger{{exported_namespace="{NAMESPACE}",chi="db"}} == 18016001'
            eventually(lambda: hosts_with(version) == sorted(hostnames), PATIENCE)
            eventually(lambda: hosts_with("chi_clickhouse_metric_Uptime > 0"), PATIENCE)  # made once a minute
            assert hosts_with('chi_clickhouse_system_replicas_is_session_expired{table="here"} == 0')
            assert hosts_with('chi_clickhouse_table_parts_rows{table="stuck",active="1"} == 9') == [min(hostnames)]
            assert hosts_with('chi_clickhouse_table_mutations_parts_to_do{table="stuck"} == 1') == [min(hostnames)]
            (up,) = ask("query", query="up")["result"]
            assert (up["metric"]["app"], up["metric"]["namespace"]) == ("clickhouse-operator", "ops")

            fleet.holder("controller", fleet.controller_lease)[0].stop()
            site.cluster.api.patch(doomed, {"metadata": {"finalizers": ["test/stays-down"]}})
            site.cluster.api.delete(doomed)
            try:
                alert = ("NoServer", f"{NAMESPACE} db {max(hostnames)}")
                eventually(lambda: {each for each in raised(ask) if each[0] != "ManyRows"} == {alert}, PATIENCE)
                assert hosts_with(version) == sorted(hostnames)[:-1]
                assert set(hosts_with("max_over_time(chi_clickhouse_metric_fetch_errors[1h]) > 0")) == {max(hostnames)}
                past = webs[1].api.get(f"{site.path}/hosts/chi-db-main-1-1/metrics")
                assert (past["state"], past["points"][0]["lag"], past["points"][-1]["lag"]) == ("failing", 0, None)
                assert site.uids("Pod") == pods
            finally:
                site.cluster.api.patch(doomed, {"metadata": {"finalizers": None}})
        assert not [server.output for server in fleet.servers if "Traceback" in server.output]
