"""The steps of a rollout that follow its hosts: the full configuration, and the record of completion."""

import time
from dataclasses import replace

from project.common.trees import Tree
from project.operations.kinds import Done, Outcome, Repeat
from releases_app.installations.observed import ledger, membership
from releases_app.installations.observed.objects import STATEFUL_SET
from releases_app.installations.operations import propagation, status
from releases_app.installations.operations.attempt import Attempt


def publish(attempt: Attempt) -> Outcome:
    if again := attempt.plan_again():
        return again
    for name, reason in propagation.spread(attempt.goal, attempt.writer, attempt.memo.loaded).items():
        return attempt.wait(f"{attempt.goal.hosts[name].name} has not loaded the configuration. {reason}")
    return Done()


def complete(attempt: Attempt) -> Outcome:
    run, goal, seen, writer = attempt.run, attempt.goal, attempt.seen, attempt.writer
    if again := attempt.plan_again():
        return again
    if not propagation.is_written(goal, seen):
        return Repeat("publish", "The addresses of the pods have changed.")
    gone = [
        name for name in seen.ledger.keys(ledger.HOST) if name not in goal.hosts and not seen.get(STATEFUL_SET, name)
    ]
    in_use = {membership.record_of(seen, name).facts for name in goal.hosts}
    unused = [ledger.FACTS + each for each in seen.ledger.keys(ledger.FACTS) if each not in in_use]
    for obj in goal.surroundings:  # someone may have edited one meanwhile
        writer.put(obj)
    notes: Tree = dict.fromkeys([*unused, *(ledger.HOST + name for name in gone)])
    writer.note({**notes, ledger.SHARED: goal.shared_fingerprint(seen)})
    writer.set_status(status.layout(goal, seen) if run.request.is_repair else status.completed(goal, seen))
    served = replace(goal.snapshot, restart="")
    writer.seal({ledger.ACCEPTED: served, ledger.COMPLETED: served})
    writer.tell("ReconcileCompleted", f"All {len(goal.hosts)} hosts are as the manifest asks.")
    took = time.time() - (run.memo.started or time.time())
    attempt.show(chi_reconciles_completed=1, chi_reconciles_timings_sum=took, chi_reconciles_timings_count=1)
    return Done()
