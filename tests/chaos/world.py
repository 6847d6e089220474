"""One namespace and one `serve`, which outlast all faults."""

import itertools
import json
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from releases_app.dogus.observed.resources import DOGU
from releases_app.installations import crd as installation_crd
from tests.chaos import databases, witness
from tests.chaos.api_proxy import ApiProxy
from tests.chaos.moments import Traps
from tests.support.chart_servers import ChartRepository
from tests.support.dogus import DoguRegistry
from tests.support.module_sources import GitSource
from tests.support.postgres import Postgres
from tests.support.server import Api, Server
from tests.support.waiting import eventually

LAUNCHER = (sys.executable, Path(__file__).with_name("launcher.py"))
MARK = "CHAOS_SOCKET"  # in the environment of all that `serve` starts, apart from watchdogs
SQLITE, POSTGRESQL = "sqlite", "postgresql"
WORKERS = 10  # in each pool, since a trap holds one


class World:
    def __init__(self, cluster, namespace, folder, *, migrated_data=None, has_own_disk=False):
        self.cluster, self.namespace, self.folder = cluster, namespace, folder
        self.disk, self.traces, self.socket = folder / "disk", folder / "traces", folder / "traps"
        self.data = self.disk / "data"
        self.subjects, self.numbers = [], itertools.count(1)
        self.made = {}  # what subjects share, such as images
        self.server = self.database = self.database_name = None
        self.children = []  # of `serve`, when faults struck
        self._migrated_data, self._has_own_disk = migrated_data or folder / "migrated", has_own_disk

    def __enter__(self):
        with ExitStack() as stack:
            for name in ("disk", "traces", "modules", "global-hooks", "shell-hooks"):
                (self.folder / name).mkdir()
            if self._has_own_disk:
                subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "quarterdeck-chaos", self.disk], check=True)
                stack.callback(subprocess.run, ["umount", "--lazy", self.disk], check=True)
            self.traps = stack.enter_context(Traps(self.socket))
            self.proxy = stack.enter_context(ApiProxy(self.cluster, self.folder / "kubeconfig", self.traps.wrote))
            self.claims = stack.enter_context(witness.Claims(self.cluster.api, self.namespace))
            self.shards = stack.enter_context(witness.Shards(self.cluster.api, self.namespace))
            self.charts = stack.enter_context(ChartRepository(self.folder / "charts"))
            self.source = GitSource(self.folder / "source")
            self.registry = stack.enter_context(DoguRegistry(self.folder / "dogus"))
            self.cluster.api.create(self.path("configmaps"), {"metadata": {"name": "addon-operator"}})
            self._serving = stack.enter_context(ExitStack())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.traps.disarm()
        self._stack.close()

    def path(self, plural, name="", group="api/v1"):
        return f"/{group}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def serve_on(self, database_name):
        if database_name == self.database_name:
            return
        self._serving.close()
        if database_name == SQLITE:
            self.database = databases.Sqlite(self.data, self._migrated_data)
        else:
            log = self._serving.enter_context((self.folder / "postgres.log").open("a"))
            self.database = databases.Postgresql(self.data, self._serving.enter_context(Postgres(log)))
        self.database.wipe()
        self.traps.forget_operations()
        self.server = Server(self.folder, environment=self._environment(), program=LAUNCHER)
        self._serving.callback(lambda: self.server.stop())
        self.server.start()
        self.api, self.database_name = Api(self.server.url, self.database.token), database_name
        # The controller installs them a moment after the API answers.
        eventually(lambda: installation_crd.is_served(self.cluster.api) and DOGU.served(self.cluster.api))

    def note_children(self):
        with suppress(psutil.NoSuchProcess):
            self.children += self.server.processes()

    def unfinished_operations(self):
        """Those that wait, or else those of another state."""
        # Some twice, since an operation may move on between two looks.
        states = ("waiting", "running", "queued", "paused", "waiting", "running")
        return next(filter(None, map(self._operations, states)), [])

    def write_down_operations(self):
        with suppress(AssertionError, httpx.HTTPError), (self.folder / "operations.jsonl").open("w") as file:
            for each in self.api.get("/operations", limit=150)["items"]:
                print(json.dumps({**each, "logs": self.api.get(f"/operations/{each['id']}/logs")["items"]}), file=file)

    def _operations(self, state):
        return self.api.get("/operations", state=state, limit=100)["items"]

    def _environment(self):
        return {
            **self.database.environment,
            **self.registry.environment,
            MARK: self.socket,
            "TRACES": self.traces,
            "KUBECONFIG": self.proxy.kubeconfig,
            "KUBECACHEDIR": self.folder / "cache",
            "MODULES_DIR": self.folder / "modules",
            "QUARTERDECK_MODULE_SOURCES": f"platform={self.source.url}",
            "GLOBAL_HOOKS_DIR": self.folder / "global-hooks",
            "SHELL_OPERATOR_HOOKS_DIR": self.folder / "shell-hooks",
            "ADDON_OPERATOR_NAMESPACE": self.namespace,
            "QUARTERDECK_DATA_DIR": self.data,
            "QUARTERDECK_NAMESPACES": self.namespace,
            "QUARTERDECK_CONTROLLERS": "dogus,installations",
            "QUARTERDECK_CLICKHOUSE_SQL": "off",
            "QUARTERDECK_GATE_STABLE_FOR": "100ms",
            "QUARTERDECK_HELM_WORKERS": WORKERS,
            "QUARTERDECK_HOOK_WORKERS": WORKERS,
        }
