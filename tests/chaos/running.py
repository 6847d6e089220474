"""A whole run, and what it prints."""

import shutil
import tempfile
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from project.sandbox.cluster import Sandbox, missing_for_real_pods
from tests.chaos import faults, fuzzing, planning
from tests.chaos.moments import Boundary
from tests.chaos.parsers import PARSERS
from tests.chaos.rounds import Play
from tests.chaos.world import World
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

say = partial(print, flush=True)


def choices():
    kinds = {kind for kind, _ in planning.registered_steps()}
    return [*faults.ALL, *sorted(kinds | {kind.partition(".")[0] for kind in kinds}), "parsers", *PARSERS]


def run(options):
    """The exit code, or why nothing could run."""
    if missing := planning.steps_without_scenario():
        return f"No scenario goes through {', '.join(missing)}. Add one to tests/chaos/scenarios.py."
    only = [name for name in options.only if name != "parsers" and name not in PARSERS]
    is_whole = not (options.only or options.rounds or options.faults)
    parsers = [name for name in PARSERS if is_whole or {name, "parsers"} & {*options.only}]
    rounds = [] if options.only and not only else planning.rounds(options.seed, only, options.faults)
    rounds = [each for each in rounds if not options.rounds or each.number in options.rounds]
    if options.list:
        for each in rounds:
            for scenario, moment in each.cases:
                say(_line(each, scenario, moment))
        return 0
    if rounds and (missing := missing_for_real_pods()):
        return missing
    command = f"python -m tests.chaos --seed {options.seed}"
    failures = sum(_fuzz(name, options, command) for name in parsers)
    command += f" --faults {options.faults}" * bool(options.faults) + f" --only {' '.join(only)}" * bool(only)
    return int(bool(failures + (_play_all(rounds, options.seed, command) if rounds else 0)))


def _fuzz(name, options, command):
    tally = fuzzing.fuzz(PARSERS[name], options.seed, options.inputs)
    say(f"{'FAIL' if tally.findings else 'ok':6} {name}: {tally.accepted} inputs accepted, {tally.refused} refused")
    for place, (number, finding) in tally.findings.items():
        say(f"       {place}: {finding}\n       Repeat with: {command} --only {name} --inputs {number + 1}")
    return len(tally.findings)


def _play_all(rounds, seed, command):
    counts, began = Counter(), time.monotonic()
    say(f"{sum(len(each.cases) for each in rounds)} faults in {len(rounds)} rounds.")
    left = sorted(rounds, key=lambda each: each.database, reverse=True)
    try:
        while left:  # a round that fails leaves ruins, so the next gets a new world
            folder, failures = Path(tempfile.mkdtemp(prefix="chaos-")), counts["failures"]
            with _new_world(folder, has_own_disk=any(each.fault == "disk-full" for each in left)) as world:
                while left and counts["failures"] == failures:
                    try:
                        _play(world, planned := left.pop(0), seed, counts)
                    except Exception:
                        say(f"FAIL   round {planned.number} broke off:\n{traceback.format_exc()}")
                        counts["failures"] += 1
                if counts["failures"] > failures:
                    world.write_down_operations()
                    say(f"       Logs: {folder}\n       Repeat with: {command} --rounds {planned.number}")
            if counts["failures"] == failures:
                shutil.rmtree(folder)
    finally:
        summary = f"{counts['ok']} faults survived and {counts['FAIL']} not, in {counts['strikes']} strikes"
        say(f"{summary} and {time.monotonic() - began:.0f} s. Moments that never came: {counts['missed']}.")
    return counts["failures"]


@contextmanager
def _new_world(folder, has_own_disk):
    with Sandbox(folder / "sandbox", "real") as sandbox:
        cluster = Cluster(sandbox)
        cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "chaos"}})
        eventually(lambda: cluster.api.find("/api/v1/namespaces/chaos/serviceaccounts/default"))
        with World(cluster, "chaos", folder, has_own_disk=has_own_disk) as world:
            yield world


def _play(world, planned, seed, counts, *, is_second_try=False):
    """Another operation can take the place of one that was to be struck, so a missed boundary gets a second try."""
    play, again, failures = Play(world, planned, Random(f"{seed}/{planned.number}")), [], counts["failures"]
    for trial, (scenario, moment) in zip(play.run(), planned.cases, strict=True):
        verdict = "FAIL" if trial.findings else "ok" if trial.was_struck else "missed"
        if verdict == "missed" and isinstance(moment, Boundary):
            if not is_second_try:
                again.append((scenario, moment))
                continue
            counts["failures"] += 1
        counts.update({verdict: 1, "failures": verdict == "FAIL"})
        say(f"{verdict:6} {_line(planned, scenario, moment)}", *trial.findings, sep="\n       ")
    counts["strikes"] += play.strikes
    if again and counts["failures"] == failures:
        _play(world, replace(planned, cases=tuple(again)), seed, counts, is_second_try=True)


def _line(planned, scenario, moment):
    return f"round {planned.number:<3} {planned.database:10} {planned.fault:13} {moment!s:45} {scenario}"
