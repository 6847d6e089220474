"""What the mirror says of a dogu whose resource is not in force, with no cluster."""

import json

import pytest

from project.operations.models import Operation
from releases_app.dogus.controller import mirror
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.models import Dogu
from releases_app.dogus.observed.namespace import Namespace, Record
from releases_app.dogus.service import queries
from tests.support import dogus

INSTALLED = dogus.descriptor("official/wiki", "1.0-1")
PAUSE = {"pauseReconciliation": True}


def seen(spec, capacity="2Gi"):
    stored = {"metadata": {}, "data": {"current": "1.0-1", "1.0-1": json.dumps(INSTALLED)}}
    container = {"name": "wiki", "env": [{"name": "SUPPORT_MODE", "value": "true"}] * spec.support_mode}
    deployment = {"kind": "Deployment", "metadata": {}, "apiVersion": "apps/v1"}
    deployment["spec"] = {"replicas": 1, "template": {"spec": {"containers": [container]}}}
    claim = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}, "status": {"capacity": {"storage": capacity}}}
    return Namespace(
        "ces", {"wiki": spec}, {"wiki": Record("ces", "wiki", stored)}, {"wiki": deployment}, {"wiki": claim}
    )


@pytest.mark.parametrize(
    ("asked", "capacity", "operation", "state", "reason"),
    [
        ({}, "2Gi", None, "installed", ""),
        ({}, "10Gi", None, "installed", ""),
        (PAUSE, "2Gi", None, "suspended", "Its changes are suspended until spec.pauseReconciliation is turned off."),
        ({**PAUSE, "version": "2"}, "2Gi", None, "suspended", "Saved, but not applied: version 2. Its changes"),
        ({**PAUSE, "stopped": True}, "2Gi", None, "suspended", "Saved, but not applied: spec.stopped. Its changes"),
        ({**PAUSE, "resources": {"dataVolumeSize": "lots"}}, "2Gi", None, "suspended", "Its changes are suspended"),
        ({"supportMode": True, "version": "2"}, "2Gi", None, "support mode", "Saved, but not applied: version 2."),
        ({}, "1Gi", "failed", "resizing PVC", "The data volume has not grown: 2Gi are requested, but it still has 1Gi"),
        ({}, "1Gi", None, "resizing PVC", "The data volume has not grown"),
        ({"version": "2"}, "2Gi", "paused", "paused", "Paused by ada. Resume or cancel its operation to go on."),
    ],
)
def test_what_is_not_in_force_is_said_and_is_a_trouble(db, settings, asked, capacity, operation, state, reason):
    settings.CONTROLLERS = ["dogus"]
    spec = Spec(dogus.resource(INSTALLED, "ces", **asked))
    latest = operation and Operation.objects.create(kind="dogu.upgrade", state=operation, reason="Paused by ada.")
    scene = seen(spec, capacity)

    row = mirror.fields(spec, scene, latest)

    assert (row["state"], row["reason"][: len(reason) or None]) == (state, reason)
    assert mirror.status(spec, scene, row)["status"] in ("installed", "resizing PVC")
    Dogu.objects.create(namespace="ces", name="wiki", **row | {"health": "healthy"})
    assert queries.troubled().exists() == (state != "installed")
