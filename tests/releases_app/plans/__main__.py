"""python -m tests.releases_app.plans: generates changes, and compares each plan with what then happens in a sandbox."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import django

HEADINGS = ("subjects", "Helm", "verbs", "outcomes", "actions", "losses", "refusals", "unknowns", "differences")


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.releases_app.plans", description="Holds plans to what really happens."
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--changes", type=int, default=500, metavar="N", help="rounded up to whole histories")
    parser.add_argument("--only", type=int, nargs="+", metavar="HISTORY", help="play only these histories")
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"  # which also cuts it off from any cluster but its own
    folder = Path(tempfile.mkdtemp(prefix="planner-"))
    django.setup()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    if run(options, folder):
        sys.exit(f"The servers' logs and data: {folder}")
    shutil.rmtree(folder)


def run(options, folder):
    """The number of differences."""
    from project.sandbox.cluster import Sandbox
    from tests.releases_app.plans import runner
    from tests.releases_app.plans.histories import History
    from tests.support.cluster import Cluster
    from tests.support.server import Server

    chosen = [History(options.seed, number, runner.LENGTH) for number in options.only or ()]
    played, began = [], time.monotonic()

    def serve(**environment):
        server = Server(Path(tempfile.mkdtemp(prefix="server-", dir=folder)), environment=environment)
        stack.callback(server.stop)  # its own exit would print the whole log
        server.start()
        return server

    def report(steps):
        played.extend(steps)
        history = steps[0].history
        if text := runner.failures(steps):
            print(f"{text}\nRepeat with: python -m {__package__} --seed {history.seed} --only {history.number}\n")
        else:
            print(f"ok history {history.number} ({history.subject}, Helm {history.major})")
        sys.stdout.flush()

    try:
        with Sandbox(folder / "sandbox", "simulated") as sandbox, ExitStack() as stack:
            histories = chosen or runner.histories(options.seed, options.changes)
            runner.Runner(Cluster(sandbox), serve, folder, report).run(histories)
    finally:
        shutil.rmtree(folder / "sandbox", ignore_errors=True)
        counts = runner.counts(played)
        print(f"{counts['verbs'].total()} changes in {time.monotonic() - began:.0f} s")
        for heading in HEADINGS:
            listed = ", ".join(f"{name} {count}" for name, count in counts[heading].most_common())
            print(f"{heading:12} {listed or 'none'}")
    return counts["differences"].total()


if __name__ == "__main__":
    main()
