"""A hook with one `kubernetes` binding inside the test process. The test stands in for the watch; the rest is real."""

import json
import zlib

from modules_app.hooks import config
from modules_app.models import Binding, Global, Hook, Module, ShellFolder
from modules_app.runner.bindings.recorder import Recorder
from modules_app.runner.bindings.watches import Change, Seen
from project.clusters.models import Cluster
from tests.support.files import write_files

# Hooks are pointed at it, and nothing connects.
KUBECONFIG = "{current-context: test}"
NOTES_ITS_CONTEXT = 'cat "$BINDING_CONTEXT_PATH" >> "$0.contexts"; echo >> "$0.contexts"'


class WatchingHook:
    def __init__(self, folder, settings, script="", *, in_module=False, kind="ConfigMap", **options):
        name = "m/hooks/h" if in_module else "h"
        write_files(folder, {name: f"#!/bin/sh\n{script}\n{NOTES_ITS_CONTEXT}\n", "kubeconfig": KUBECONFIG})
        settings.KUBECONFIG, self._notes = str(folder / "kubeconfig"), folder / f"{name}.contexts"
        Cluster.objects.update_or_create(name="default", defaults={"context": "test"})
        Global.get()
        module = Module.objects.create(name="m", order=1, path=folder / "m", enabled=True) if in_module else None
        written = {"configVersion": "v1", "kubernetes": [{"name": "things", "kind": kind, **options}]}
        declared = config.normalized(written, name, config.Place.SHELL)
        owner = (module or ShellFolder).target
        self.hook = Hook.objects.create(owner=owner, module=module, name=name, path=folder / name, config=declared)
        place = {"hook": self.hook, "family": "kubernetes", "position": 0}
        self.binding = Binding.objects.create(**place, spec=declared["kubernetes"][0], state="active", kind=kind)
        self._recorder = Recorder(self.binding)

    def hears(self, name, **data):
        body = {"kind": self.binding.kind, "metadata": {"name": name, "namespace": "shop"}, "data": data}
        self._recorder.record([Change(("shop", name), Seen(name, zlib.compress(json.dumps(body).encode())))])

    @property
    def contexts(self):
        """Of each run that came to its end, as text."""
        return self._notes.read_text().splitlines()

    @property
    def batches(self):
        return [[int(item["object"]["data"]["number"]) for item in json.loads(each)] for each in self.contexts]
