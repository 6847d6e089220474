"""A data folder and a backup of the release open whole. Their cluster is gone, so all answers come from them."""

import hmac
import html
import json
import lzma
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from functools import partial

import httpx
import pytest

from tests.released import stored
from tests.released.release import CHART, MODULES, module_settings
from tests.support.chart_servers import LOGIN, ChartRepository
from tests.support.files import write_files
from tests.support.receivers import Receiver
from tests.support.server import Api, Server
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

FACTS = json.loads((stored.FOLDER / "facts.json").read_text())
SAID = json.loads(lzma.decompress((stored.FOLDER / "answers.json.xz").read_bytes()))
FINISHED = [each["id"] for each in SAID["/operations"]["items"] if each["finished_at"]]
SHOP = "default/released-open/shop"


@pytest.fixture(scope="module", params=["data folder", "backup"])
def server(request, tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("stored"), MODULES)
    (data := folder / "data").mkdir()
    shutil.copyfile(stored.FOLDER / "secret.key", data / "secret.key")
    server = Server(folder, environment={**stored.SETTINGS, **module_settings(folder, "released-modules")})
    server.is_restored = request.param == "backup"
    if server.is_restored:
        server.command("restore", stored.FOLDER / "backup")
    else:
        with closing(sqlite3.connect(data / stored.DATABASE)) as database:
            database.executescript(lzma.decompress((stored.FOLDER / "database.sql.xz").read_bytes()).decode())
    with ChartRepository(folder / "charts", LOGIN) as server.charts, Receiver() as server.chat, socket.socket() as deaf:
        # The stored ports may be anybody's by now.
        deaf.bind(("127.0.0.1", 0))
        ours = {
            "cluster": f"https://127.0.0.1:{deaf.getsockname()[1]}",
            "charts": server.charts.url,
            "chat": server.chat.url,
        }
        moves = {FACTS["addresses"][name]: address for name, address in ours.items()}
        server.moved = partial(re.compile("|".join(map(re.escape, moves))).sub, lambda old: moves[old[0]])
        stored.map_texts(data, server.moved)
        server.charts.publish(CHART, "1.1.0")
        with server:
            server.api = Api(server.url, FACTS["tokens"]["admin"])
            yield server


def log_in(http, name, password):
    http.get("/login")
    form = {"username": name, "password": password}
    return http.post("/login", data=form, headers={"X-CSRFToken": http.cookies["quarterdeck_csrf"]}).is_redirect


@pytest.fixture(scope="module")
def page(server):
    """Gives the text of a page, as an admin sees it."""
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
        assert log_in(http, "admin", server.api.post("/people/1/reset-password", status=200)["password"])

        def text(path):
            answer = http.get(path)
            assert answer.status_code == 200, (path, answer.text)
            return words(html.unescape(re.sub("<[^>]*>", " ", answer.text)))

        yield text


def words(text):
    return " ".join(text.split())


def only(fields, document):
    return {field: document[field] for field in fields.split()}


@pytest.mark.parametrize(
    ("path", "fields"),
    {
        "/people": "id name role scopes is_active",
        "/tokens": "id name role scopes holder created_by created_at expires_at",
        "/audit": "id at actor action target detail",
        "/clusters": "name namespaces",
        "/repositories": "name has_credentials",
        "/charts": "chart version",
        "/registries": "name address username secret_name",
        "/freezes": "id scope reason ends_at created_by",
        "/approval-rules": "id scope created_by",
        "/notifications": "name events enabled",
        "/notifications/chat/deliveries": "id event title operation_id state",
        "/modules": "name order enabled",
        "/modules/gateway/changes": "at by operation_id changes",
        "/hooks": "module name config",
        "/hook-runs": "id hook trigger state operation_id started_at",
        "/operations": "id target title cause requested_by parent_id created_at",
        "/releases": "cluster namespace name revision chart chart_version",
        "/installations": "namespace name hosts_total",
    }.items(),
)
def test_all_that_the_release_listed_is_listed(server, path, fields):
    before = [only(fields, each) for each in json.loads(server.moved(json.dumps(SAID[path])))["items"]]
    now = [only(fields, each) for each in server.api.get(path, limit=1000)["items"]]

    assert before
    assert [each for each in before if each not in now] == []


@pytest.mark.parametrize(
    ("path", "fields"),
    {
        "/modules/gateway/values": "values",
        "/hook-runs/1": "inputs output effects",
        "/installations/released-open/visits": "manifest",
    }.items(),
)
def test_encrypted_content_is_the_same(server, path, fields):
    assert only(fields, server.api.get(path)) == only(fields, SAID[path])


def test_finished_operations_keep_their_outcome_steps_plan_and_logs(server):
    def story(get, path):
        operation = get(path)
        return (
            only("state error finished_at", operation),
            [only("name title state note", step) for step in operation["steps"]],
            [only("kind name action diff", change) for change in operation["plan"].get("changes", [])],
            operation["plan"].get("values_diff") or "",
            [only("name log", step) for step in get(f"{path}/logs")["items"]],
        )

    for number in FINISHED:
        assert story(server.api.get, f"/operations/{number}") == story(SAID.get, f"/operations/{number}")


def test_waiting_operations_still_wait_unless_a_restore_cancelled_them(server):
    states = {name: server.api.get(f"/operations/{number}")["state"] for name, number in FACTS["waiting"].items()}

    if server.is_restored:
        assert set(states.values()) == {"cancelled"}
    else:
        assert set(states.values()) <= {"queued", "waiting", "running"}, states


def test_the_page_of_every_operation_shows_its_plan_and_logs(page):
    for number in (each["id"] for each in SAID["/operations"]["items"]):
        path = f"/operations/{number}"
        shown, operation = page(path), SAID[path]
        expected = [operation["title"], *(step["log"] for step in SAID[f"{path}/logs"]["items"])]
        for change in operation["plan"].get("changes", []):
            expected += [change["name"], *(line[1:] for line in change["diff"].splitlines() if line[0] in "+-")]
        assert [text for text in expected if words(text) not in shown and "<secret:" not in text] == [], path


@pytest.mark.parametrize(
    ("path", "text"),
    {
        "/": "Stocktaking",
        "/operations": "Roll back released-open/shop",
        "/releases": "neighbour",
        f"/releases/{SHOP}": "1.1.0",
        "/modules/gateway": "choose",
        "/modules/gateway/values": "8443",
        "/modules/gateway/changes": "moin",
        "/hooks/runs/1": "choosing a port",
        "/installations/released-open/visits": "visits",
        "/clusters": "staging",
        "/people": "carol",
        "/tokens": "reader",
        "/audit": "repository.create",
        "/notifications/chat": "Upgrade released-open/shop",
        "/charts/uploads/shop": "greeting",
        "/repositories": "harbour",
        "/registries": "images.example.test",
        "/change-control": "default/released-ruled",
        "/dependencies": "frozen",  # from guard settings
    }.items(),
)
def test_pages_show_it(page, path, text):
    assert text in page(path)


def test_a_password_still_works(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
        assert log_in(http, "bob", FACTS["password"])


def test_tokens_keep_their_roles(server):
    reader = Api(server.url, FACTS["tokens"]["reader"])

    assert reader.get("/freezes")["items"]
    reader.get("/people", 403)


def test_stored_credentials_still_open_a_repository_and_sign_a_notification(server):
    assert server.api.post("/repositories/harbour/refresh", status=200)["status"] == "ready"

    server.api.post("/notifications/chat/test")
    message = eventually(lambda: server.chat.got)[0]
    signed = message.headers["Quarterdeck-Timestamp"].encode() + b"." + message.body
    signature = hmac.digest(stored.NOTIFICATION_KEY.encode(), signed, "sha256").hex()
    assert message.headers["Quarterdeck-Signature"] == f"v1={signature}"
