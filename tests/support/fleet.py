"""Two copies of each role, with a data folder each. They share a PostgreSQL database, the key and perhaps a broker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from project.common.trees import digest
from tests.support.server import Server
from tests.support.waiting import eventually

ROLES = ("web", "controller", "worker")
KEY = "Shared by all roles"
# With `held: true`, Helm waits in a hook until the ConfigMap `go-ahead` exists and it is started again.
CHART = {
    "Chart.yaml": "{apiVersion: v2, name: note, version: 1.0.0}",
    "templates/note.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {a: '{{ .Values.a }}' } }",
    "templates/hold.yaml": """
{{- if and .Values.held (empty (lookup "v1" "ConfigMap" .Release.Namespace "go-ahead")) }}
apiVersion: batch/v1
kind: Job
metadata: {name: hold, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: sandbox.test/busybox:1}]}}
{{- end }}
""",
}


class Fleet:
    def __init__(self, folder, postgres, **environment):
        self._postgres = postgres
        shared = {"DATABASE_URL": postgres.create_database("fleet"), "QUARTERDECK_SECRET_KEY": KEY, **environment}
        self.copies = {role: [] for role in ROLES}
        for role in ROLES:
            for number in (1, 2):
                (home := folder / f"{role}-{number}").mkdir()
                self.copies[role].append(Server(home, ["--role", role], shared))
        self.servers = [server for pair in self.copies.values() for server in pair]

    def __enter__(self):
        """All at once, on an empty database."""
        try:
            self._each(Server.start)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._each(lambda server: hasattr(server, "process") and server.__exit__())

    @property
    def api(self):
        return self.copies["web"][0].api

    def row(self, query, *parameters):
        (row,) = self._postgres.rows("fleet", query, *parameters)
        return row

    def controller_lease(self):
        return self.row("SELECT controller, controller_until FROM runtime_instance")

    def worker_lease(self, operation):
        query = "SELECT worker, lease, lease_until FROM operations_operation WHERE id = %s"
        worker, lease, until = self.row(query, operation["id"])
        (renewed,) = self.row("SELECT max(until) FROM operations_renewal WHERE lease = %s", digest(str(lease))[:32])
        return worker, max(filter(None, (until, renewed)), default=None)

    def holder(self, role, lease):
        """The copy and its process that hold the lease, which is a function that reads it."""

        def found():
            name = lease()[0]
            for server in self.copies[role]:
                for process in server.processes():
                    if name.partition("/")[0].endswith(f":{process.pid}"):
                        return server, process
            return None

        return eventually(found)

    def hold_upgrade(self, cluster, namespace):
        """An upgrade of `note` in the middle of Helm's run. Whoever takes it over can finish it."""
        path = f"/clusters/default/releases/{namespace}/note/upgrade"
        operation = self.api.post(path, {"values": {"a": "held", "held": True}})
        eventually(lambda: cluster.api.find(f"/apis/batch/v1/namespaces/{namespace}/jobs/hold"))
        cluster.api.create(f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": {"name": "go-ahead"}})
        return operation

    def _each(self, action):
        with ThreadPoolExecutor(len(self.servers)) as threads:
            list(threads.map(action, self.servers))


@contextmanager
def frozen(*servers):
    """Every process of these copies, as when their machine stands still."""
    processes = [each for server in servers for each in (psutil.Process(server.process.pid), *server.processes())]
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in reversed(processes):
            with suppress(psutil.NoSuchProcess):
                process.resume()
