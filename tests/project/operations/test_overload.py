"""Real pools that are full of work that hangs, once with each broker."""

from tests.modules_app.support import Platform, chart, enabled, hook
from tests.support.files import write_files
from tests.support.fleet import CHART
from tests.support.valkey import Valkey
from tests.support.waiting import eventually


def installed(api, cluster, namespace, folder, *revisions):
    for values in revisions:
        cluster.helm("upgrade", "--install", "note", folder, "-n", namespace, "--create-namespace", "--set", values)
    path = f"/clusters/default/releases/{namespace}/note"
    api.wait_for(path, revision=len(revisions), status="deployed")
    return path


def test_a_rollback_passes_four_slow_helm_hooks_and_the_full_pool_is_shown(serve, cluster, namespace, tmp_path):
    api, folder = serve(**cluster.environment).api, write_files(tmp_path, CHART)
    slow = []
    for its_own in (f"{namespace}-{number}" for number in range(4)):
        path = installed(api, cluster, its_own, folder, "a=old")
        slow.append(api.post(f"{path}/upgrade", {"values": {"held": True}})["id"])
    for its_own in (f"{namespace}-{number}" for number in range(4)):
        eventually(lambda its_own=its_own: cluster.api.find(f"/apis/batch/v1/namespaces/{its_own}/jobs/hold"))
    path = installed(api, cluster, namespace, folder, "a=old", "a=broken")

    api.succeeded(api.post(f"{path}/rollback", {"revision": 1}))

    assert cluster.config_map(namespace, "note") == {"a": "old"}
    waiting = api.post(f"{path}/upgrade", {"values": {"a": "new"}})
    reason = f"Waiting for a free worker in the helm pool. It is held by operations {', '.join(map(str, slow))}."
    api.wait_for(f"/operations/{waiting['id']}", reason=reason)
    (notice,) = eventually(lambda: api.get("/notices")["items"])
    assert notice["title"] == "The helm pool is full"
    assert all(f"operation {each} (Upgrade" in notice["detail"] for each in slow)

    api.post(f"/operations/{slow[0]}/cancel")
    api.succeeded(waiting)
    eventually(lambda: not api.get("/notices")["items"])


def test_four_hanging_hooks_hold_up_no_other_module_no_upgrade_and_not_their_own_disabling(
    serve, cluster, namespace, tmp_path
):
    def every_second(body, queue):
        return hook(body, schedule=[{"name": "tick", "crontab": "* * * * * *", "queue": queue}])

    platform = Platform(tmp_path, cluster, namespace, serve)
    hooks = {f"modules/010-stuck/hooks/hang{n}": every_second("exec sleep 600", f"hang{n}") for n in range(4)}
    hooks["modules/020-sound/hooks/tick"] = every_second("", "tick")
    with Valkey() as valkey:
        platform.start(chart("010-stuck"), chart("020-sound"), hooks, enabled("stuck", "sound"), REDIS_URL=valkey.url)
        api = platform.api
        platform.module("stuck")
        eventually(
            lambda: any("It is held by" in each["reason"] for each in platform.operations(target="module:stuck"))
        )

        ticks = len(platform.runs("tick"))
        eventually(lambda: len(platform.runs("tick")) > ticks)
        path = installed(api, cluster, namespace, write_files(tmp_path / "note", CHART), "a=old")
        api.succeeded(api.post(f"{path}/upgrade", {"values": {"a": "new"}}))
        assert sum(run["hook"].startswith("hang") for run in platform.runs()) == 3

        api.succeeded(api.post("/modules/stuck/disable"))
        assert "stuck" not in platform.releases()
        assert any("to make way for operation" in each["reason"] for each in platform.operations(state="cancelled"))
