from datetime import datetime, timedelta
from itertools import pairwise

from tests.modules_app.support import FAIL_UNTIL_FIXED, chart, enabled, hook
from tests.support.waiting import eventually

EVERY_SECOND = {"crontab": "* * * * * *"}
REFUSES_POISON = '! grep -q poison "$BINDING_CONTEXT_PATH" || { echo "cannot digest it" >&2; exit 1; }'


def test_a_global_schedule_keeps_firing_while_a_module_fails(platform):
    platform.put("thing")
    tick = {**EVERY_SECOND, "name": "tick", "includeSnapshotsFrom": ["things"]}
    platform.start(
        enabled("a", "b"),
        chart("020-b"),
        {
            "modules/010-a/hooks/fails": hook("exit 1", beforeHelm=1, schedule=[{**EVERY_SECOND, "queue": "side"}]),
            "global-hooks/clock": hook(schedule=[tick], kubernetes=[platform.watching(jqFilter=".metadata.name")]),
        },
    )
    platform.module("a", "failing")
    platform.module("b")
    seen = len(platform.runs("clock"))
    eventually(lambda: len(platform.runs("clock")) >= seen + 2)
    (item,) = platform.runs("clock")[-1]["context"]
    assert (item["binding"], item["type"]) == ("tick", "Schedule")
    assert [entry["filterResult"] for entry in item["snapshots"]["things"]] == ["thing"]
    assert list(platform.runs("clock")[-1]["values"]) == ["global"]
    assert platform.queue("side")["length"] <= 2  # a stuck schedule does not pile up


def test_a_stuck_task_holds_its_queue_only_and_can_be_retried_or_skipped(platform):
    def binding(**options):
        return [platform.watching(executeHookOnSynchronization=False, **options)]

    platform.start(
        enabled("a", "b"),
        {
            "modules/a/hooks/picky": hook(REFUSES_POISON, kubernetes=binding(queue="shared/work")),
            "modules/b/hooks/behind": hook(
                kubernetes=binding(queue="shared/work", nameSelector={"matchNames": ["last"]})
            ),
            "modules/b/hooks/beside": hook(kubernetes=binding()),
            "modules/b/hooks/careless": hook(REFUSES_POISON, kubernetes=binding(allowFailure=True)),
        },
    )
    platform.settle()
    platform.put("poison")
    head = platform.queue("shared/work", status="retrying")["operation"]
    platform.error_of("a", "cannot digest it")
    eventually(lambda: "b/hooks/careless" in platform.module("b")["hook_errors"])
    platform.api.post(f"/operations/{head['id']}/pause")
    platform.queue("shared/work", status="paused")
    platform.put("next")
    eventually(
        lambda: platform.events("beside") == platform.events("careless") == [("Added", "poison"), ("Added", "next")]
    )
    platform.module("b", hook_errors={})
    platform.queue("shared/work", length=2)
    platform.put("last")
    waiting = [task["summary"].split("/")[-1] for task in platform.queue("shared/work", length=4)["tasks"]]
    assert waiting == [f"{name} was added" for name in ("poison", "next", "last", "last")]
    assert platform.runs("behind") == []

    platform.api.post(f"/operations/{head['id']}/resume")
    eventually(lambda: len(platform.runs("picky")[-1]["context"]) >= 2)
    platform.queue("shared/work", status="retrying")
    skip = "/queues/queue:shared/work/skip"
    platform.server.api_as("viewer").post(skip, status=403)
    platform.api.post(skip, {"operation_id": head["id"] + 1000}, 409)
    platform.api.post(skip, {"operation_id": head["id"]})
    platform.queue("shared/work", length=0)
    assert platform.events("picky")[-2:] == [("Added", "next"), ("Added", "last")]
    assert (
        "/next was" in platform.api.get("/hook-runs", hook="a/hooks/picky", state="succeeded")["items"][-1]["trigger"]
    )
    assert platform.events("behind") == [("Added", "last")]
    platform.module("a", error="")

    platform.delete("poison")
    platform.queue("shared/work", status="retrying")
    platform.write({"modules/a/hooks/picky": hook(kubernetes=binding(queue="shared/work"))})
    eventually(lambda: platform.api.http.post("/queues/queue:shared/work/retry").status_code in (202, 409))
    platform.queue("shared/work", length=0)
    assert platform.events("picky")[-1] == ("Deleted", "poison")
    platform.module("a", hook_errors={})


def test_events_and_helm_wait_for_a_failing_synchronization_unless_told_not_to(platform):
    fails_to_synchronize = f'! grep -q Synchronization "$BINDING_CONTEXT_PATH" || {FAIL_UNTIL_FIXED}'
    relaxed = platform.watching(queue="side", waitForSynchronization=False)
    platform.start(
        enabled("strict", "relaxed"),
        chart("1-strict"),
        chart("2-relaxed"),
        {
            "modules/1-strict/hooks/strict": hook(
                fails_to_synchronize, onStartup=1, beforeHelm=1, kubernetes=[platform.watching()]
            ),
            "modules/2-relaxed/hooks/relaxed": hook(FAIL_UNTIL_FIXED, kubernetes=[relaxed]),
        },
    )
    platform.error_of("strict", "no route")
    platform.api.post("/modules/strict/run")  # before its first run has come through
    platform.module("strict", "failing", phase="WaitForSynchronization")
    platform.module("relaxed", "failing", phase="Ready")
    platform.put("thing")
    platform.queue("main:module:strict", length=2)
    assert platform.releases() == ["relaxed"]
    assert list(dict.fromkeys(item.get("type", item["binding"]) for item in platform.contexts("strict"))) == [
        "onStartup",
        "Synchronization",
    ]

    platform.write({"fixed": ""})
    platform.module("strict")
    eventually(lambda: platform.events("strict") == [("Added", "thing")])
    assert platform.releases() == ["relaxed", "strict"]


def test_a_rate_limit_spaces_runs_and_folds_what_waits(platform):
    limit = {"executionMinInterval": "2s", "executionBurst": 1}
    platform.start(enabled("m"), {"modules/m/hooks/h": hook(kubernetes=[platform.watching()], settings=limit)})
    platform.module("m")
    for name in "abc":
        platform.put(name)
    eventually(lambda: len(platform.events("h")) == 3)
    platform.put("d")
    eventually(lambda: len(platform.events("h")) == 4)
    runs = platform.api.get("/hook-runs")["items"]
    assert len(runs) >= 3
    for later, earlier in pairwise(runs):
        allowed = platform.api.get(f"/operations/{earlier['operation_id']}")["started_at"]  # no later than its token
        assert datetime.fromisoformat(later["started_at"]) - datetime.fromisoformat(allowed) > timedelta(seconds=1.99)


def test_plain_shell_operator_hooks_need_no_modules_and_fail_alone(platform, tmp_path):
    platform.put("thing")
    platform.start(
        {
            "shell/sub/watcher": hook(
                '[ -e "$TREE/cwd" ] || pwd > "$TREE/cwd"', onStartup=1, kubernetes=[platform.watching()]
            ),
            "shell/clock": hook(configVersion=None, schedule=[{"crontab": "* * * * * *"}]),
            "shell/broken": "#!/bin/sh\necho 'kubernetes: ['",
            "shell/unwell": hook(FAIL_UNTIL_FIXED, onStartup=0, kubernetes=[platform.watching()]),
            "shell/lib/shared": "#!/bin/sh\nexit 1",
        },
        SHELL_OPERATOR_HOOKS_DIR=tmp_path / "shell",
        **dict.fromkeys(("MODULES_DIR", "GLOBAL_HOOKS_DIR", "ADDON_OPERATOR_NAMESPACE"), ""),
    )
    eventually(lambda: len(platform.runs("watcher")) == 2 and platform.runs("clock"))
    platform.put("other")
    eventually(lambda: platform.events("watcher") == [("Added", "other")])
    assert [item.get("type") for item in platform.contexts("watcher")] == [None, "Synchronization", "Event"]
    assert platform.contexts("clock")[0] == {"binding": "schedule"}
    assert platform.runs("watcher")[0]["values"] is None
    assert (tmp_path / "cwd").read_text().strip() == str(tmp_path / "shell/sub")
    assert [each["name"] for each in platform.api.get("/hooks")["items"]] == [
        "broken",
        "clock",
        "sub/watcher",
        "unwell",
    ]
    assert {item["binding"] for item in platform.contexts("unwell")} == {"onStartup"}
    assert "The answer of broken to --config, line 2" in platform.hook("broken")["error"]
    successes = platform.metrics()["shell_operator_hook_run_success_total"]
    assert {"hook": "sub/watcher", "binding": "things", "queue": "main"} in [sample.labels for sample in successes]

    (tmp_path / "shell/clock").unlink()
    platform.write({"shell/broken": hook(onStartup=1), "fixed": ""})
    eventually(lambda: platform.runs("broken"))
    platform.settle()
    assert [each["name"] for each in platform.api.get("/hooks")["items"]] == ["broken", "sub/watcher", "unwell"]
    assert len(platform.runs("watcher")) == 3
