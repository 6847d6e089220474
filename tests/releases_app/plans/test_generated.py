from itertools import groupby

from tests.releases_app.plans import runner

SEED, CHANGES = 1, 40


def test_plans_say_what_happens(cluster, serve, tmp_path):
    steps = runner.Runner(cluster, serve, tmp_path).run(runner.histories(SEED, CHANGES))

    told = [runner.failures(list(each)) for _, each in groupby(steps, lambda step: step.history)]
    assert not any(told), "\n".join(
        [*told, f"Repeat one with: python -m tests.releases_app.plans --seed {SEED} --only HISTORY"]
    )
    # A planner that refuses everything, or calls everything unknown, is never wrong either.
    counts = runner.counts(steps)
    assert counts["outcomes"]["applied"] >= CHANGES * 0.6, counts
    assert counts["unknowns"].total() <= CHANGES / 2, counts
    assert counts["losses"] and counts["refusals"], counts
