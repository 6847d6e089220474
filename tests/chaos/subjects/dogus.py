from project.common.trees import at
from project.sandbox import layout
from tests.chaos.subjects.base import APPS, PHASES, SCRIPT, Subject
from tests.support import dogus

GROUP = "apis/k8s.cloudogu.com/v2"
_SCRIPTS = {f"{phase}-upgrade": SCRIPT.format(phase=phase, trace="/data/trace") for phase in PHASES}


class Dogu(Subject):
    def __init__(self, world):
        super().__init__(world)
        self.targets, self.path = {f"dogu:{world.namespace}/{self.name}"}, f"/dogus/{world.namespace}/{self.name}"
        self._gigabytes, self._is_stopped, self._may_keep_claim = 2, False, False

    def create(self):
        return self.post("/dogus", {"namespace": self.world.namespace, "name": self._publish()["Name"]})

    def upgrade(self):
        self.version += 1
        self.scripted.append(self._publish()["Version"])
        self._edit(version=self.scripted[-1])

    def stop(self):
        self._is_stopped = True
        self._edit(stopped=True)

    def start_and_grow(self):
        self._gigabytes, self._is_stopped = self._gigabytes + 1, False
        self._edit(stopped=False, resources={"minDataVolumeSize": f"{self._gigabytes}Gi"})

    def revert_stop(self):
        self._is_stopped = False
        return self._revert_stop

    def _revert_stop(self):
        """A wipe takes the history with it. A person then has to start the dogu by hand."""
        stops = self.world.api.get("/changes", target=next(iter(self.targets)), limit=1)["items"]
        if stops and stops[0]["title"] == "Changed stopped" and "+  stopped: true" in stops[0]["diff"]:
            return self.world.api.post(f"/changes/{stops[0]['id']}/revert", {})
        assert self._may_keep_claim, stops  # which only a wipe sets
        return self._edit(stopped=False)

    def delete(self):
        self.give_up()
        return self.post(f"{self.path}/delete", {"delete_volume": True})

    def delete_resource(self):
        """As with kubectl, after which a second operation asks about the volume."""
        self.give_up()
        self.kube.delete(self.world.path("dogus", self.name, GROUP))

    def recover_from_wipe(self):
        self._may_keep_claim = True  # the approval to delete it is lost

    def trace_file(self):
        volume = at(self.find("persistentvolumeclaims"), "spec", "volumeName") or "none"
        return self.world.cluster.sandbox.directory / layout.VOLUMES / volume / "data/trace"

    def check(self):
        if not self.is_present:
            assert not (self.find("dogus", GROUP) or self.has("deployments", APPS) or self.has("services"))
            assert self._may_keep_claim or not self.has("persistentvolumeclaims")
            self.world.api.get(self.path, 404)
            return
        shown, state = self.world.api.get(self.path), "stopped" if self._is_stopped else "installed"
        assert (shown["state"], shown["installed_version"]) == (state, f"{self.version}.0.0"), shown
        assert at(self.find("persistentvolumeclaims"), "status", "capacity", "storage") == f"{self._gigabytes}Gi"
        if not self._is_stopped:
            self.check_deployment(f":{self.version}.0.0")
            assert shown["health"] == "healthy", shown
        self.check_scripts()

    def _edit(self, **spec):
        self.kube.patch(self.world.path("dogus", self.name, GROUP), {"spec": spec})

    def _publish(self):
        version, made = f"{self.version}.0.0", self.world.made
        if version not in made:
            fields = {"Volumes": [dogus.DATA], "HealthChecks": []}
            made[version] = dogus.build(self.world.cluster, version=version, scripts=_SCRIPTS, **fields)
        return self.world.registry.publish({**made[version], "Name": f"official/{self.name}"})
