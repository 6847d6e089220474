"""A first install that fails in a hook, which no upgrade would run."""

from tests.releases_app.releases.support import RELEASES, START_SECONDS
from tests.releases_app.stacks.support import APP
from tests.support.files import write_files
from tests.support.stateful import config_map


def hooked(stack, *, hangs, event="pre-install", objects=(), **fields):
    annotations = {"helm.sh/hook": event, START_SECONDS: "900" if hangs else "0"}
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "main"}]}
    hook = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "init", "annotations": annotations}, "spec": spec}
    return stack.release("web", {"objects": [hook, *objects]}, timeout="1s" if hangs else "60s", **fields)


def phase_of_hook(stack):
    return stack.clusters["default"].api.get(f"/api/v1/namespaces/{stack.name}/pods/init")["status"]["phase"]


def test_the_next_apply_installs_it_again_if_it_has_made_nothing(stack):
    stack.fail(hooked(stack, hangs=True))
    mended = hooked(stack, hangs=False)

    (planned,) = stack.preview(mended)["releases"]
    stack.apply(mended)

    assert (planned["action"], [each["name"] for each in planned["plan"]["hooks"]]) == ("install", ["init"])
    assert planned["plan"]["notes"][0] == "Its install never finished, so it is installed again."
    assert (phase_of_hook(stack), stack.revisions()) == ("Succeeded", [2])

    stack.fail(hooked(stack, hangs=True, event="pre-upgrade"))
    (planned,) = stack.preview(mended)["releases"]
    assert planned["action"] == "upgrade" and "never finished" not in str(planned["plan"]["notes"])


def test_also_over_the_history_of_an_uninstalled_release(stack, tmp_path):
    stack.helm("install", "web", write_files(tmp_path / "app", APP))
    stack.clusters["default"].helm("uninstall", "web", "--keep-history", "--namespace", stack.name)
    stack.fail(hooked(stack, hangs=True))

    stack.apply(hooked(stack, hangs=False))

    assert (phase_of_hook(stack), stack.settings()) == ("Succeeded", ["hello"])


def test_over_live_objects_it_is_an_upgrade_that_asks_before_it_skips_a_hook(stack):
    done = config_map("prepared", {"helm.sh/hook": "pre-install"})
    stack.fail(hooked(stack, hangs=True, event="post-install", objects=[done]))
    skipping = "an upgrade does not run these install hooks: Pod init."

    assert skipping in str(stack.api.preview(f"{RELEASES}/{stack.name}/web/upgrade", {})["notes"])
    assert skipping not in str(stack.preview(hooked(stack, hangs=False, event="post-install,post-upgrade")))
    operation = stack.request(stack.release())  # also where only an install renders the hook

    assert skipping in stack.asking(operation, "risk")["question"]["text"]
    stack.api.succeeded(stack.approve(operation, "risk"))
    assert stack.revisions() == [2]


def test_a_rollback_names_the_hook_that_still_runs(stack):
    failed = stack.fail(hooked(stack, hangs=True), onFailure="rollback")

    assert failed["steps"][-1]["note"].endswith(f"and these still run: Pod {stack.name}/init.")
    assert (phase_of_hook(stack), stack.revisions()) == ("Running", [0])
