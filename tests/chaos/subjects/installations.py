"""Their pods answer ClickHouse's probe and nothing else, so no SQL is spoken."""

from project.common.trees import at
from project.kube.status_fields import is_going
from releases_app.installations import crd
from releases_app.installations.desired.manifest.model import API_VERSION, TEMPLATE_KIND
from releases_app.installations.observed.objects import is_ready, label_of, name_of
from tests.chaos.subjects.base import APPS, Subject
from tests.project.sandbox.support import BUSYBOX
from tests.releases_app.installations import site

_SERVER = "mkdir -p /tmp/www; echo Ok. > /tmp/www/ping; exec httpd -f -p 8123 -h /tmp/www"


class Installation(Subject):
    def __init__(self, world):
        super().__init__(world)
        self.targets = {f"installation:{world.namespace}/{self.name}"}
        self.path = f"/installations/{world.namespace}/{self.name}"
        self._replicas, self._deleted_set = 2, None

    def create(self):
        document = site.manifest(1, self._replicas, BUSYBOX, reconcile={"configMapPropagationTimeout": 0})
        document["metadata"] = {"name": self.name, "namespace": self.world.namespace}
        pod = document["spec"]["templates"]["podTemplates"][0]["spec"]
        pod["terminationGracePeriodSeconds"] = 1
        pod["containers"][0] |= {
            "command": ["sh", "-c", _SERVER],
            "env": [{"name": "VERSION", "value": f"v{self.version}."}],
            "readinessProbe": {"httpGet": {"path": "/ping", "port": 8123}, "periodSeconds": 1, "failureThreshold": 30},
        }
        return self.post("/installations", {"manifest": document})

    def change_pods(self):
        self.version += 1
        return self.create()

    def add_replica(self):
        self._replicas = 3
        self.world.claims.given_up.discard(self._host(2))
        return self.create()

    def remove_replica(self):
        self._replicas, self.may_lose_data = 2, True
        self.world.claims.given_up.add(self._host(2))
        return self.create()

    def lose_stateful_set(self):
        self._deleted_set = self.find("statefulsets", APPS, self._host(1))["metadata"]["uid"]
        self.kube.delete(self.world.path("statefulsets", self._host(1), APPS))

    def delete(self):
        self.give_up()
        self.world.shards.given_up.add(self.name)
        return self.post(f"{self.path}/delete")

    def tidy(self):
        self.may_lose_data = False

    def check(self):
        resource = self.kube.find(crd.path(self.world.namespace, self.name))
        pods, claims, sets = self._own("pods"), self._own("persistentvolumeclaims"), self._own("statefulsets", APPS)
        if not self.is_present:
            assert not (resource or pods or claims or sets), [name_of(each) for each in (*pods, *claims, *sets)]
            return
        status = at(resource, "status") or {}
        assert status.get("status") == "Completed", status
        assert status["observedGeneration"] == resource["metadata"]["generation"]
        assert [len(each) for each in (pods, claims, sets)] == [self._replicas] * 3, [*map(len, (pods, claims, sets))]
        assert self._deleted_set not in [each["metadata"]["uid"] for each in sets]
        for pod in pods:
            assert f"v{self.version}." in str(pod["spec"]["containers"][0]["env"]), name_of(pod)
            assert is_ready(pod) and label_of(pod, "ready") == "yes", name_of(pod)
        assert (shown := self.world.api.get(self.path))["state"] == "completed", (shown["state"], shown["reason"])

    def _host(self, replica):
        return f"chi-{self.name}-main-0-{replica}"

    def _own(self, plural, group="api/v1"):
        found = self.kube.items(
            self.world.path(plural, group=group), {"labelSelector": f"{site.PREFIX}chi={self.name}"}
        )
        return [each for each in found if not is_going(each)]


class Template(Subject):
    is_single = True
    targets = frozenset({"installation-templates"})

    def create(self):
        self.edition += 1
        document = {"apiVersion": API_VERSION, "kind": TEMPLATE_KIND, "metadata": {"name": self.name}}
        document["spec"] = {"configuration": {"settings": {"max_connections": self.edition}}}
        return self.post("/installations", {"manifest": document, "namespace": self.world.namespace})

    def check(self):
        found = self.kube.find(crd.path(self.world.namespace, self.name, TEMPLATE_KIND))
        assert str(at(found, "spec", "configuration", "settings", "max_connections")) == str(self.edition), found
