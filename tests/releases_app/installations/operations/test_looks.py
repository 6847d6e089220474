"""What a step concludes from objects that no cluster holds."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from releases_app.installations.clickhouse.transport import SqlFailed
from releases_app.installations.observed import servers
from releases_app.installations.operations import common, hosts, status
from releases_app.installations.operations.requests import HostProgress, InstallationMemo
from releases_app.installations.plan import order
from tests.releases_app.installations.plan.test_decisions import full, running


@pytest.mark.parametrize(
    ("sql", "excludes", "unread"), [("direct", "yes", ["1", "2"]), ("off", "no", ["1", "2"]), ("direct", "no", [])]
)
def test_no_host_goes_down_before_the_servers_have_its_siblings_new_address(settings, sql, excludes, unread):
    settings.CLICKHOUSE_SQL = sql
    goal, seen = running(3, reconcile={"host": {"wait": {"exclude": excludes}}})
    stages = order.stages(goal.installation, seen, dict.fromkeys(goal.hosts, True))
    memo = InstallationMemo(stages=stages, progress={full("0-0"): HostProgress(step="start")})

    hosts._await_pods(SimpleNamespace(memo=memo, goal=goal), until=0)

    assert memo.idle_shards == unread


@pytest.mark.parametrize("error", ["", "No. " * 500], ids=["cancelled", "failed at length"])
def test_a_halt_names_the_hosts_whose_queues_stay_held(monkeypatch, error):
    _, seen = running(2, dict.fromkeys(("0-0", "0-1", "1-0"), "lost"))
    answers = {full("0-0"): [True], full("0-1"): [False], full("1-0"): SqlFailed("No answer.")}

    def server_of(seen, name):
        return SimpleNamespace(name=f"{name}-0", has_database=Mock(side_effect=answers[name]))

    monkeypatch.setattr(servers, "of", server_of)
    operation = Mock(memo={"edition": "1/2"}, cancelled_by="" if error else "ada", error=error)
    run = Mock(operation=operation, request=Mock(is_repair=False), masker=Mock(text=str))
    attempt = Mock(run=run, seen=seen, memo=InstallationMemo())

    done = common._halt(attempt)

    held = " The queues on chi-db-main-0-0-0 are not consumed until the rest of the schema is copied."
    assert done.note == f"Every host that has its data is in traffic.{held}"
    (_, cause), (aborted,) = attempt.writer.note_halted.call_args.args, attempt.writer.set_status.call_args.args
    assert cause == aborted["error"] == (error or "Cancelled by ada.")[: status.MAX_ERROR - len(held)] + held
