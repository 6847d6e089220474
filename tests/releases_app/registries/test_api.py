"""Managing registries, and renewing their tokens."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.releases_app.registries.support import TokenService
from tests.support.waiting import eventually


def test_a_registry_is_created_changed_and_deleted_and_its_password_is_never_seen(server, registry):
    created = registry.create(address="\ufeff HTTPS://Index.Docker.io/acme/ \r\n", namespaces=["b", " a", "b"])
    assert (created["address"], created["namespaces"], created["status"]) == ("docker.io/acme", ["a", "b"], "ready")
    assert "already" in registry.create(409)["detail"]

    changed = registry.change(clusters=["default"], password="hunter3")

    assert changed.pop("warnings") == created.pop("warnings") != []  # there are no such namespaces
    assert changed == {**created, "clusters": ["default"]} == server.api.get(registry.path)
    assert changed in server.api.get("/registries")["items"]
    stored = b"".join(path.read_bytes() for path in (server.folder / "data").glob("*.sqlite3*"))
    assert b"docker.io/acme" in stored
    assert b"clusters, password" in stored  # the audit entry
    assert b"hunter" not in stored + server.output.encode() + str(changed).encode()

    assert server.api.http.delete(registry.path).json()["secrets_left"] == []
    server.api.get(registry.path, 404)


def test_only_admins_see_or_change_registries(server, registry):
    registry.create()
    http = server.api_as("operator").http
    answers = [
        http.get("/registries"),
        http.post("/registries", json={"name": "a", "address": "a.test", "username": "a", "password": "a"}),
        http.get(registry.path),
        http.patch(registry.path, json={}),
        http.post(f"{registry.path}/renew"),
        http.delete(registry.path),
    ]
    assert {answer.status_code for answer in answers} == {403}


def test_bad_input_is_refused_with_its_field(server, registry, tokens):
    for fields, words in [
        ({"name": "Not/One"}, "`name`"),
        ({"address": " "}, "`address` is needed"),
        ({"address": "acme/web"}, "Docker Hub's is docker.io"),
        ({"address": "me:hunter2@registry.test"}, "registry's host"),
        ({"address": "registry.test:99999"}, "registry's host"),
        ({"address": "registry.test/web:1"}, "no tag"),
        ({"username": "a:b"}, "colon"),
        ({"username": "a\0"}, "invisible"),
        ({"password": ""}, "Give a `password`"),
        ({"namespaces": ["A"]}, "`namespaces`"),
        ({"clusters": ["nowhere"]}, "no cluster named nowhere"),
        ({**tokens.login, "password": "hunter2"}, "not both"),
        ({**tokens.login, "refresh_token": ""}, "`refresh_token`"),
        ({**tokens.login, "client_id": ""}, "`client_id`"),
        ({**tokens.login, "token_url": "ftp://127.0.0.1/token"}, "`token_url`"),
        ({"pasword": "x"}, "pasword"),
    ]:
        detail = registry.create(422, **fields)["detail"]
        assert words in detail
        assert "hunter2" not in detail
    registry.create(413, password="x" * 20_000)
    server.api.get(registry.path, 404)


@pytest.mark.parametrize("wants_header", [False, True])
def test_each_rotated_refresh_token_is_used_once_whoever_asks(registry, tokens, wants_header):
    tokens.wants_header = wants_header
    tokens.open.clear()
    registry.create(**tokens.login)
    eventually(lambda: tokens.requests)  # the controller's

    with ThreadPoolExecutor(4) as pool:
        asked = [pool.submit(registry.renew) for _ in range(4)]
        registry.change(namespaces=["shop"])
        tokens.open.set()
        assert {each.result()["status"] for each in asked} == {"ready"}
    before = len(tokens.expiries)
    renewed = registry.renew()

    assert (tokens.reuses, len(tokens.expiries)) == (0, before + 1)
    assert renewed["renewed_at"] < renewed["renew_at"] < renewed["expires_at"]
    assert not any(word in str(renewed) for word in ("access-", "refresh-", "s3cret"))


def test_a_failure_is_shown_and_backs_off_and_clears_by_itself(registry, tokens):
    tokens.answer = (503, b"down")
    registry.create(**tokens.login)

    failing = registry.api.wait_for(registry.path, status="failing")

    assert "answered 503" in failing["error"]
    assert [notice["detail"] for notice in registry.notices()] == [failing["error"]]
    tokens.answer = None
    registry.api.wait_for(registry.path, status="ready", error="")
    assert registry.notices() == []
    assert tokens.requests < 6


def test_odd_answers_are_explained_and_a_rotated_token_in_one_is_kept(server, registry, tokens):
    registry.create(**{**tokens.login, "refresh_token": "stolen-goods"})
    assert "enter a new one" in registry.renew(502)["detail"]
    for body in (b"<html>", [], {"access_token": 1}, {"refresh_token": "refresh-0"}):
        tokens.answer = (200, body)
        assert "without an `access_token`" in registry.renew(502)["detail"]
    for lifetime in ("3600", None, -1, "soon", 1e300, float("nan")):
        tokens.answer = (200, {"access_token": "a", "expires_in": lifetime})
        assert registry.renew()["status"] == "ready"
    tokens.answer = None

    assert registry.renew()["status"] == "ready"
    assert "stolen-goods" not in server.output


def test_a_token_service_that_hangs_delays_no_other_and_its_late_answer_yields_to_an_edit(new_registry, tokens):
    slow, quick = new_registry(), new_registry()
    tokens.open.clear()
    slow.create(**tokens.login)
    eventually(lambda: tokens.requests)

    with TokenService() as other, TokenService() as replacement:
        quick.create(**other.login)
        quick.api.wait_for(quick.path, status="ready")
        assert slow.api.get(slow.path)["status"] == "waiting"

        assert "entered again" in slow.change(422, token_url=replacement.url)["detail"]
        slow.change(**replacement.login)
        tokens.open.set()
        slow.api.wait_for(slow.path, status="ready")
        assert (len(replacement.expiries), replacement.reuses) == (1, 0)
