"""How many hook runs a second one installation finishes on PostgreSQL, and what keeps it from more."""

import subprocess
import time
from collections.abc import Iterator

import psutil
import psycopg

from benchmarks.harness import Bench
from benchmarks.results import Result
from tests.support.files import write_files
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

MODULES, QUEUES_OF_EACH = 20, 5
WARM_UP_SECONDS, SECONDS = 3, 20
SAMPLED_EVERY_SECONDS = 0.02

# Each queue is offered a run every second. A schedule that is waiting does not queue again, so nothing piles up.
HOOK = """
from modules_app.sdk import Schedule, hook

@hook(schedule=[Schedule(f"tick-{n}", "* * * * * *", queue=f"%s-{n}") for n in range(%d)])
def run(ctx):
    pass
"""
_FINISHED = """SELECT count(*) FROM operations_operation
WHERE kind = 'hook.run' AND state = 'succeeded' AND finished_at > now() - %s * interval '1 second'"""
_IS_LOCKED = "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted)"


def measure(bench: Bench) -> Iterator[Result]:
    folder, names = bench.new_folder("modules"), [f"m{number}" for number in range(bench.scaled(MODULES))]
    write_files(folder, {f"{name}/hooks/tick.py": HOOK % (name, QUEUES_OF_EACH) for name in names})
    write_files(folder, {"values.yaml": "".join(f"{name}Enabled: true\n" for name in names)})
    url = bench.enter_context(Postgres(log=subprocess.DEVNULL)).create_database("hooks")
    settings = {"DATABASE_URL": url, "MODULES_DIR": folder, "ADDON_OPERATOR_NAMESPACE": "default"}
    with bench.server(**settings) as server, psycopg.connect(url, autocommit=True) as database:
        eventually(lambda: server.api.get("/operations", kind="modules.converge", state="succeeded")["count"], 300)
        time.sleep(WARM_UP_SECONDS)
        psutil.cpu_percent()
        ends_at, locked = time.monotonic() + SECONDS, []
        while time.monotonic() < ends_at:
            locked += database.execute(_IS_LOCKED).fetchone()
            time.sleep(SAMPLED_EVERY_SECONDS)
        rate, busy = database.execute(_FINISHED, [SECONDS]).fetchone()[0] / SECONDS, psutil.cpu_percent() / 100
    queues, held = len(names) * QUEUES_OF_EACH, sum(locked) / len(locked)
    used = {"the processors": busy, "the write lock": held, "the runs on offer (raise --scale)": rate / queues}
    note = f"{queues} queues, no fsync; processors {busy:.0%} busy, write lock {held:.0%} held"
    bound = " and ".join(what for what, share in used.items() if share >= 0.9 * max(used.values()))
    yield Result("Hook runs finished on PostgreSQL", rate, "a second", note=f"{note}; bound by {bound}")
