from contextlib import suppress

from project.common.trees import at
from project.kube.errors import ApiError
from tests.chaos.subjects import charts
from tests.chaos.subjects.base import APPS, Subject
from tests.releases_app.releases import support


class Release(Subject):
    def __init__(self, world):
        super().__init__(world)
        self.targets = {f"release:default/{world.namespace}/{self.name}"}
        self.path = f"{support.RELEASES}/{world.namespace}/{self.name}"
        self._newest = self.version
        self._before = self._strangers = self._outdated = None

    def create(self):
        """An install that a wipe cut short leaves a failed release, which a person has to upgrade."""
        body = {"namespace": self.world.namespace, "name": self.name, "chart": self._chart()}
        anyway = {"chart": body["chart"], "overrides": {"healthy": "Its install was cut short."}}
        install, upgrade = self.post(support.RELEASES, body), self.post(f"{self.path}/upgrade", anyway)
        return lambda: upgrade() if list(self.records().values()) == ["failed"] else install()

    def upgrade(self):
        self.version = self._newest = self._newest + 1
        self.scripted.append(f"{self.version}.0.0")
        return self.post(f"{self.path}/upgrade", {"chart": self._chart(), "values": self._values()})

    def upgrade_in_vain(self):
        """What is desired is what runs now."""
        self._newest += 1
        return self.post(f"{self.path}/upgrade", {"chart": self._chart(is_broken=True), "values": self._values()})

    def change_values(self):
        self._before = max(self.records()), self.edition
        self.edition += 1
        return self.post(f"{self.path}/upgrade", {"values": self._values()})

    def roll_back(self):
        revision, self.edition = self._before
        return self.post(f"{self.path}/rollback", {"revision": revision})

    def test(self):
        return self.post(f"{self.path}/test")

    def repair(self):
        self.kube.patch(self.world.path("configmaps", self.name), {"data": {"edition": "by hand"}})
        return self.post(f"{self.path}/repair")

    def recover(self):
        helm = support.Release(self.world.cluster, self.world.api, self.world.namespace, self.world.folder, self.name)
        self._strangers = max(self.records()) + 1
        helm.write_record(self._strangers, "pending-upgrade", helm.payload(self._strangers - 1))
        return self.post(f"{self.path}/recover")

    def repair_record(self):
        helm = support.Release(self.world.cluster, self.world.api, self.world.namespace, self.world.folder, self.name)
        self._outdated = max(self.records())
        helm.outdate(self._outdated, support.POLICY)
        return self.post(f"{self.path}/repair-record")

    def uninstall(self):
        self.give_up()
        return self.post(f"{self.path}/uninstall")

    def tidy(self):
        self._outdated = None
        if revision := self._strangers:
            self._strangers = None
            with suppress(ApiError):
                self.kube.delete(self.world.path("secrets", f"sh.helm.release.v1.{self.name}.v{revision}"))

    def check(self):
        records = self.records()
        if not self.is_present:
            assert not (records or self.has("configmaps") or self.has("deployments", APPS)), records
            self.world.api.get(self.path, 404)
            return
        status = "failed" if self._strangers else "deployed"
        assert records and records[max(records)] == status, records
        if outdated := self._outdated:
            assert (max(records), records[outdated]) == (outdated + 1, "superseded"), records
            assert "PodSecurityPolicy" not in self.world.api.get(f"{self.path}/manifest")["manifest"]
        assert at(settings := self.find("configmaps"), "data", "edition") == str(self.edition), at(settings, "data")
        assert self.has("persistentvolumeclaims")
        self.check_deployment(f"v{self.version}.0.0")
        self.check_scripts()
        mirrored = self.world.api.get(self.path)
        assert (mirrored["revision"], mirrored["status"], mirrored["health"]) == (max(records), status, "healthy")

    def _values(self):
        return {"edition": self.edition}

    def _chart(self, *, is_broken=False):
        files = charts.described(self._newest, is_broken=is_broken)
        files |= charts.settings(".Values")
        files |= {"templates/test.yaml": charts.TEST, **charts.workload(self.world.traces)}
        (self.world.charts.folder / (name := f"{self.name}-{self._newest}.tgz")).write_bytes(support.archive_of(files))
        return f"{self.world.charts.url}/{name}"
