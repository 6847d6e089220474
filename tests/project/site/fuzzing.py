"""Runs schemathesis against a real `serve`, with a sandbox of its own and every controller on.

Generated requests name arbitrary hosts, so all of it runs in a network namespace that has only loopback:

    python -m tests.project.site.fuzzing FOLDER [OPTIONS OF `schemathesis run`]
"""

import os
import subprocess
import sys
from pathlib import Path

import tests.settings  # noqa: F401  # drops the developer's settings
from project.processes import tools
from project.sandbox.requirements import find_program
from tests.releases_app.releases.support import RELEASES, SHOP, archive_of
from tests.support.cluster import helm_binary
from tests.support.dogus import DoguRegistry, descriptor
from tests.support.files import write_files
from tests.support.server import AFRESH, REPOSITORY, Server
from tests.support.waiting import eventually

_INSIDE = "--inside"
MODULE = {
    "Chart.yaml": SHOP["Chart.yaml"],
    "templates/settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}",
    "hooks/look": """
        #!/bin/sh
        [ "$1" != --config ] || echo '{configVersion: v1, beforeHelm: 1, kubernetes: [{kind: Namespace}]}'
    """,
}


def command(folder, *options):
    helm_binary(), tools.ensure("kubernetes")  # while they can still be fetched
    as_root = ["--map-root-user"] if os.geteuid() else []
    return ["unshare", "--net", *as_root, sys.executable, "-m", __spec__.name, _INSIDE, str(folder), *options]


def _fuzz(folder, options):
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "There is a route out of here."
    subprocess.run([find_program("ip"), "link", "set", "lo", "up"], check=True)
    write_files(folder / "modules" / "010-shop", MODULE)
    (folder / "modules" / "010-shop" / "hooks" / "look").chmod(0o755)
    write_files(folder / "modules", {"values.yaml": "shopEnabled: true"})
    environment = {
        "QUARTERDECK_SANDBOX_PODS": "simulated",
        "QUARTERDECK_CONTROLLERS": "installations,dogus",
        "MODULES_DIR": folder / "modules",
        "ADDON_OPERATOR_NAMESPACE": "kube-public",
    }
    with (
        DoguRegistry(folder / "served", login=None) as registry,
        Server(folder, ["--sandbox"], environment | registry.environment, AFRESH) as server,
    ):
        _furnish(server.api, registry)
        run = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}api/v1/openapi.json", *options]
        run += ["--checks", "no_internal_error,response_schema_conformance", "--suppress-health-check", "all"]
        run += ["--header", f"Authorization: {server.api.http.headers['Authorization']}", "--request-timeout", "120"]
        hooks = {"SCHEMATHESIS_HOOKS": "tests.project.site.fuzzing_hooks", "PYTHONPATH": str(REPOSITORY)}
        code = subprocess.run(run, cwd=folder, env={**os.environ, **hooks}).returncode
        errors = [each["error"] for each in server.api.get("/operations", limit=1000)["items"]]
        assert not [error for error in errors if "A bug in Quarterdeck" in error]
    return code


def _furnish(api, registry):
    """What fuzzing_hooks.py names, so that requests get past "not found"."""
    api.http.post("/charts/uploads", content=archive_of(SHOP), headers={"Content-Type": "application/gzip"})
    eventually(lambda: api.get(RELEASES))
    api.succeeded(api.post(RELEASES, {"namespace": "default", "name": "shop", "chart": "uploads/shop"}))
    api.post("/notifications", {"name": "shop", "url": "http://127.0.0.1:9/"}, 201)
    api.post("/registries", {"name": "shop", "address": "127.0.0.1:9", "username": "a", "password": "b"}, 201)
    api.post("/tokens", {"name": "shop", "role": "viewer"}, 201)
    api.post("/freezes", {"reason": "Stocktaking", "scope": "default/elsewhere"}, 201)
    write_files(registry.folder, {"index.yaml": "{apiVersion: v1, entries: {}}"})
    api.post("/repositories", {"name": "shop", "url": registry.url}, 201)
    registry.publish(descriptor())
    eventually(lambda: api.post("/dogus", {"namespace": "kube-node-lease", "name": "official/shop"}))
    installation = {
        "apiVersion": "clickhouse.altinity.com/v1",
        "kind": "ClickHouseInstallation",
        "metadata": {"name": "shop", "namespace": "default"},
        "spec": {"configuration": {"clusters": [{"name": "main"}]}},
    }
    eventually(lambda: api.post("/installations", {"manifest": installation}))


if __name__ == "__main__":
    if sys.argv[1] != _INSIDE:
        os.execvp("unshare", command(*sys.argv[1:]))
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    sys.exit(_fuzz(Path(sys.argv[2]).absolute(), sys.argv[3:]))
