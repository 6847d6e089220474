"""Whose log opens when no container is named."""

import pytest

from releases_app.live_objects import pods

READY = {"ready": True, "state": {"running": {}}}
RUNNING = {"ready": False, "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}
DONE = {"ready": True, "state": {"terminated": {"exitCode": 0}}}
NOT_YET = {"ready": False, "state": {"waiting": {"reason": "PodInitializing"}}}
CRASHED = {"ready": False, "lastState": {"terminated": {"exitCode": 1}}}


@pytest.mark.parametrize(
    ("setup", "app", "proxy", "first"),
    [
        (DONE, READY, READY, "app"),
        (DONE, READY, {**CRASHED, **READY}, "app"),
        (DONE, RUNNING, {**CRASHED, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}, "proxy"),
        (DONE, RUNNING, {**CRASHED, **RUNNING}, "proxy"),
        (DONE, READY, {"state": {"waiting": {"reason": "ImagePullBackOff"}}}, "proxy"),
        (DONE, READY, RUNNING, "proxy"),
        (DONE, DONE, {"state": {"terminated": {"exitCode": 2}}}, "proxy"),
        ({"state": {"terminated": {"exitCode": 1}}}, NOT_YET, NOT_YET, "setup"),
        (RUNNING, NOT_YET, NOT_YET, "setup"),
        (NOT_YET, NOT_YET, NOT_YET, "app"),
    ],
)
def test_the_container_in_trouble_comes_first(setup, app, proxy, first):
    spec = {"initContainers": [{"name": "setup"}], "containers": [{"name": "app"}, {"name": "proxy"}]}
    status = {
        "initContainerStatuses": [{"name": "setup", **setup}],
        "containerStatuses": [{"name": "app", **app}, {"name": "proxy", **proxy}],
    }

    assert pods.containers_for_logs({"spec": spec, "status": status})[0] == first
