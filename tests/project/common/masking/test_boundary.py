import logging
from unittest.mock import Mock

import pytest

from modules_app.hooks.process import Script
from modules_app.models import Global, HookRun, Module
from project.common.logs import TextFormatter
from project.common.masking import boundary
from project.kube import events
from project.notifications import messages
from project.notifications.models import Event
from project.operations import logs, shown_logs
from project.operations.models import Operation, Step
from project.processes.children import Unconditional
from project.storage import keys

pytestmark = pytest.mark.urls("tests.project.common.masking.careless")

PASSWORD = "Xq7<&'\"9z"


@pytest.fixture
def module(db):
    values = {"password": PASSWORD, "note": f"It is {PASSWORD}.", "db": "postgres://app:Yr8w@db", "token": "shop-front"}
    return Module.objects.create(name="shop-front", order=1, config_values=values)


@pytest.mark.parametrize("route", ["document", "text", "page"])
def test_a_new_route_leaks_nothing_that_it_read_and_keeps_names(module, logged_in, route):
    shown = logged_in("viewer").get(f"/careless/{route}").text

    assert "Xq7" not in shown and "Yr8w" not in shown
    assert "shop-front" in shown and "postgres://app:" in shown and "It is " in shown


def test_a_page_does_not_confirm_a_guess(module, logged_in):
    assert "No match for Xq7" in logged_in("viewer").get("/careless/page", {"q": PASSWORD}).text


def test_what_a_page_hid_beyond_the_values_can_be_sent_back():
    with boundary.guarded(keys.new_masker()) as guard:
        masker = keys.new_masker().learn_values({"password": PASSWORD})
        guard.catch_up()

    assert masker.restore(guard.hide(f"It is {PASSWORD}.")) == f"It is {PASSWORD}."


def test_events_notifications_and_the_log_hide_what_a_step_has_read(module):
    client, said = Mock(), f"Refused {PASSWORD} and TOKEN=Yr8w"
    with boundary.guarded(keys.new_masker()):
        Module.objects.get()
        events.emit(client, {"name": "shop", "namespace": "shop"}, "Failed", said)
        line = TextFormatter([]).format(logging.makeLogRecord({"msg": said}))
        notification = messages.about(Operation(id=1, title="Run", reason=said), Event.APPROVAL)

    for shown in (client.create.call_args.args[1]["message"], line, notification["text"]):
        assert "Refused " in shown and "Xq7" not in shown and "Yr8w" not in shown


def test_a_log_is_masked_when_it_is_read_and_raw_output_is_for_operators(module, with_token):
    Global.get()
    operation = Operation.objects.create(kind="module.run", target=module.target)
    for position, name in enumerate(("beforeHelm", "helm", "pre-upgrade")):
        step = Step.objects.create(operation=operation, position=position, name=name)
        logs.append(step, f"{name} said {PASSWORD} and made-up-later")
    patch = [{"op": "add", "path": "/shopFront/db/password", "value": "made-up-later"}]
    run = HookRun.objects.create(
        owner=module.target,
        operation=operation,
        started_at=operation.created_at,
        output="it said made-up-later",
        effects={"values_patch": patch},
    )

    def read(role):
        client = with_token(role)
        steps = client.get(f"/api/v1/operations/{operation.id}/logs").json()["items"]
        return [*(step["log"] for step in steps), client.get(f"/api/v1/hook-runs/{run.id}").json()["output"]]

    for_viewers, for_operators = read("viewer"), read("operator")

    assert [shown == shown_logs.FOR_OPERATORS for shown in for_viewers] == [True, False, True, True]
    assert all("said <secret:" in shown for shown in for_operators)
    assert "Xq7" not in str(for_operators + for_viewers) and "made-up" not in str(for_operators + for_viewers)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("set -x; WORD=zebra; test -z zebra || exit 3", "its last command was test."),
        ("set -x; WORD=zebra; sh -c 'echo no route >&2; exit 3' zebra", "no route"),
        ("set -x; WORDS=$(printf 'it\\047s\\nzebra'); test -d /missing || exit 3", "its last command was test."),
        ("echo rejected r8Zk2QpL7vXw4NcB9mTd, PASSWORD=zebra >&2; exit 3", "rejected <secret>, PASSWORD=<secret>"),
    ],
)
def test_the_cause_of_a_failure_quotes_no_trace_and_nothing_random(tmp_path, body, cause):
    (path := tmp_path / "hook").write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)

    assert (
        str(Script(path, "hook", Unconditional(), 30).exchange({}, ()).problem) == f"hook exited with code 3: {cause}"
    )
