"""Bindings, queues and records on PostgreSQL."""

import pytest

from tests.modules_app.support import chart, enabled, hook, sets, writes
from tests.support.postgres import Postgres
from tests.support.waiting import eventually


@pytest.fixture
def postgres():
    with Postgres() as server:
        yield server


def test_events_and_edits_keep_flowing_across_a_restart_of_the_database(postgres, platform):
    script = "printf 'a\\0b\\n'\n" + sets("/m/text", "a\0b") + writes("METRICS_PATH", {"name": "runs", "add": 1})
    bindings = {"kubernetes": [platform.watching(queue="side")], "schedule": [{"crontab": "@every 2s"}]}
    files = {"modules/m/hooks/h": hook(script, **bindings)}
    platform.start(enabled("m"), chart("m"), files, DATABASE_URL=postgres.create_database("modules"))
    platform.module("m")
    platform.write({"modules/m/values.yaml": "m: {edited: before}"})
    eventually(lambda: platform.rendered("m")["m"].get("edited") == "before")
    platform.put("before")
    eventually(lambda: platform.events("h") and platform.queue("side", length=0))

    postgres.stop()
    platform.put("meanwhile")
    postgres.start()
    platform.put("after")
    eventually(lambda: {name for _, name in platform.events("h")} == {"before", "meanwhile", "after"}, 120)
    assert list(platform.snapshot("h")) == ["after", "before", "meanwhile"]
    assert platform.api.get("/modules/m/values")["values"]["m"] == {"text": "a\0b", "edited": "before"}
    assert platform.metrics("metrics/hooks")["runs"][0].value >= 2
    seen = len(platform.runs())
    eventually(lambda: any(run["context"][0]["type"] == "Schedule" for run in platform.runs()[seen:]))

    platform.write({"modules/m/values.yaml": "m: {edited: after}"})  # meets the connection from before the restart
    eventually(lambda: platform.rendered("m")["m"].get("edited") == "after", 60)
