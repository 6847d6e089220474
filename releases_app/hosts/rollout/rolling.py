"""The step that works through the hosts. Each call moves those whose turn it is, and then gives its worker back."""

import copy
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from project.common.errors import Problem
from project.common.trees import Tree
from project.operations import kinds
from releases_app.hosts.rollout import ledger, planning, propagation, servers, verdicts, waves
from releases_app.hosts.rollout.attempt import LOOK_AGAIN_SECONDS, Attempt
from releases_app.hosts.rollout.host_flow import HostFlow
from releases_app.hosts.rollout.steps import STEPS
from releases_app.hosts.rollout.verdicts import ADD, RESTART

# While only pods are awaited, the controller's watch wakes the step. A look in between would be in its way.
POD_WAIT_SECONDS = 10.0


@dataclass(frozen=True)
class _Moved:
    is_done: bool = False
    problem: Problem | None = None


def roll(attempt: Attempt) -> kinds.Outcome:
    run, wanted, seen = attempt.run, attempt.wanted, attempt.seen
    done, progress, failure = list(run.memo["done"]), copy.deepcopy(run.memo["progress"]), run.memo["failure"]
    # After a failure the hosts that are half-way only finish, and only a person's retry plans again.
    exempt = set(wanted.hosts) if failure else set(run.memo["due"]).difference(done)
    if again := plan_again(attempt, exempt):
        return again
    loaded = dict(run.memo["loaded"])
    is_heard = not propagation.spread(wanted, attempt.writer, loaded)
    moved: dict[str, _Moved] = {}
    # A host that is done makes room for the next within the same call.
    while turn := [name for name in _turn(attempt, done, progress, failure) if name not in moved]:
        for name in turn:
            if name not in progress:
                progress[name] = {"began": time.time()}
                _tell(attempt, name, "Started", run.memo["due"][name][1])
                attempt.count({"host_reconciles_started": 1})
        results = servers.side_by_side(partial(_move, attempt, progress, is_heard), turn)
        for name, result in zip(turn, results, strict=True):
            moved[name] = result
            if result.is_done:
                done.append(name)
                _finish(attempt, name, progress.pop(name), done)
            elif result.problem and not result.problem.transient:
                failure = failure or _fail(attempt, name, progress[name], result.problem)
                del progress[name]
        attempt.show(done=list(done), progress=copy.deepcopy(progress), failure=failure, loaded=loaded)
    if not run.request.get("is_repair"):
        attempt.writer.set_status(_counts(attempt, done, failure))
    if trouble := next((each.problem for each in moved.values() if each.problem and each.problem.transient), None):
        raise trouble
    if not propagation.is_written(wanted, seen):
        propagation.spread(wanted, attempt.writer, {})
    if progress and _turn(attempt, done, progress, failure):
        is_woken = is_heard and all(each.get("step") == "start" for each in progress.values())
        return kinds.Wait(_waits(attempt, done, progress), POD_WAIT_SECONDS if is_woken else LOOK_AGAIN_SECONDS)
    if failure:
        raise Problem(failure)
    return kinds.Done(f"{len(wanted.hosts)} of {len(wanted.hosts)} hosts.")


def plan_again(attempt: Attempt, exempt: set[str] | frozenset[str] = frozenset()) -> kinds.Repeat | None:
    if attempt.run.memo.get("planned_for") != attempt.run.request_id:
        return kinds.Repeat("plan", "It was retried.")
    for name, host in attempt.wanted.hosts.items():
        if name not in exempt and verdicts.is_broken(attempt.wanted, attempt.seen, host):
            return kinds.Repeat("plan", f"The host {host.name} needs a repair.")
    return None


def _turn(attempt: Attempt, done: list[str], progress: Tree, failure: str) -> list[str]:
    """After a failure, only those go on that are half-way."""
    if failure:
        return [name for name, each in progress.items() if each.get("step") != "check"]

    def urgency(name: str) -> int:
        is_under_way = name in progress and progress[name].get("step") != "check"
        return -1 if is_under_way else planning.urgency(attempt.seen, name)

    turn = waves.turn(attempt.run.memo["stages"], done, urgency)
    for name in progress.keys() - set(turn):  # it has given way to a sibling
        del progress[name]
    return turn


def _move(attempt: Attempt, progress: Tree, is_heard: bool, name: str) -> _Moved:
    wanted, host = attempt.wanted, attempt.wanted.hosts[name]
    writer = replace(attempt.writer, log=lambda line: attempt.run.log(f"{host.cluster}/{host.name}: {line}"))
    was_removed = any(each["stateful_set"] == name for each in attempt.seen.ledger.get(ledger.DROPS) or ())
    flow = HostFlow(
        wanted, writer, host, progress[name], is_heard, was_removed or wanted.installation.policy.drops_lost
    )
    try:
        return _Moved(flow.advance())
    except Problem as problem:
        progress[name]["failed_at"] = flow.step
        return _Moved(problem=problem)


def _finish(attempt: Attempt, name: str, progress: Tree, done: list[str]) -> None:
    _tell(attempt, name, "Completed", "It is done.")
    attempt.writer.tell("ProgressHostsCompleted", f"{_share(attempt, done)} hosts.")
    attempt.count(
        {
            "host_reconciles_completed": 1,
            "host_reconciles_restarts": attempt.run.memo["due"][name][0] == RESTART,
            "host_reconciles_timings_sum": time.time() - progress["began"],
            "host_reconciles_timings_count": 1,
        }
    )


def _fail(attempt: Attempt, name: str, progress: Tree, problem: Problem) -> str:
    _tell(attempt, name, "Failed", str(problem))
    attempt.count({"host_reconciles_errors": 1})
    host, title = attempt.wanted.hosts[name], STEPS.get(progress["failed_at"], "Plan")
    return f"The host {host.name} of {host.cluster} failed at “{title}”. {problem}"


def _tell(attempt: Attempt, name: str, ending: str, message: str) -> None:
    host, action = attempt.wanted.hosts[name], attempt.run.memo["due"][name][0]
    text = attempt.run.masker.text(f"{host.cluster}/{host.name}: {action}. {message}")
    attempt.writer.tell(f"{'Create' if action == ADD else 'Update'}{ending}", text, warning=ending == "Failed")


def _counts(attempt: Attempt, done: list[str], failure: str) -> Tree:
    due = attempt.run.memo["due"]
    is_added, unchanged = Counter(due[name][0] == ADD for name in done), len(attempt.wanted.hosts) - len(due)
    counts = {
        "hostsAdded": is_added[True],
        "hostsUpdated": is_added[False],
        "hostsUnchanged": unchanged,
        "hostsCompleted": unchanged + len(done),
        "hostsFailed": int(bool(failure)),
    }
    return {field: count or None for field, count in counts.items()}


def _share(attempt: Attempt, done: list[str]) -> str:
    total = len(attempt.wanted.hosts)
    return f"{total - len(attempt.run.memo['due']) + len(done)} of {total}"


def _waits(attempt: Attempt, done: list[str], progress: Tree) -> str:
    name, first = next(iter(progress.items()))
    more = f" {len(progress) - 1} more are under way." if len(progress) > 1 else ""
    return f"{_share(attempt, done)} hosts. {attempt.wanted.hosts[name].name}: {first.get('reason', '')}{more}"
