from project.operations.questions import Type
from releases_app.helm import records
from tests.chaos.subjects.releases import Release

STAGE = {"name": "all", "clusters": {"name": "default"}, "approval": True, "tests": True, "soak": "1s"}


class Stack(Release):
    """One release in one stage that has every step. `tests.chaos.stages` has several clusters."""

    def __init__(self, world):
        super().__init__(world)
        self.targets.add(f"stack:{self.name}")
        self._last_revision = self._revisions_due = 0

    def create(self):
        return self._apply(revisions=1)

    def upgrade(self):
        self.version = self._newest = self._newest + 1
        self.edition += 1
        self.scripted.append(f"{self.version}.0.0")
        return self._apply(revisions=1)

    def upgrade_in_vain(self):
        self._newest += 1
        return self._apply(revisions=2, is_broken=True)

    def approves(self, question):
        return question["type"] == Type.STAGE

    def operation_of(self, sighting):
        return self.world.api.get(f"/operations/{sighting.operation}")["parent_id"]

    def recover_from_wipe(self):
        super().recover_from_wipe()
        self._last_revision = max(self.records(), default=0)

    def check(self):
        """A Helm that a fault cuts short leaves a failed revision. Any other revision beyond those due is a repeat."""
        super().check()
        new = {number: status for number, status in self.records().items() if number > self._last_revision}
        assert sum(not self._has_failed(number, status) for number, status in new.items()) <= self._revisions_due, new

    def _has_failed(self, revision, status):
        """Where no revision is deployed, Helm's next upgrade relabels a failed one as superseded."""
        if status != "superseded":
            return status == "failed"
        secret = self.kube.get(f"{self.world.path('secrets')}/{records.secret_name(self.name, revision)}")
        return records.decode(secret).flaw.startswith("was never deployed")

    def _apply(self, *, revisions, is_broken=False):
        self._last_revision, self._revisions_due = max(self.records(), default=0), revisions
        release = {"name": self.name, "namespace": self.world.namespace, "values": [self._values()]}
        release["chart"] = self._chart(is_broken=is_broken)
        return self.post(
            "/stacks", {"name": self.name, "stages": [STAGE], "onFailure": "rollback", "releases": [release]}
        )
