"""What has to hold after every fault, for all that exists. Each function yields what it finds wrong."""

import re
import traceback
from collections import Counter
from contextlib import suppress

import psutil

from tests.chaos.world import MARK
from tests.support.processes import command_line, is_gone

_LOCKED = "owner=helm,status in (pending-install,pending-upgrade,pending-rollback,uninstalling)"


def desired_state(world, trials):
    for subject in world.subjects:
        if shortfall := shortfall_of(subject):
            yield f"{subject.name} is not as desired: {shortfall}"


def shortfall_of(subject):
    try:
        subject.check()
    except AssertionError as error:
        return f"{traceback.extract_tb(error.__traceback__)[-1].line} {error}"[:600]
    return ""


def no_operation_lost(world, trials):
    for number, seen in list(world.traps.started.items()):
        if not (found := _operation(world, number)) or found["kind"] != seen.kind:
            yield f"Operation {number} on {seen.target} is gone."
    for each in world.unfinished_operations():
        yield f"Operation {each['id']} on {each['target']} stays {each['state']}. {each['reason']} {each['error']}"
    for trial in (each for each in trials if each.accepted):
        found, name = _operation(world, trial.accepted["id"]), trial.subject.name
        if not found or found["created_at"] != trial.accepted["created_at"]:
            yield f"The operation that was accepted for {name} is gone."
            continue
        while found["superseded_by_id"]:
            found = _operation(world, found["superseded_by_id"])
        is_excused = trial.scenario.may_fail_with and trial.scenario.may_fail_with in found["error"]
        is_excused = is_excused or _names_only_those_rolled_back(found["error"], trials)
        if found["finished_at"] and found["state"] != "succeeded" and not is_excused:
            yield f"Operation {found['id']} on {name} ended as {found['state']}. {found['error']}"


def _names_only_those_rolled_back(error, trials):
    """A new set of enabled modules is a value of each. It is not in force in one whose chart was broken on purpose."""
    named = re.match(r"The settings are saved, but not applied to (.+)\.\n", error)
    broken = {each.subject.name for each in trials if getattr(each.subject, "status", "") == "rolled back"}
    return bool(named) and set(named[1].split(", ")) <= broken


def no_release_pending(world, trials):
    for record in world.cluster.api.items(world.path("secrets"), {"labelSelector": _LOCKED}):
        yield "Revision {version} of {name} stays {status}.".format(**record["metadata"]["labels"])


def no_script_twice(world, trials):
    for subject in world.subjects:
        for line, count in Counter(subject.trace()).items():
            if count > 1:
                yield f"The script “{line}” of {subject.name} ran {count} times."


def no_volume_deleted(world, trials):
    return world.claims.take_findings()


def no_shard_down(world, trials):
    return world.shards.take_findings()


def no_child_left(world, trials):
    """Nothing has left the tree of `serve`, and with no work to do, that holds no Helm, hook or watchdog."""
    inside = {psutil.Process(world.server.process.pid), *world.server.processes()}
    idlers = {each for each in inside if _is_watchdog(each)}
    for process in {*world.children, *_marked(world)} - inside | idlers:
        if not is_gone(process):
            yield f"The process {process.pid} is left: {' '.join(command_line(process))[:300]}"


def _is_watchdog(process):
    return any(word.endswith("watchdog.py") for word in command_line(process))


def _marked(world):
    for process in psutil.process_iter():
        with suppress(psutil.Error, FileNotFoundError):
            is_ours = _is_watchdog(process) and world.server.folder.samefile(process.cwd())
            if is_ours or process.environ().get(MARK) == str(world.socket):
                yield process


def _operation(world, number):
    answer = world.api.http.get(f"/operations/{number}")
    return None if answer.status_code == 404 else answer.raise_for_status().json()


ALL = (
    desired_state,
    no_operation_lost,
    no_release_pending,
    no_script_twice,
    no_volume_deleted,
    no_shard_down,
    no_child_left,
)
