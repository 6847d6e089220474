"""One run of Helm serves a module's plan and its change, and writes nothing until that plan is cleared."""

import base64
import json
import random

import pytest

from tests.modules_app.support import Platform, enabled
from tests.releases_app.releases.support import actions
from tests.support.cluster import helm_binary
from tests.support.stateful import claim, config_map, listing, lost
from tests.support.waiting import eventually

NAMES = ("plain", "idle", "hooked", "losing", "strange", "large", "raced")
NOISE = base64.b64encode(random.Random(1).randbytes(500_000)).decode()  # Helm stores it twice
# Notes each run. Someone else installs `raced` while Helm waits in its post-renderer.
HELM = """#!/bin/sh
[ "$1" = version ] || case "$*" in *--dry-run*) echo dry;; *) echo "$1";; esac >> "$TREE/runs-$2"
if [ "$1 $2" = "install raced" ] && [ -e "$TREE/race" ]; then for each; do case $each in --post-renderer-args=*)
  sed -i '1i rm "$TREE/race"; "$REAL_HELM" install raced "$TREE/theirs" -n single-run >&2 </dev/null' "${each#*=}"
esac; done; fi
exec "$REAL_HELM" "$@"
"""


@pytest.fixture(scope="module")
def platform(tmp_path_factory, cluster, serve_for_module):
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "single-run"}})
    platform = Platform(tmp_path_factory.mktemp("tree"), cluster, "single-run", serve_for_module)
    files = {"helm": HELM, "race": "", "theirs/Chart.yaml": "{apiVersion: v2, name: theirs, version: 1.0.0}"}
    for name in NAMES:
        files[f"modules/{name}/templates/raw.yaml"] = listing(f".Values.{name}.raw")
        files[f"modules/{name}/templates/own.yaml"] = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"
    platform.start(files, enabled(*NAMES[:-1]), QUARTERDECK_HELM=platform.folder / "helm", REAL_HELM=helm_binary())
    platform.settle()
    yield platform
    cluster.api.delete("/api/v1/namespaces/single-run")


def runs(platform, name):
    return (platform.folder / f"runs-{name}").read_text().split()


def change(platform, name, **values):
    """Returns the module's run. Unlike a save, an edit of the ConfigMap is not previewed."""
    before = platform.api.get(f"/modules/{name}")["operation_id"]
    platform.configure(**{name: json.dumps(values), f"{name}Enabled": "true"})
    started = eventually(lambda: {platform.api.get(f"/modules/{name}")["operation_id"]} - {before, None})
    return {"id": started.pop()}


def test_an_install_and_an_upgrade_start_helm_once_each(platform):
    done = platform.api.succeeded(change(platform, "plain", raw=[config_map("added")]))

    assert (actions(done["plan"]), done["plan"]["applied"]) == ({"added": "create"}, True)
    assert (runs(platform, "plain"), platform.revisions("plain")) == (
        ["install", "upgrade"],
        ["superseded", "deployed"],
    )


def test_a_value_that_changes_no_object_makes_no_revision(platform):
    platform.api.succeeded(change(platform, "idle", unread=1))

    assert (runs(platform, "idle"), platform.revisions("idle")) == (["install", "upgrade"], ["deployed"])


def test_a_hook_that_only_the_values_name_is_planned_from_a_dry_run(platform):
    hook = config_map("early")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}

    done = platform.api.succeeded(change(platform, "hooked", raw=[hook]))

    assert ([each["name"] for each in done["plan"]["hooks"]], actions(done["plan"])) == (["early"], {})
    assert runs(platform, "hooked") == ["install", "upgrade", "dry", "upgrade"]


def test_helm_is_stopped_before_a_loss(platform):
    platform.api.succeeded(change(platform, "losing", raw=[claim("kept")]))

    waiting = platform.api.wait_for(f"/operations/{change(platform, 'losing')['id']}", needs_approval=True)

    assert (lost(waiting["plan"]), platform.revisions("losing")) == (["kept"], ["superseded", "deployed"])
    platform.api.succeeded(platform.api.post(f"/operations/{waiting['id']}/approve", wait=waiting["wait_id"]))


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("strange", {"apiVersion": "nowhere.test/v1", "kind": "Stranger"}, "no matches for kind"),
        ("large", {"apiVersion": "v1", "kind": "ConfigMap", "data": {"noise": NOISE}}, "A dry run refuses"),
    ],
)
def test_what_helm_would_fail_on_does_not_start(platform, name, body, cause):
    change(platform, name, raw=[{**body, "metadata": {"name": "extra"}}])

    platform.error_of(name, cause)

    assert platform.revisions(name) == ["deployed"]
    platform.api.succeeded(change(platform, name))


def test_an_install_does_not_replace_a_release_that_came_while_helm_waited(platform):
    waiting = platform.api.wait_for(f"/operations/{change(platform, 'raced')['id']}", needs_approval=True)

    assert ("no module made it" in waiting["reason"], platform.revisions("raced")) == (True, ["deployed"])
