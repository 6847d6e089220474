"""Every write of a rollout. Each keeps the scene up to date, and first checks that its step may still write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from project.common.trees import Tree, at
from project.kube import events
from project.kube.errors import ApiError
from releases_app.hosts import crd
from releases_app.hosts.manifest.model import FINALIZER
from releases_app.hosts.objects import labels
from releases_app.hosts.rollout import differences, ledger, membership, scene, status
from releases_app.hosts.rollout.differences import CREATE, RECREATE, UPDATE
from releases_app.hosts.rollout.ledger import Ledger, Snapshot
from releases_app.hosts.rollout.scene import CONFIG_MAP, POD, SECRET, STATEFUL_SET, Scene

ATTEMPTS_AT_A_CONFLICT = 4


@dataclass(frozen=True)
class Writer:
    seen: Scene
    check: Callable[[], None] = lambda: None
    log: Callable[[str], None] = lambda line: None

    def put(self, wanted: Tree) -> bool:
        """False while the object that is in its way has not gone yet."""
        for _ in range(ATTEMPTS_AT_A_CONFLICT - 1):
            try:
                return self._put(wanted)
            except ApiError as error:
                if error.http_status != 409:
                    raise
                self.reread(wanted["kind"], scene.name_of(wanted))
        return self._put(wanted)

    def delete(self, live: Tree, propagation: str = "Background") -> None:
        """Exactly this object, and never a later one of its name."""
        kind, name = live["kind"], scene.name_of(live)
        if scene.is_going(live):
            return
        self.check()
        options = {"preconditions": {"uid": live["metadata"]["uid"]}, "propagationPolicy": propagation}
        try:
            self.seen.client.delete(scene.path(kind, self.seen.namespace, name), options)
        except ApiError as error:
            if error.http_status not in (404, 409):
                raise
        self.log(f"Deleted the {kind} {name}.")
        self.reread(kind, name)

    def reread(self, kind: str, name: str) -> Tree | None:
        if found := self.seen.client.find(scene.path(kind, self.seen.namespace, name)):
            self.seen.objects[kind][name] = found
        else:
            self.seen.objects[kind].pop(name, None)
        return found

    def mark(self, live: Tree, metadata: Tree) -> None:
        """Changes the metadata of an object, unless it has gone."""
        kind, name = live["kind"], scene.name_of(live)
        self.check()
        try:
            patch = {"metadata": {**metadata, "uid": live["metadata"]["uid"]}}
            self.seen.objects[kind][name] = self.seen.client.patch(scene.path(kind, self.seen.namespace, name), patch)
        except ApiError as error:
            if error.http_status not in (404, 409) and "metadata.uid" not in str(error):
                raise
            self.reread(kind, name)

    def route(self, stateful_set: str, *, in_traffic: bool) -> None:
        word = "yes" if in_traffic else "no"
        if (pod := self.seen.pod(stateful_set)) and not scene.is_going(pod) and scene.label_of(pod, "ready") != word:
            self.mark(pod, {"labels": {labels.key("ready"): word}})
            self.log(f"The {POD.lower()} {scene.name_of(pod)} is {'in' if in_traffic else 'out of'} traffic.")

    def note(self, values: Mapping[str, Any]) -> None:
        """None removes a key from the ledger."""
        notes = self.seen.ledger.notes
        data = {ledger.PREFIX + key: ledger.noted(value) for key, value in values.items()}
        if changed := {key: text for key, text in data.items() if notes.get(key) != text}:
            self._patch_ledger(CONFIG_MAP, changed)
            for key, text in changed.items():
                if text is None:
                    del notes[key]
                else:
                    notes[key] = text

    def note_halted(self, edition: str, reason: str) -> None:
        self.note({ledger.HALTED: {"edition": edition, "reason": reason[: status.MAX_ERROR]}})

    def record(self, stateful_set: str, **fields: Any) -> None:
        self.note({ledger.HOST + stateful_set: replace(membership.record_of(self.seen, stateful_set), **fields)})

    def seal(self, values: Mapping[str, Snapshot | str]) -> None:
        data = {key: ledger.sealed(value) for key, value in values.items()}
        if not data.items() <= self.seen.ledger.sealed.items():
            secret = self._patch_ledger(SECRET, data)
            self.seen.ledger = Ledger({"data": self.seen.ledger.notes}, secret)

    def open_ledger(self, metadata: Tree) -> None:
        for kind in (CONFIG_MAP, SECRET):
            wanted = {"apiVersion": "v1", "kind": kind, "metadata": metadata}
            if not (live := self.seen.find(wanted)):
                self._send(CREATE, wanted)
            elif (owners := metadata.get("ownerReferences")) != at(live, "metadata", "ownerReferences"):
                self.mark(live, {"ownerReferences": owners})

    def set_status(self, fields: Tree) -> None:
        """None removes a field."""
        if changed := {field: value for field, value in fields.items() if self.seen.status.get(field) != value}:
            self.check()
            patch = {"metadata": {"uid": self.seen.uid}, "status": changed}
            answer = self.seen.client.patch(f"{self._own_path}/status", patch)
            self.seen.resource = {**(self.seen.resource or {}), "status": answer.get("status")}

    def set_finalizer(self, *, present: bool) -> None:
        if (FINALIZER in (at(self.seen.resource, "metadata", "finalizers") or [])) == present:
            return
        latest = self.seen.client.find(self._own_path)
        if latest and latest["metadata"]["uid"] == self.seen.uid:
            others = [each for each in latest["metadata"].get("finalizers", []) if each != FINALIZER]
            metadata = {"finalizers": others + [FINALIZER] * present}
            self.check()
            patch = {"metadata": {**metadata, "resourceVersion": latest["metadata"]["resourceVersion"]}}
            self.seen.client.patch(self._own_path, patch)
            self.seen.resource = {**latest, "metadata": {**(self.seen.resource or {})["metadata"], **metadata}}

    def tell(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.log(message)
        events.emit(self.seen.client, self.seen.reference, reason, message, warning=warning)

    @property
    def _own_path(self) -> str:
        return crd.path(self.seen.namespace, self.seen.name)

    def _put(self, wanted: Tree) -> bool:
        if scene.is_going(self.seen.find(wanted)) and wanted["kind"] != scene.CLAIM:
            return False
        difference = differences.find(self.seen, wanted)
        if difference.refusal:
            raise difference.refusal
        if difference.action == RECREATE and difference.live:
            # The pod of a StatefulSet stays, and the new one takes it over.
            self.delete(difference.live, "Orphan" if wanted["kind"] == STATEFUL_SET else "Background")
            if self.seen.get(wanted["kind"], scene.name_of(wanted)):
                return False
        if difference.action:
            self._send(difference.action, difference.body)
        return True

    def _send(self, action: str, body: Tree) -> None:
        kind, name, client = body["kind"], scene.name_of(body), self.seen.client
        self.check()
        if action == UPDATE:
            stored = client.replace(scene.path(kind, self.seen.namespace, name), body)
        else:
            stored = client.create(scene.path(kind, self.seen.namespace), body)
        self.seen.objects[kind][name] = stored
        self.log(f"{'Updated' if action == UPDATE else 'Created'} the {kind} {name}.")

    def _patch_ledger(self, kind: str, data: Mapping[str, str | None]) -> Tree:
        self.check()
        path = scene.path(kind, self.seen.namespace, ledger.name_of(self.seen.name))
        return self.seen.client.patch(path, {"data": data})
