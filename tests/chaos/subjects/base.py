from project.common.trees import at
from tests.releases_app.releases.support import RELEASES

APPS = "apis/apps/v1"
# The pause gives faults time to strike while it runs.
SCRIPT = '#!/bin/sh\necho "{phase} $2" >> {trace}\nsleep 0.3\n'
PHASES = ("pre", "post")


class Subject:
    is_single = False  # a world has only one

    def __init__(self, world):
        self.world, self.kube = world, world.cluster.api
        self.name = f"{type(self).__name__.lower()}{next(world.numbers):03}"
        self.is_present, self.may_lose_data = True, False
        self.version = self.edition = 1
        self.scripted = []  # the versions whose scripts have to have run

    def give_up(self):
        self.is_present, self.may_lose_data = False, True
        self.world.claims.given_up.add(self.name)

    def post(self, path, body=None):
        return lambda: self.world.api.post(path, body)

    def find(self, plural, group="api/v1", name=""):
        return self.kube.find(self.world.path(plural, name or self.name, group))

    def has(self, plural, group="api/v1"):
        found = self.find(plural, group)
        return bool(found) and not at(found, "metadata", "deletionTimestamp")

    def records(self):
        """Helm's, as the status of each revision."""
        found = self.kube.items(self.world.path("secrets"), {"labelSelector": f"owner=helm,name={self.name}"})
        return {int(at(each, "metadata", "labels", "version")): each["metadata"]["labels"]["status"] for each in found}

    def trace_file(self):
        return self.world.traces / self.name

    def trace(self):
        return file.read_text().splitlines() if (file := self.trace_file()).exists() else []

    def approves(self, question):
        return self.may_lose_data

    def operation_of(self, sighting):
        """The one that a person would cancel."""
        return sighting.operation

    def recover_from_wipe(self):
        """A new database cannot tell its own pending revision from that of a Helm which is still at work."""
        if any(status.startswith("pending") for status in self.records().values()):
            self.world.api.finished(self.world.api.post(f"{RELEASES}/{self.world.namespace}/{self.name}/recover"))

    def tidy(self):
        """Removes what a round has left that would get in the way of the next."""

    def check_scripts(self):
        due, ran = {f"{phase} {version}" for version in self.scripted for phase in PHASES}, self.trace()
        assert due <= set(ran), ran

    def check_deployment(self, image_or_version):
        found = self.find("deployments", APPS)
        assert image_or_version in str(at(found, "spec", "template", "spec")), at(found, "spec", "template", "spec")
        counts = [found["status"].get(field) for field in ("replicas", "updatedReplicas", "readyReplicas")]
        assert counts == [1, 1, 1], found["status"]
