"""Made the fixture: `python -m tests.released.making`. The fixture stands for users' data, so it is not made again."""

import json
import lzma
import os
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from project.sandbox.cluster import Sandbox
from tests.released import stored
from tests.released.release import CHART, Site
from tests.support.ambient import isolate
from tests.support.chart_servers import LOGIN, ChartRepository
from tests.support.cluster import Cluster, helm_binary
from tests.support.receivers import Receiver
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

HOME = Path("/tmp/quarterdeck")  # the database holds the paths of modules and hooks
INSTALLATION = {
    "apiVersion": "clickhouse.altinity.com/v1",
    "kind": "ClickHouseInstallation",
    "metadata": {"name": "visits"},
    "spec": {"configuration": {"clusters": [{"name": "main"}], "users": {"ada/password": "a-throw-away-password"}}},
}
LISTS = (
    *("/people", "/tokens", "/audit", "/clusters", "/repositories", "/charts", "/registries", "/freezes"),
    *("/approval-rules", "/notifications", "/notifications/chat/deliveries", "/modules", "/hooks", "/hook-runs"),
    *("/modules/gateway/changes", "/operations", "/releases", "/installations"),
)


def fill(site, repository, receiver):
    api = site.api
    api.post("/notifications", {"name": "chat", "url": receiver.url, "key": stored.NOTIFICATION_KEY}, 201)
    api.post("/repositories", {"name": "harbour", **repository.settings}, 201)
    api.post(
        "/registries",
        {"name": "acme", "address": "images.example.test", "username": "robot", "password": "throw-away"},
        201,
    )
    api.post("/people", {"name": "carol", "role": "viewer", "scopes": [f"default/{site.namespaces.open}"]}, 201)
    gone = api.post("/people", {"name": "dave", "role": "admin"}, 201)
    api.http.patch(f"/people/{gone['id']}", json={"is_active": False}).raise_for_status()
    site.tokens["reader"] = api.post("/tokens", {"name": "reader", "role": "viewer"}, 201)["secret"]

    api.succeeded(site.install("shop", password="a-throw-away-password"))
    api.succeeded(api.post(f"{site.path('shop')}/upgrade", {"chart": "harbour/shop", "version": "1.1.0"}))
    api.succeeded(site.upgrade("shop", greeting="moin"))
    api.succeeded(api.post(f"{site.path('shop')}/rollback", {}))
    assert api.finished(site.upgrade("shop", replicas="many"))["state"] == "failed"
    api.succeeded(site.install("gone"))
    api.succeeded(api.post(f"{site.path('gone')}/uninstall", {}))
    api.wait_for("/modules/gateway", status="ready")
    api.succeeded(api.post("/modules/gateway/settings", {"values": {"greeting": "moin"}}))
    body = {"namespace": site.namespaces.open, "manifest": INSTALLATION}
    api.succeeded(eventually(lambda: api.post("/installations", body)))
    site.leave_waiting()
    eventually(lambda: all(each["state"] != "pending" for each in api.get("/notifications/chat/deliveries")["items"]))


def answers(site):
    """What the release itself said of its data."""
    found = {path: site.api.get(path, limit=1000) for path in LISTS}
    paths = ["/modules/gateway/values", f"/installations/{site.namespaces.open}/visits"]
    paths += [f"/hook-runs/{run['id']}" for run in found["/hook-runs"]["items"]]
    paths += [f"/operations/{each['id']}{part}" for each in found["/operations"]["items"] for part in ("", "/logs")]
    return found | {path: site.api.get(path) for path in paths}


def require_neutral(data):
    """The backup holds the same rows."""
    ours = {
        str(path) for path in (REPOSITORY, Path.home(), sys.prefix, Path(sys.prefix).resolve(), helm_binary().parent)
    }

    def check(text):
        assert not [word for word in (*ours, f"{socket.gethostname()}:") if word in text], text
        return text

    stored.map_texts(data, check)


def main():
    assert not stored.FOLDER.exists(), f"{stored.FOLDER} is there already."
    HOME.mkdir()
    try:
        isolate(HOME)
        tempfile.tempdir = os.environ["TMPDIR"] = str(HOME)
        with Sandbox(HOME / "sandbox", "simulated") as sandbox, ChartRepository(HOME / "charts", LOGIN) as repository:
            repository.publish(CHART, "1.1.0")
            site = Site(HOME, Cluster(sandbox))
            site.environment |= {**stored.SETTINGS, "QUARTERDECK_GATE_STABLE_FOR": "1s"}
            with site.released_server() as server, Receiver() as receiver:
                site.set_up(server)
                fill(site, repository, receiver)
                said = answers(site)
                server.command("backup", HOME / "backup")
        require_neutral(HOME / "data")
        stored.FOLDER.mkdir()
        with closing(sqlite3.connect(HOME / "data" / stored.DATABASE)) as database:
            (stored.FOLDER / "database.sql.xz").write_bytes(lzma.compress("\n".join(database.iterdump()).encode()))
        shutil.copyfile(HOME / "data" / "secret.key", stored.FOLDER / "secret.key")
        shutil.copyfile(HOME / "backup", stored.FOLDER / "backup")
        (stored.FOLDER / "answers.json.xz").write_bytes(lzma.compress(json.dumps(said).encode()))
        addresses = {"cluster": said["/clusters"]["items"][0]["server"], "charts": repository.url, "chat": receiver.url}
        facts = {"tokens": site.tokens, "password": site.password, "waiting": site.waiting, "addresses": addresses}
        (stored.FOLDER / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    finally:
        shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
