"""`manage.py` on the test process's database, with one more kind of operation and less patience."""

import os
import signal
from pathlib import Path

import django

from project.operations.stored import Request

# Notes its process id, and whether an earlier attempt still lives. It ignores SIGTERM, as the worst hook would.
SCRIPT = """
trap '' TERM
for earlier in $(cat pids); do kill -0 $earlier && touch overlap; done
echo $$ >> pids
until [ -e go ]; do sleep 0.05; done
"""


def register():
    from project.operations import kinds
    from project.operations.q2 import pool
    from project.processes import children

    def step(run):
        folder = Path(run.request.folder)
        if (folder / "impatient").exists():
            pool.RENEW_AFTER_IDLE_SECONDS = 0
        if (folder / "freeze").exists():
            with run.writing():
                (folder / "freeze").rename(folder / "frozen")
                os.kill(os.getpid(), signal.SIGSTOP)
        children.run(["sh", "-c", SCRIPT], name="sh", permit=run, timeout=120, env=os.environ, cwd=folder)
        return kinds.Done()

    return kinds.register(kinds.Kind("test-script", (kinds.StepKind("script", "Run a script", step),), Request))


if __name__ == "__main__":
    from project import cli, settings

    os.environ |= {"DJANGO_SETTINGS_MODULE": "project.settings", "SPT_NOENV": "1"}
    settings.DATABASES["default"]["NAME"] = os.environ["TEST_DATABASE"]
    settings.LEASE_SECONDS, settings.WORKER_POOLS = 8.0, {"hooks": 2}
    django.setup()
    register()
    from project.operations.q2 import pool
    from project.processes import frozen

    frozen.PATIENCE_SECONDS, pool.IDLE_LOOK_SECONDS = 0.5, 0.2
    cli.main()
