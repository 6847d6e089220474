"""What only a running server shows: the socket's guards and the limit on bodies."""

import json

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect


@pytest.fixture(scope="module")
def server(serve_for_module):
    return serve_for_module("--role", "web")


@pytest.fixture
def session(server):
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        http.get("/login")
        form = {"username": "admin", "password": server.password}
        http.post("/login", data=form, headers={"X-CSRFToken": http.cookies["quarterdeck_csrf"]})
        yield http


def open_socket(server, session=None, origin=None):
    headers = {"Cookie": f"quarterdeck_session={session.cookies['quarterdeck_session']}"} if session else {}
    return connect(f"{server.url.replace('http', 'ws')}ws/live", additional_headers=headers, origin=origin, proxy=None)


def test_the_socket_needs_a_login_and_the_same_origin(server, session):
    for options in ({}, {"session": session, "origin": "http://127.0.0.1:1"}):
        with pytest.raises(InvalidStatus, match="403"):
            open_socket(server, **options)


def test_logging_out_ends_the_socket(server, session):
    with open_socket(server, session, server.url.rstrip("/")) as socket:
        socket.send(json.dumps({"topics": []}))
        assert json.loads(socket.recv(30)) == {"alive": True}
        session.post("/logout", headers={"X-CSRFToken": session.cookies["quarterdeck_csrf"]})
        socket.send(json.dumps({"topics": []}))
        with pytest.raises(ConnectionClosed, match="4401"):
            socket.recv(30)


def test_an_oversized_body_is_refused_even_without_a_length(server):
    response = server.api.http.post("/modules/a/run", content=(b" " * (1 << 20) for _ in range(6)))
    assert (response.status_code, response.json()["detail"]) == (413, "The request is over the limit of 4 MiB.")


def test_pages_say_when_no_controller_runs(session):
    assert "No controller is running" in session.get("/").text
