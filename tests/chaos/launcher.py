"""`manage.py`, with workers that report each step boundary to a socket and wait there until it is closed."""

import json
import os
import socket
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path


@cache  # Django is set up again for ASGI
def report_boundaries():
    from project.operations import kinds

    find_step = kinds.Kind.step

    def reporting_step(kind, name):
        step = find_step(kind, name)

        def run_step(run):
            _report(run, "before")
            edge = "leaving"
            try:
                if not isinstance(outcome := step.run(run), kinds.Wait):
                    edge = "after"  # its work is done, and the database does not know yet
                return outcome
            finally:
                _report(run, edge)

        return replace(step, run=run_step)

    kinds.Kind.step = reporting_step


def _report(run, edge):
    operation = run.operation
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(os.environ["CHAOS_SOCKET"])
        stage = run.step.title.rpartition(": ")[0]
        sighting = [operation.kind, run.step.name, edge, stage, operation.target, operation.id, os.getpid()]
        channel.sendall(json.dumps(sighting).encode() + b"\n")
        channel.recv(1)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[2])
    import django

    from project import cli

    setup = django.setup
    django.setup = lambda *arguments, **options: (setup(*arguments, **options), report_boundaries())
    cli.main()
