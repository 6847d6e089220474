import copy
import re
import uuid
from http.cookies import SimpleCookie
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client

from project.accounts import scopes
from project.accounts.models import User
from project.accounts.roles import COMMAND_LINE, Actor
from project.administration import api_tokens
from project.common.errors import Invalid
from project.operations import logs
from project.operations.models import Operation
from project.storage import transactions
from tests.access.conftest import HIDDEN, PASSWORD
from tests.access.routes import ADMIN, ANYONE, OPERATOR, PLANNER, RANKS, RULES, VIEWER, every_route

MINE = ("default/mine",)


@pytest.fixture(autouse=True)
def with_savepoints(monkeypatch):
    """Or a refusal inside `writing()` would break the transaction that the test runs in."""
    monkeypatch.setattr(
        transactions,
        "transaction",
        SimpleNamespace(atomic=lambda **_: transaction.atomic(), on_commit=transaction.on_commit),
    )


class Visitor:
    """Has a login for pages and a token for the API. Whatever a request changes is undone."""

    def __init__(self, role, limits=()):
        self._client, self._bearer = Client(raise_request_exception=False), {}
        if role != ANYONE:
            name = f"{role}-{len(limits)}"
            self._client.force_login(User.objects.create(username=name, role=role, scopes=list(limits)))
            self._bearer = {
                "Authorization": f"Bearer {api_tokens.create(COMMAND_LINE, name, role, limits, holder=name)}"
            }
        # A refusal then comes without the page's frame, which halves the time of a walk.
        self._briefly = {} if role == ANYONE else {"HX-Request": "true"}
        self._login = self._client.cookies

    def get(self, path):
        return self.send("GET", path)

    def send(self, method, path, body=None, **headers):
        client = self._client
        client.cookies = SimpleCookie()
        with transaction.atomic():
            if path.startswith("/api/"):
                options = {} if method == "GET" else {"data": body or {}, "content_type": "application/json"}
                options["headers"] = self._bearer
            else:
                client.cookies.update(copy.deepcopy(self._login))
                options = {} if method == "GET" else {"data": {"plan": uuid.uuid4(), "namespace": "mine", "name": "x"}}
                options["headers"] = headers
            response = getattr(client, method.lower())(path, **options)
            transaction.set_rollback(True)
        return response

    def walk(self, routes, namespace, operation, query=""):
        given = {"cluster": "default", "namespace": namespace, "name": "shop", "switch": "enable", "action": "cancel"}
        for route in routes:
            path = route.path(**given, id=operation.id, operation_id=operation.id) + query
            body = route.body and route.body | ({"namespace": namespace} if "namespace" in route.body else {})
            for method in route.methods:
                if (response := self.send(method, path, body, **self._briefly)).status_code != 405:
                    yield route, method, response


def verdict(route, response):
    is_sent_to_login = response.get("Location", "").startswith("/login?next=")
    if response.status_code == 401 or is_sent_to_login:
        return "log in"
    return {403: "refused", 500: "crashed"}.get(response.status_code, "let in")


def test_every_route_is_classified():
    names = {route.name for route in every_route()}
    assert not names - RULES.keys(), "Say in tests/access/routes.py who may use these."
    assert not RULES.keys() - names, "These routes are gone."


@pytest.mark.parametrize(("role", "limits"), [*((role, ()) for role in RANKS), (OPERATOR, MINE)], ids=str)
def test_every_route_admits_only_whom_it_should(mirror, role, limits):
    wrong, known = [], [route for route in every_route() if route.name in RULES]
    unanswered = {route.name for route in known}
    for route, method, response in Visitor(role, limits).walk(known, "mine", mirror["mine"]):
        to_read, to_change, is_open_to_limited = RULES[route.name]
        has_role = RANKS.index(role) >= RANKS.index(to_read if method == "GET" else to_change)
        may = has_role and (is_open_to_limited or not limits)
        expected = "let in" if may else "log in" if role == ANYONE else "refused"
        unanswered.discard(route.name)
        if verdict(route, response) != expected:
            wrong.append(f"{method} {route.name}: {response.status_code}, not {expected}. {response.exc_info or ''}")
        if limits and HIDDEN in response.text:
            wrong.append(f"{method} {route.name} shows {re.findall(f'.{{0,60}}{HIDDEN}.{{0,30}}', response.text)}")
        if role in (VIEWER, PLANNER) and PASSWORD in response.text:
            wrong.append(f"{method} {route.name} shows a password")
    assert not wrong, "\n".join(wrong)
    assert not unanswered


def test_a_dry_run_lets_a_planner_into_no_other_route(mirror):
    closed = [each for each in every_route() if each.is_api and "GET" not in each.methods]
    closed = [each for each in closed if RULES[each.name][1] in (OPERATOR, ADMIN)]
    answers = Visitor(PLANNER).walk(closed, "mine", mirror["mine"], "?dry_run=true")
    # The others take no such parameter.
    refused = {route.name: answer.status_code for route, _, answer in answers if "dry_run" not in answer.text}
    assert {"run_module", "recover_release", "install_dogu", "apply_installation"} <= refused.keys()
    assert refused == dict.fromkeys(refused, 403)


def test_what_is_outside_looks_absent(mirror):
    visitor = Visitor(OPERATOR, MINE)
    placed = [
        route
        for route in every_route()
        if "namespace" in {*route.parameters, *(route.body or ())} or "/operations/" in route.pattern
    ]
    there = visitor.walk(placed, HIDDEN, mirror[HIDDEN])
    nowhere = visitor.walk(placed, "nowhere", Operation(id=10**6))
    for (route, method, response), (_, _, absent) in zip(list(there), list(nowhere), strict=True):
        assert response.status_code == absent.status_code in (403, 404), (method, route)
        if route.is_api:
            details = (re.sub(r"\d+", "", each.json()["detail"]) for each in (response, absent))
            assert len(set(details)) == 1, (method, route)


@pytest.mark.parametrize(
    "listed", ["releases", "dogus", "installations", "operations", "dependencies", "fleet", "search?q=shop"]
)
def test_lists_hold_only_what_is_within_reach(mirror, listed):
    visitors = Visitor(VIEWER), Visitor(VIEWER, MINE)
    for path in (f"/{listed}", f"/api/v1/{listed}"):
        everything, narrowed = (visitor.get(path).text for visitor in visitors)
        assert HIDDEN in everything
        assert "mine" in narrowed.replace("default/mine,", "") and HIDDEN not in narrowed


def test_a_filter_does_not_tell_what_exists_outside(mirror):
    visitor = Visitor(VIEWER, MINE)
    for query in (f"cluster={HIDDEN}-cluster", "cluster=nowhere", f"namespace={HIDDEN}"):
        assert visitor.get(f"/api/v1/releases?{query}").json() == {"items": [], "count": 0}
    assert visitor.get(f"/api/v1/clusters/default/releases?namespace={HIDDEN}-too").json()["count"] == 0
    assert visitor.get(f"/api/v1/clusters/{HIDDEN}-cluster/releases").status_code == 404


def test_a_limited_person_is_offered_no_closed_link(mirror):
    visitor = Visitor(OPERATOR, MINE)
    pages = ("/", "/releases", "/releases/default/mine/shop", "/dogus", "/dogus/mine/shop", "/installations/mine/shop")
    links = {link for page in pages for link in re.findall(r'<a [^>]*href="(/[^"#?]*)', visitor.get(page).text)}
    assert "/operations" in links
    assert [link for link in sorted(links) if visitor.get(link).status_code == 403] == []


def test_a_whole_cluster_holds_its_namespaces_and_nothing_else(mirror):
    visitor = Visitor(VIEWER, ("default/*",))
    assert visitor.get("/api/v1/releases").json()["count"] == 2
    assert {each["target"].partition(":")[0] for each in visitor.get("/api/v1/operations").json()["items"]} == {
        "release",
        "installation",
    }
    assert Visitor(OPERATOR, (f"{HIDDEN}-cluster/mine",)).get("/api/v1/dogus").json()["count"] == 0


def test_an_operation_with_wider_rights_can_be_stopped_but_not_driven(mirror):
    Operation.objects.update(is_confined=False)
    visitor, path = Visitor(OPERATOR, MINE), f"/api/v1/operations/{mirror['mine'].id}"
    answers = {action: visitor.send("POST", f"{path}/{action}").status_code for action in ("retry", "skip", "cancel")}
    assert answers == {"retry": 403, "skip": 403, "cancel": 202}
    assert visitor.send("POST", f"{path}/approve").status_code == 403
    Operation.objects.update(awaits_second_person=True)
    assert visitor.send("POST", f"{path}/approve").status_code == 202


def test_premises_about_other_namespaces_are_withheld(mirror):
    premise = {"name": "dependants", "title": "Dependants", "state": "failed", "detail": f"{HIDDEN}/shop needs it."}
    failed = Operation.objects.filter(kind="release.upgrade", namespace="mine")
    failed.update(plan={"premises": [premise], "beyond": [HIDDEN], "changes": []}, error=premise["detail"])
    one, limited = f"/operations/{failed.get().id}", Visitor(VIEWER, MINE)
    logs.append(failed.get().steps.create(position=99, name="premises", state="failed"), premise["detail"])
    assert HIDDEN in (unlimited := Visitor(VIEWER)).get(f"/api/v1{one}").text
    assert [HIDDEN in each.get(f"/api/v1{one}/logs").text for each in (unlimited, limited)] == [True, False]
    for path in ("/", "/operations", "/releases/default/mine/shop", one, "/api/v1/operations", f"/api/v1{one}"):
        response = limited.get(path)
        assert (response.status_code, HIDDEN in response.text) == (200, False), path


def test_scopes_are_read_leniently_and_checked_strictly(db):
    assert scopes.parse("\ufeff prod/*,\r\ndefault/shop default/shop ") == ["default/shop", "prod/*"]
    for text in ("shop", "*/*", "default/", "default/a/b", "default/Shop", ",", " ".join(f"a/{n}" for n in range(101))):
        with pytest.raises(Invalid):
            scopes.parse(text)
    with pytest.raises(Invalid, match="admin cannot be limited"):
        api_tokens.create(COMMAND_LINE, "ci", ADMIN, scopes=MINE)
    assert not Actor("ada", ADMIN, MINE).is_limited
