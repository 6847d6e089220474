import json

import pytest

from project.controls.models import Freeze
from project.operations.models import Operation
from releases_app.dogus.desired.ecosystem import HEALTH_MAP
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import health_map
from releases_app.dogus.observed.namespace import Namespace, Record
from tests.support import dogus

SUPPORT = [{"name": "SUPPORT_MODE", "value": "true"}]


def seen(namespace="ces", checks=({"Type": "state"},), replicas=1, ready=1, env=(), **spec):
    described = dogus.descriptor("official/db", "1", HealthChecks=checks)
    record = Record(namespace, "db", {"data": {"current": "1", "1": json.dumps(described)}})
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "spec": {"replicas": replicas, "template": {"spec": {"containers": [{"env": list(env)}]}}},
        "status": {"observedGeneration": 1, "updatedReplicas": replicas, "availableReplicas": ready},
    }
    specs = {"db": Spec(dogus.resource(described, namespace, **spec))}
    return Namespace(namespace, specs, {"db": record}, {"db": deployment}, {})


@pytest.mark.parametrize(
    ("situation", "entry"),
    [
        ({}, "ready"),
        ({"checks": [{"Type": "state", "State": "serving"}]}, "serving"),
        ({"checks": [{"Type": "tcp", "Port": 25}]}, ""),
        ({"ready": 0}, ""),
        ({"replicas": 0, "ready": 0}, ""),
        ({"env": SUPPORT}, ""),
    ],
)
def test_the_entry_is_the_state_that_the_dogu_has_reached(situation, entry):
    assert health_map.entries(seen(**situation)) == {"db": entry}


@pytest.fixture
def stored(db, cluster, namespace):
    path = f"/api/v1/namespaces/{namespace}/configmaps"
    cluster.api.create(path, {"metadata": {"name": HEALTH_MAP}, "data": {"db": "", "elsewhere": "ready"}})
    return lambda: cluster.api.get(f"{path}/{HEALTH_MAP}")["data"]


@pytest.mark.parametrize(
    ("spec", "is_frozen", "state", "holder"),
    [
        ({}, False, None, ""),
        ({}, True, None, ""),
        ({}, True, "queued", ""),
        ({"pauseReconciliation": True}, False, None, "spec.pauseReconciliation"),
        ({}, False, "paused", "Its paused operation"),
    ],
)
def test_only_a_pause_holds_an_entry_and_it_says_so(cluster, namespace, stored, spec, is_frozen, state, holder):
    if is_frozen:
        Freeze.objects.create(scope="", reason="Year end")
    latest = Operation(state=state)

    warnings = health_map.keep(cluster.api, seen(namespace, **spec), {"db": latest} if state else {})

    assert stored() == {"db": "" if holder else "ready", "elsewhere": "ready"}
    assert warnings.get("db", "").partition(" holds its entry")[0] == holder


def test_an_observer_writes_no_entry(cluster, namespace, stored, settings):
    settings.OBSERVE = True
    assert (health_map.keep(cluster.api, seen(namespace), {}), stored()["db"]) == ({}, "")


def test_a_refusal_is_shown_in_the_clusters_words(cluster, namespace):
    warnings = health_map.keep(cluster.api.restricted(as_user="nobody"), seen(namespace), {})
    assert 'cannot get resource "configmaps"' in warnings["db"]
