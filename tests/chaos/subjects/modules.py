import json

from project.common.trees import at, merge
from tests.chaos.subjects import charts
from tests.chaos.subjects.base import Subject
from tests.chaos.subjects.hooks import hook, watching
from tests.support.custom_kinds import definition
from tests.support.files import write_files

_BINDINGS = dict.fromkeys(("onStartup", "beforeHelm", "afterHelm", "beforeDeleteHelm", "afterDeleteHelm"), 1)


class Module(Subject):
    status = "ready"

    def __init__(self, world):
        super().__init__(world)
        self.targets, self.path = {f"module:{self.name}"}, f"/modules/{self.name}"
        self.folder = world.folder / "modules" / f"010-{self.name}"

    def create(self):
        draft = write_files(self.world.folder / self.name, self._files())
        self.kube.patch(self.world.path("configmaps", "addon-operator"), {"data": {f"{self.name}Enabled": "true"}})
        draft.rename(self.folder)

    def configure(self):
        self.edition += 1
        return self.post(f"{self.path}/settings", {"values": {"edition": self.edition}})

    def change_crd(self):
        labelled = {"metadata": {"labels": {self.name: str(next(self.world.numbers))}}}
        write_files(self.folder, {"crds/widgets.yaml": json.dumps(merge(definition("chaos.example.com"), labelled))})

    def disable(self):
        self.give_up()
        return self.post(f"{self.path}/disable")

    def check(self):
        records, shown = self.records(), self.world.api.get(self.path)
        assert shown["status"] == (self.status if self.is_present else "disabled"), (shown["status"], shown["error"])
        if not self.is_present:
            assert not (records or self.has("configmaps")), records
            return
        assert records and records[max(records)] == "deployed", records
        assert at(settings := self.find("configmaps"), "data", "edition") == str(self.edition), at(settings, "data")
        assert self.has("persistentvolumeclaims")

    def _files(self):
        hooks = {"hooks/all.sh": hook("", **_BINDINGS, kubernetes=[watching(self.world, self.name)])}
        return charts.settings(f".Values.{self.name}") | hooks | {"values.yaml": f"{self.name}: {{edition: 1}}"}


class Guarded(Module):
    def upgrade(self):
        self.version += 1
        self.scripted.append(f"{self.version}.0.0")
        write_files(self.folder, charts.described(self.version))

    def upgrade_in_vain(self):
        self.status = "rolled back"
        write_files(self.folder, charts.described(self.version + 1000, is_broken=True))

    def tidy(self):
        if self.status != "ready":
            self.status = "ready"
            write_files(self.folder, charts.described(self.version))

    def check(self):
        super().check()
        self.check_deployment(f"v{self.version}.0.0")
        self.check_scripts()

    def _files(self):
        files = charts.described(self.version) | charts.workload(self.world.traces)
        return super()._files() | files | {"module.yaml": "guarded: true"}


class Source(Module):
    """A module that comes from the world's Git repository. Each tag has its number as the edition."""

    is_single = True

    def __init__(self, world):
        super().__init__(world)
        self.targets.add("module-source:platform")

    def create(self):
        return self._publish()

    def upgrade(self):
        self.earlier, self.version = self.edition, self.version + 1
        return self._publish()

    def roll_back(self):
        self.edition = self.earlier
        return self.post("/module-sources/platform/rollback", {"version": f"v{self.edition}"})

    def check(self):
        assert at(self.world.api.get("/module-sources/platform"), "installed", "version") == f"v{self.edition}"
        super().check()

    def _publish(self):
        self.edition = self.version
        files = self._files() | {
            "values.yaml": f"{{{self.name}Enabled: true, {self.name}: {{edition: {self.edition}}}}}"
        }
        self.world.source.publish(f"v{self.edition}", {f"010-{self.name}/{path}": it for path, it in files.items()})
        return self.post("/module-sources/platform/upgrade", {"version": f"v{self.edition}"})
