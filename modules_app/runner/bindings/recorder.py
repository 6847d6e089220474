"""Turns changes of watched objects into a binding's snapshot and tasks, in one transaction."""

import json
import time
from collections.abc import Mapping, Sequence
from itertools import islice

from modules_app.hooks.contexts import EVENT
from modules_app.metrics import store as metrics
from modules_app.models import Binding, Hook, SnapshotEntry, Task
from modules_app.models.hooks import WATCHING
from modules_app.runner import queues, records
from modules_app.runner.bindings.watches import Change, Key, Seen
from project.common.errors import Invalid
from project.common.trees import Tree, digest, require_portable
from project.live import feed
from project.operations import waking
from project.processes import jq
from project.storage import prepared
from project.storage.transactions import storable, writing

CHUNK = 500

State = Binding.State
Stored = tuple[str, str]  # uid and checksum
Write = tuple[Key, Stored | None, str, Tree]  # an object, None if it is gone, its event if it has one, its entry


class Recorder:
    def __init__(self, binding: Binding) -> None:
        self._binding, self._spec = binding, binding.spec
        self._entries = SnapshotEntry.objects.filter(binding=binding)
        self._stored: dict[Key, Stored] = {}
        self._prefix = metrics.prefix_of(binding.hook.owner)
        self._started = time.monotonic()
        self._error = binding.error
        self._is_listed = binding.state == State.ACTIVE  # as when the watches start again after a database outage
        self._unfiltered: dict[Key, str] = {}  # objects whose latest change was dropped, with the reason

    def reconcile(self, kind: str, objects: Mapping[Key, Seen]) -> None:
        """Makes the snapshot equal to these objects. The differences are events unless a Synchronization follows."""
        binding = self._binding
        binding.kind, self._unfiltered = kind, {}
        rows = self._entries.values_list("namespace", "name", "uid", "checksum")
        self._stored = {row[:2]: row[2:] for row in rows}
        fires = self._is_listed or (binding.has_snapshot and not binding.synchronizes)
        gone = [key for key, (uid, _) in self._stored.items() if key not in objects or objects[key].uid != uid]
        for start in range(0, len(gone), CHUNK):
            self._write([(key, None, "Deleted", self._last_entry(key)) for key in gone[start : start + CHUNK]], fires)
        present = (Change(key, objects[key]) for key in sorted(objects))
        while chunk := list(islice(present, CHUNK)):
            self._take(chunk, fires)
        with writing():
            queues.require_current(binding)
            fields = {"state": State.ACTIVE, "kind": kind, "has_snapshot": True}
            Binding.objects.filter(id=binding.id).update(**fields)
            if not self._is_listed:
                name, labels = f"{self._prefix}hook_enable_kubernetes_bindings", {"hook": binding.hook.name}
                elapsed = metrics.gauge(f"{name}_seconds", time.monotonic() - self._started, **labels)
                metrics.record(metrics.gauge(f"{name}_success", 1, **labels), elapsed, hook=binding.hook)
            self._state_changed()
        self._is_listed = True

    def record(self, changes: Sequence[Change]) -> None:
        for start in range(0, len(changes), CHUNK):
            self._take(changes[start : start + CHUNK], fires=True)

    def report_filter_failures(self) -> None:
        self.report(next(iter(self._unfiltered.values()), ""))

    def report(self, cause: str, counter: str = "") -> None:
        """An empty cause says that all is well again."""
        binding = self._binding
        error = storable(f"{binding.hook.name}, binding {binding.name}: {cause}") if cause else ""
        if error == self._error and not counter:
            return
        with writing() as now:
            queues.require_current(binding)
            if counter:
                metrics.record(metrics.count(f"{self._prefix}{counter}", hook=binding.hook.name), hook=binding.hook)
            if error != self._error:
                state = {"state": State.FAILED} if error and not self._is_listed else {}
                Binding.objects.filter(id=binding.id).update(error=error, is_stuck=bool(counter), **state)
                hook = Hook.objects.get(id=binding.hook_id)
                if error and (hook.failed_in == WATCHING or not hook.is_stuck):
                    records.note_failure(hook, WATCHING, error, now, is_stuck=bool(counter))
                elif hook.failed_in == WATCHING:
                    hook.clear_error()
                hook.save()
                self._state_changed()
        self._error = error

    def _state_changed(self) -> None:
        queues.advance_all()
        waking.wake(queues.SYNCHRONIZING)
        records.announce(self._binding.hook.owner)

    def _last_entry(self, key: Key) -> Tree:
        entry: Tree = self._entries.values_list("entry", flat=True).get(namespace=key[0], name=key[1])
        return entry

    def _take(self, changes: Sequence[Change], fires: bool) -> None:
        started = time.monotonic()
        texts = [change.seen.json for change in changes]
        program = self._spec["jqFilter"]
        results = jq.apply(program, texts) if program else [None] * len(texts)
        filtered = time.monotonic() - started
        writes: list[Write] = []
        stored: dict[Key, Stored | None] = {}
        for change, text, result in zip(changes, texts, results, strict=True):
            known = stored.get(change.key, self._stored.get(change.key))
            self._unfiltered.pop(change.key, None)
            if isinstance(result, jq.FilterError):
                failure = f"the jqFilter failed on {'/'.join(filter(None, change.key))}: {result}"
                if not self._is_listed:
                    raise Invalid(failure)
                if not change.is_deletion:
                    self._unfiltered[change.key] = failure
                elif known:  # it must not stay in the snapshot for ever
                    earlier = [write[3] for write in writes if write[0] == change.key] or [self._last_entry(change.key)]
                    writes.append((change.key, None, "Deleted", earlier[-1]))
                    stored[change.key] = None
                continue
            entry = self._entry(text, result)
            if change.is_deletion:
                writes += [(change.key, None, "Deleted", entry)] if known else []
                stored[change.key] = None
                continue
            stored[change.key] = state = (change.seen.uid, digest(result) if program else digest(text.decode()))
            event = "Added" if not known else "Modified" if known[1] != state[1] else ""
            if event or "object" in entry:
                writes.append((change.key, state, event, entry))
        seconds = {"event": time.monotonic() - started, **({"jq_filter": filtered} if program else {})}
        self._write(writes, fires, metrics.event_timings({name: it / len(changes) for name, it in seconds.items()}))

    def _entry(self, text: bytes, result: object) -> Tree:
        entry = {"object": json.loads(text)} if self._spec["keepFullObjectsInMemory"] else {}
        if self._spec["jqFilter"]:
            require_portable(result, "The result of the jqFilter")
            entry["filterResult"] = result
        return entry

    def _write(self, writes: Sequence[Write], fires: bool, timings: str = "") -> None:
        if not writes:
            return
        binding, wanted = self._binding, self._spec["executeHookOnEvent"] if fires else ()
        tasks = [self._task(key, event, entry) for key, _, event, entry in writes if event in wanted]
        last = {key: (state, entry) for key, state, _, entry in writes}
        rows = [
            SnapshotEntry(binding=binding, namespace=key[0], name=key[1], uid=state[0], checksum=state[1], entry=entry)
            for key, (state, entry) in last.items()
            if state
        ]
        with writing():
            queues.add(binding, tasks, timings)
            for namespace, name in (key for key, (state, _) in last.items() if not state):
                self._entries.filter(namespace=namespace, name=name).delete()
            prepared.insert(rows, ["binding", "namespace", "name"], ["uid", "checksum", "entry"])
            feed.publish(f"binding:{binding.id}")
        for key, (state, _) in last.items():
            if state:
                self._stored[key] = state
            else:
                self._stored.pop(key, None)

    def _task(self, key: Key, event: str, entry: Tree) -> Task:
        binding = self._binding
        about = {"watchEvent": event, "kind": binding.kind, "namespace": key[0], "name": key[1], "entry": entry}
        summary = storable(f"{binding.kind} {'/'.join(filter(None, key))} was {event.lower()}")
        return queues.task(binding, EVENT, summary, None if self._spec["group"] else about)
