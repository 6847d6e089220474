"""Watches the cluster, past the proxy, for what a later look would miss."""

import threading

from project.kube.status_fields import is_going
from project.kube.watch import Watch
from releases_app.installations.observed.objects import is_ready, label_of, name_of


class _Watcher:
    """Keeps the objects of a collection, and calls `judge` after every change."""

    def __init__(self, client, path):
        self._watch = Watch(lambda: client, path, {}, self)
        self._objects = {}
        self.findings = set()

    def __enter__(self):
        threading.Thread(target=self._watch.run, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._watch.stop()

    def listed(self, pages):
        self._become({each["metadata"]["uid"]: each for page in pages for each in page})

    def changed(self, events):
        for event in events:
            objects = {**self._objects, (uid := event.object["metadata"]["uid"]): event.object}
            if event.type == "DELETED":
                del objects[uid]
            self._become(objects)

    def failed(self, problem):
        """A new listing follows."""

    def take_findings(self):
        found, self.findings = self.findings, set()
        return sorted(found)

    def _become(self, objects):
        before, self._objects = self._objects, objects
        self.findings.update(self.judge(before, objects))


class Claims(_Watcher):
    def __init__(self, client, namespace):
        super().__init__(client, f"/api/v1/namespaces/{namespace}/persistentvolumeclaims")
        self.given_up = set()  # parts of the names of those that a person has asked to delete

    def judge(self, before, now):
        for uid, claim in before.items():
            is_deleted = not is_going(claim) and (uid not in now or is_going(now[uid]))
            if is_deleted and not any(part in name_of(claim) for part in list(self.given_up)):
                yield f"The claim {name_of(claim)} was deleted."


class Shards(_Watcher):
    def __init__(self, client, namespace):
        super().__init__(client, f"/api/v1/namespaces/{namespace}/pods")
        self.given_up = set()  # installations that a person has asked to delete

    def judge(self, before, now):
        for installation, shard in _served(before) - _served(now):
            if installation not in self.given_up:
                yield f"No host served the shard {shard} of {installation}."


def _served(pods):
    serving = (pod for pod in pods.values() if is_ready(pod) and label_of(pod, "ready") == "yes")
    return {(label_of(pod, "chi"), label_of(pod, "shard")) for pod in serving}
