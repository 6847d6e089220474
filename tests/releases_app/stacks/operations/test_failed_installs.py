"""A first install that fails in a hook, which no upgrade would run."""

from tests.releases_app.releases.support import RELEASES, START_SECONDS
from tests.releases_app.stacks.support import APP, actions, holding
from tests.support.files import write_files


def hooked(stack, *, hangs, event="pre-install", objects=(), **fields):
    annotations = {"helm.sh/hook": event, START_SECONDS: "900" if hangs else "0"}
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "main"}]}
    hook = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "init", "annotations": annotations}, "spec": spec}
    return stack.release("web", {"objects": [hook, *objects]}, timeout="1s" if hangs else "60s", **fields)


def phase_of_hook(stack):
    return stack.clusters["default"].api.get(f"/api/v1/namespaces/{stack.name}/pods/init")["status"]["phase"]


def test_the_next_apply_installs_it_again(stack):
    stack.fail(hooked(stack, hangs=True, event="post-install", objects=holding("old")["objects"]))
    mended = hooked(stack, hangs=False, event="post-install")

    (planned,) = stack.preview(mended)["releases"]
    stack.apply(mended)

    assert (planned["action"], [each["name"] for each in planned["plan"]["hooks"]]) == ("install", ["init"])
    assert planned["plan"]["notes"][:2] == [
        "Its install never finished, so it is installed again.",
        "If the failed install made ConfigMap old, that stays.",
    ]
    assert (phase_of_hook(stack), stack.revisions()) == ("Succeeded", [2])

    stack.fail(hooked(stack, hangs=True, event="pre-upgrade"))
    (planned,) = stack.preview(mended)["releases"]
    assert planned["action"] == "upgrade" and "never finished" not in str(planned["plan"]["notes"])


def test_also_over_the_history_of_an_uninstalled_release(stack, tmp_path):
    stack.helm("install", "web", write_files(tmp_path / "app", APP))
    stack.clusters["default"].helm("uninstall", "web", "--keep-history", "--namespace", stack.name)
    stack.fail(hooked(stack, hangs=True))

    assert actions(stack.preview(hooked(stack, hangs=False, event="pre-install,pre-upgrade")))[0][2] == "upgrade"
    stack.apply(hooked(stack, hangs=False))

    assert (phase_of_hook(stack), stack.settings()) == ("Succeeded", ["hello"])


def test_an_upgrade_of_someone_elses_names_the_hooks_that_it_skips(stack):
    stack.fail(hooked(stack, hangs=True))
    assert stack.api.http.delete(stack.path).is_success

    (of_another_stack,) = stack.preview(hooked(stack, hangs=False), name="another")["releases"]
    single = stack.api.preview(f"{RELEASES}/{stack.name}/web/upgrade", {})

    assert of_another_stack["action"] == "upgrade"
    for plan in (of_another_stack["plan"], single):
        assert "an upgrade does not run these install hooks: Pod init." in str(plan["notes"])


def test_a_rollback_names_the_hook_that_still_runs(stack):
    failed = stack.fail(hooked(stack, hangs=True), onFailure="rollback")

    assert failed["steps"][-1]["note"].endswith(f"and these still run: Pod {stack.name}/init.")
    assert (phase_of_hook(stack), stack.revisions()) == ("Running", [0])
