import pytest

from project.kube.client import KubeClient
from releases_app.installations.clickhouse import schema
from releases_app.installations.clickhouse.transport import SqlFailed
from tests.support.waiting import eventually

PASSWORD = "operator's secret"


def replicated(path="/tables/{shard}/NAME", replica="{replica}"):
    return f"ReplicatedMergeTree('{path}', '{replica}') ORDER BY id"


def copy_once(target, siblings=(), others=(), **options):
    defaults = {"replica_policy": "All", "shard_policy": "All", "drops_stale": True, "log": print, "check": lambda: 0}
    defaults["require_rows"] = lambda: 0
    names = target.macros["replica"], target.macros["shard"]
    return schema.copy(target, *names, siblings, others, **{**defaults, **options})


def copy(target, siblings=(), others=(), **options):
    eventually(lambda: copy_once(target, siblings, others, **options) == "")


def refusal(function, *arguments, **options):
    with pytest.raises(SqlFailed) as refused:
        function(*arguments, **options)
    return str(refused.value)


def tables(server, database):
    return server.column(f"SELECT name FROM system.tables WHERE database = '{database}' ORDER BY name")


def place(server, database, table):
    which = f"database = '{database}' AND table = '{table}'"
    return server.column(f"SELECT zookeeper_path, replica_name FROM system.replicas WHERE {which}")


def client(*, read_only=False):
    """Direct SQL asks it only whether writing is allowed, so it never connects."""
    kubeconfig = {
        "current-context": "unused",
        "contexts": [{"name": "unused", "context": {"cluster": "unused"}}],
        "clusters": [{"name": "unused", "cluster": {"server": "https://cluster.invalid"}}],
    }
    return KubeClient(kubeconfig, read_only=read_only)


def pod_at(name, port, port_name="http"):
    containers = [{"name": "clickhouse", "ports": [{"name": port_name, "containerPort": port}]}]
    return {"metadata": {"name": name}, "spec": {"containers": containers}, "status": {"podIP": "127.0.0.1"}}
