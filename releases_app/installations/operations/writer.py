"""Every write of a rollout. Each keeps what was observed up to date, and first checks that its step may still write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from project.common.trees import Tree, at, mapping_at
from project.kube import events, writes
from project.kube.errors import ApiError
from project.kube.state import StateObject
from project.kube.status_fields import is_going
from releases_app.installations import crd
from releases_app.installations.desired.manifest.model import FINALIZER
from releases_app.installations.desired.objects import labels
from releases_app.installations.observed import ledger, membership
from releases_app.installations.observed.ledger import Ledger, Snapshot
from releases_app.installations.observed.live import Live, path_of
from releases_app.installations.observed.objects import (
    CLAIM,
    CONFIG_MAP,
    KINDS,
    POD,
    SECRET,
    STATEFUL_SET,
    label_of,
    name_of,
)
from releases_app.installations.operations import status
from releases_app.installations.plan import dry_runs
from releases_app.installations.plan.differences import CREATE, RECREATE, UPDATE


@dataclass(frozen=True)
class Writer:
    seen: Live
    check: Callable[[], None] = lambda: None
    log: Callable[[str], None] = lambda line: None

    def put(self, desired: Tree) -> bool:
        """False while the object that is in its way has not gone yet."""
        return writes.despite_conflicts(self._put, lambda: self.seen.reread(desired["kind"], name_of(desired)))(desired)

    def delete(self, live: Tree, policy: str = "Background") -> None:
        """Exactly this object, and never a later one of its name."""
        kind, name = live["kind"], name_of(live)
        if is_going(live):
            return
        self.check()
        path = path_of(kind, self.seen.namespace, name)
        writes.delete_exactly(self.seen.client, path, live["metadata"]["uid"], propagationPolicy=policy)
        self.log(f"Deleted the {kind} {name}.")
        self.seen.reread(kind, name)

    def mark(self, live: Tree, metadata: Tree) -> None:
        """Changes the metadata of an object, unless it has gone."""
        kind, name = live["kind"], name_of(live)
        self.check()
        try:
            patch = {"metadata": {**metadata, "uid": live["metadata"]["uid"]}}
            self.seen.objects[kind][name] = self.seen.client.patch(path_of(kind, self.seen.namespace, name), patch)
        except ApiError as error:
            if error.http_status not in (404, 409) and "metadata.uid" not in str(error):
                raise
            self.seen.reread(kind, name)

    def route(self, stateful_set: str, *, in_traffic: bool) -> None:
        word = "yes" if in_traffic else "no"
        if (pod := self.seen.pod(stateful_set)) and not is_going(pod) and label_of(pod, "ready") != word:
            self.mark(pod, {"labels": {labels.key("ready"): word}})
            self.log(f"The {POD.lower()} {name_of(pod)} is {'in' if in_traffic else 'out of'} traffic.")

    def bring_back(self, stateful_set: str) -> None:
        """Into traffic, if it has its data."""
        self.record(stateful_set, is_out=False)
        self.route(stateful_set, in_traffic=membership.may_serve(self.seen, stateful_set))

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
            desired = {"apiVersion": "v1", "kind": kind, "metadata": metadata}
            if not (live := self.seen.find(desired)):
                self._send(CREATE, desired)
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
        if (latest := self.seen.client.find(self._own_path)) and latest["metadata"]["uid"] == self.seen.uid:
            self.check()
            patched = writes.set_finalizer(self.seen.client, self._own_path, latest, [FINALIZER], present=present)
            finalizers = {"finalizers": at(patched, "metadata", "finalizers") or []}
            self.seen.resource = {**latest, "metadata": mapping_at(self.seen.resource, "metadata") | finalizers}

    def tell(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.log(message)
        self.emit(reason, message, warning=warning)

    def emit(self, reason: str, message: str, *, warning: bool = False) -> None:
        events.emit(self.seen.client, self.seen.reference, reason, message, warning=warning or "Failed" in reason)

    @property
    def _own_path(self) -> str:
        return crd.path(self.seen.namespace, self.seen.name)

    def _put(self, desired: Tree) -> bool:
        if is_going(self.seen.find(desired)) and desired["kind"] != CLAIM:
            return False
        difference = dry_runs.find(self.seen, desired)
        if difference.refusal:
            raise difference.refusal
        if difference.action == RECREATE and difference.live:
            # The pod of a StatefulSet stays, and the new one takes it over.
            self.delete(difference.live, "Orphan" if desired["kind"] == STATEFUL_SET else "Background")
            if self.seen.get(desired["kind"], name_of(desired)):
                return False
        if difference.action:
            self._send(difference.action, difference.body)
        return True

    def _send(self, action: str, body: Tree) -> None:
        kind, name, client = body["kind"], name_of(body), self.seen.client
        self.check()
        if action == UPDATE:
            stored = client.replace(path_of(kind, self.seen.namespace, name), body)
        else:
            stored = client.create(path_of(kind, self.seen.namespace), body)
        self.seen.objects[kind][name] = stored
        self.log(f"{'Updated' if action == UPDATE else 'Created'} the {kind} {name}.")

    def _patch_ledger(self, kind: str, data: Mapping[str, str | None]) -> Tree:
        self.check()
        name, plural = ledger.name_of(self.seen.name), KINDS[kind][1]
        return StateObject(self.seen.client, self.seen.namespace, name, plural=plural).amend(data)
