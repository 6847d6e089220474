"""The step that works through the hosts. Each call moves those whose turn it is, and then gives its worker back.

While only pods are awaited, a look reads just the shards that are under way or come next, since whether a host may go
down depends on its own shard alone. What spans the shards, such as the shared configuration, follows in a whole look.
"""

import time
from collections import defaultdict
from dataclasses import replace

from project.common import waves
from project.common.errors import Problem
from project.common.trees import Tree
from project.operations.kinds import Done, Outcome, Wait
from releases_app.installations.models import STEPS
from releases_app.installations.observed import servers
from releases_app.installations.operations import propagation
from releases_app.installations.operations.attempt import LOOK_AGAIN_SECONDS, Attempt
from releases_app.installations.operations.host_flow import HostFlow
from releases_app.installations.operations.requests import HostProgress, InstallationRun
from releases_app.installations.plan import order, verdicts
from releases_app.installations.plan.verdicts import ADD, RESTART

# While only pods are awaited, the controller's watch wakes the step. A look in between would be in its way.
POD_WAIT_SECONDS = 10.0
WHOLE_LOOK_SECONDS = 2.0  # after a partial one. By then the pods of one wave have been replaced.


def roll(attempt: Attempt) -> Outcome:
    memo = attempt.memo
    if memo.idle_shards and time.time() < memo.idle_until and (waiting := _partial_look(attempt.run)):
        return waiting
    memo.idle_shards = []
    goal, due = attempt.goal, memo.due or {}
    # After a failure the hosts that are half-way only finish, and only a person's retry plans again.
    if again := attempt.plan_again(goal.hosts if memo.failure else due.keys() - memo.done):
        return again
    is_heard = not propagation.spread(goal, attempt.writer, memo.loaded)
    _Look(attempt, is_heard).move_hosts()
    if not propagation.is_written(goal, attempt.seen):
        propagation.spread(goal, attempt.writer, {})
    if memo.progress and _turn(attempt):
        if is_heard and _awaits_only_pods(attempt):
            return _await_pods(attempt, time.time() + POD_WAIT_SECONDS)
        return Wait(_reason(attempt), LOOK_AGAIN_SECONDS)
    if memo.failure:
        raise Problem(memo.failure)
    return Done(f"{len(goal.hosts)} of {len(goal.hosts)} hosts.")


def _partial_look(run: InstallationRun) -> Wait | None:
    """None if a whole look is needed after all."""
    attempt, memo = Attempt(run, run.memo.idle_shards), run.memo
    starting = [name for name, each in memo.progress.items() if each.step == "start"]
    if memo.planned_for != run.request_id or not verdicts.is_in_order(attempt.goal, attempt.seen, starting):
        return None
    _Look(attempt, is_heard=False).move_hosts()
    if memo.failure or not _awaits_only_pods(attempt):
        return None
    return _await_pods(attempt, min(memo.idle_until, time.time() + WHOLE_LOOK_SECONDS))


def _awaits_only_pods(attempt: Attempt) -> bool:
    progress, turn = attempt.memo.progress, _turn(attempt)
    return bool(turn) and all(name in progress and progress[name].step == "start" for name in turn)


def _await_pods(attempt: Attempt, until: float) -> Wait:
    memo, hosts = attempt.memo, attempt.goal.hosts
    busy = {hosts[name].shard for name in (*memo.progress, *waves.turn(memo.stages, {*memo.done, *memo.progress}))}
    # The servers must forget a restarted host's old address before its sibling goes. Only a whole look has them do so,
    # and only a host that is excluded first waits for one.
    is_hasty = servers.has_sql() and not attempt.goal.installation.policy.excludes
    memo.idle_shards = [] if memo.failure or is_hasty else sorted({host.shard for host in hosts.values()} - busy)
    memo.idle_until = until
    return Wait(_reason(attempt), max(until - time.time(), 0.01))


def _turn(attempt: Attempt) -> list[str]:
    """After a failure, only those go on that are half-way."""
    memo = attempt.memo
    under_way = [name for name, each in memo.progress.items() if each.step != "check"]
    if memo.failure:
        return under_way
    turn = waves.turn(
        memo.stages, {*memo.done}, lambda name: -1 if name in under_way else order.urgency(attempt.seen, name)
    )
    for name in memo.progress.keys() - set(turn):  # it has given way to a sibling
        del memo.progress[name]
    return turn


def _share(attempt: Attempt) -> str:
    total = len(attempt.goal.hosts)
    return f"{total - len(attempt.memo.due or ()) + len(attempt.memo.done)} of {total} hosts."


def _reason(attempt: Attempt) -> str:
    (name, first), *others = attempt.memo.progress.items()
    more = f" {len(others)} more are under way." if others else ""
    return f"{_share(attempt)} {attempt.goal.hosts[name].name}: {first.reason}{more}"


class _Look:
    def __init__(self, attempt: Attempt, is_heard: bool) -> None:
        self._attempt, self._is_heard = attempt, is_heard
        self._memo, self._due, self._writer = attempt.memo, attempt.memo.due or {}, attempt.writer
        self._counts: dict[str, float] = defaultdict(int)

    def move_hosts(self) -> None:
        attempt, troubles = self._attempt, []
        passed = {name for name, host in attempt.goal.hosts.items() if host.shard in attempt.seen.unread_shards}
        # A host that is done makes room for the next within the same call.
        while turn := [name for name in _turn(attempt) if name not in passed]:
            passed.update(turn)
            flows = [self._flow(name) for name in turn]
            for flow, result in zip(flows, servers.side_by_side(_advance, flows), strict=True):
                if result is True:
                    self._finish(flow.name)
                elif result and result.transient:
                    troubles.append(result)
                elif result:
                    self._fail(flow, result)
            attempt.show(**self._counts)
            self._counts.clear()
        if not attempt.seen.unread_shards:  # these only inform, so no pod that has become ready waits for them
            attempt.emit_untold()
            if not attempt.run.request.is_repair:
                self._writer.set_status(self._status())
        if troubles:
            raise troubles[0]

    def _flow(self, name: str) -> HostFlow:
        run, host = self._attempt.run, self._attempt.goal.hosts[name]
        if name not in self._memo.progress:
            self._memo.progress[name] = HostProgress(began=time.time())
            self._tell(name, "Started", self._due[name].reason)
            self._counts["host_reconciles_started"] += 1
        writer = replace(self._writer, log=lambda line: run.log(f"{host.cluster}/{host.name}: {line}"))
        return HostFlow(self._attempt.goal, writer, host, self._memo.progress[name], self._is_heard)

    def _finish(self, name: str) -> None:
        self._memo.done.append(name)
        self._tell(name, "Completed", "It is done.")
        self._note("ProgressHostsCompleted", _share(self._attempt))
        self._counts["host_reconciles_completed"] += 1
        self._counts["host_reconciles_restarts"] += self._due[name].action == RESTART
        self._counts["host_reconciles_timings_sum"] += time.time() - self._memo.progress.pop(name).began
        self._counts["host_reconciles_timings_count"] += 1

    def _fail(self, flow: HostFlow, problem: Problem) -> None:
        del self._memo.progress[flow.name]
        if not self._memo.failure:
            self._tell(flow.name, "Failed", str(problem))
            self._counts["host_reconciles_errors"] += 1
            host, title = flow.host, STEPS.get(flow.step, "Plan")
            self._memo.failure = f"The host {host.name} of {host.cluster} failed at “{title}”. {problem}"

    def _tell(self, name: str, ending: str, message: str) -> None:
        host, action = self._attempt.goal.hosts[name], self._due[name].action
        text = self._attempt.run.masker.text(f"{host.cluster}/{host.name}: {action}. {message}")
        self._note(f"{'Create' if action == ADD else 'Update'}{ending}", text)

    def _note(self, reason: str, text: str) -> None:
        self._writer.log(text)
        self._memo.untold.append((reason, text))

    def _status(self) -> Tree:
        done, unchanged = self._memo.done, len(self._attempt.goal.hosts) - len(self._due)
        added = sum(self._due[name].action == ADD for name in done)
        counts = {
            "hostsAdded": added,
            "hostsUpdated": len(done) - added,
            "hostsUnchanged": unchanged,
            "hostsCompleted": unchanged + len(done),
            "hostsFailed": int(bool(self._memo.failure)),
        }
        return {field: count or None for field, count in counts.items()}


def _advance(flow: HostFlow) -> bool | Problem:
    try:
        return flow.advance()
    except Problem as problem:
        return problem
