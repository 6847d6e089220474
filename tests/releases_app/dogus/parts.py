"""Calls the parts of a dogu's operation one at a time, with the engine inside the test process."""

import json

import pytest

from project.clusters import access
from project.kube.client import resource_path
from project.operations.kinds import Done, Wait
from releases_app.dogus.desired import descriptor
from tests.support import dogus
from tests.support.waiting import eventually

_PLURALS = {"Deployment": "deployments", "Service": "services", "PersistentVolumeClaim": "persistentvolumeclaims"}


def parsed(tree=None, **fields):
    return descriptor.parse(json.dumps({**(tree or dogus.descriptor()), **fields}), "dogu.json")


def create(cluster, bodies):
    for body in bodies:
        path = resource_path(body["apiVersion"], _PLURALS[body["kind"]], body["metadata"]["namespace"])
        cluster.api.create(path, body)


def ready_pod(cluster, namespace, name):
    def find():
        for pod in cluster.api.items(resource_path("v1", "pods", namespace), {"labelSelector": f"dogu.name={name}"}):
            conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
            if conditions.get("Ready") == "True" and not pod["metadata"].get("deletionTimestamp"):
                return pod
        return None

    return eventually(find, 120)


class Steps:
    def __init__(self, engine):
        self.engine = engine

    def start(self, function):
        """The operation after its first turn. What the function returns at last is kept as `result`."""

        def step(run):
            self.result = function(run)
            return self.result if isinstance(self.result, Done | Wait) else Done()

        return self.engine.run(self.engine.kind(step))

    def finish(self, operation):
        def ended():
            found = self.engine.after_timers(operation)
            return found.state in ("succeeded", "failed") and found

        return eventually(ended, 120)

    def run(self, function):
        return self.finish(self.start(function))


@pytest.fixture
def steps(engine, real_cluster, settings, monkeypatch):
    settings.KUBECONFIG = str(real_cluster.kubeconfig)
    monkeypatch.setattr(access, "_clients", {})
    # The in-memory database cannot be shared with the heartbeat's thread.
    monkeypatch.setattr("project.operations.heartbeat.BEAT_SECONDS", 3600)
    settings.LEASE_SECONDS = 3600
    return Steps(engine)
