"""Which operation a Dogu resource calls for."""

import json

import pytest

from releases_app.dogus.desired.spec import FINALIZERS, Spec
from releases_app.dogus.observed.namespace import PROGRESS, Namespace, Record
from releases_app.dogus.plan import actions
from tests.support import dogus

DESCRIBED = {version: json.dumps(dogus.descriptor("official/wiki", version)) for version in ("1", "2")}
FORCE = {"upgradeConfig": {"forceUpgrade": True}}
DELETED = {"deletionTimestamp": "2026-01-01T10:00:00Z"}


def situation(asked, current="1", progress=None, replicas=1, metadata=None):
    """`replicas` is None without a Deployment."""
    resource = dogus.resource(dogus.descriptor("official/wiki", "1"), "ces", **asked)
    resource["metadata"] |= metadata or {}
    stored = {"metadata": {"annotations": {PROGRESS: json.dumps(progress)}}, "data": {"current": current, **DESCRIBED}}
    deployment = {"spec": {"replicas": replicas, "template": {"metadata": {"labels": {"dogu.version": "1"}}}}}
    claim = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    spec, deployments = Spec(resource), {} if replicas is None else {"wiki": deployment}
    return spec, Namespace("ces", {"wiki": spec}, {"wiki": Record("ces", "wiki", stored)}, deployments, {"wiki": claim})


@pytest.mark.parametrize(
    ("asked", "found", "action"),
    [
        ({}, {}, ""),
        ({}, {"current": "", "replicas": None}, "install"),
        ({}, {"replicas": None}, "install"),
        ({"supportMode": True}, {"current": ""}, "install"),  # it runs, and is taken over
        ({"version": "2"}, {}, "upgrade"),
        ({"name": "premium/wiki"}, {}, "upgrade"),
        ({}, {"progress": {"applied": "2"}}, "upgrade"),
        (FORCE, {"progress": {"forced": False}}, "upgrade"),
        (FORCE, {"progress": {"forced": True}}, ""),
        (FORCE, {}, ""),
        ({"version": "2", "pauseReconciliation": True}, {}, ""),
        ({"version": "2", "stopped": True}, {}, "adjust"),
        ({"supportMode": True}, {}, "adjust"),
        ({}, {"replicas": 0}, "adjust"),
        ({"resources": {"dataVolumeSize": "3Gi"}}, {}, "adjust"),
        ({"resources": {"dataVolumeSize": "lots"}}, {}, "adjust"),
        ({"resources": {"dataVolumeSize": "1Gi"}}, {}, ""),
        ({"pauseReconciliation": True}, {"metadata": {**DELETED, "finalizers": [FINALIZERS[1]]}}, "delete"),
        ({}, {"metadata": {**DELETED, "finalizers": ["theirs"]}}, ""),
    ],
)
def test_the_next_action(asked, found, action):
    assert actions.next_action(*situation(asked, **found)) == action


@pytest.mark.parametrize(
    ("asked", "applied", "goes_back"),
    [({}, "2", True), ({}, None, False), ({"version": "2"}, "2", False), (FORCE, "2", True), (FORCE, "1", False)],
)
def test_naming_the_installed_version_takes_a_held_upgrade_back(asked, applied, goes_back):
    spec, seen = situation(asked, progress={"applied": applied})
    assert actions.goes_back(spec, seen.record("wiki")) == goes_back
