import json

from project.common.trees import at
from tests.chaos.subjects.base import Subject
from tests.support.files import write_files


def hook(body, **bindings):
    """It leaves a process behind, for Quarterdeck to end."""
    config = json.dumps({"configVersion": "v1", **bindings})
    return f"#!/bin/sh\n[ \"$1\" = --config ] && echo '{config}' && exit\nsleep 3600 >/dev/null 2>&1 &\n{body}\n"


def watching(world, name):
    selectors = {"nameSelector": {"matchNames": [f"{name}-input"]}}
    selectors["namespace"] = {"nameSelector": {"matchNames": [world.namespace]}}
    return {"name": "input", "apiVersion": "v1", "kind": "ConfigMap", **selectors}


class GlobalHook(Subject):
    is_single = True
    targets = frozenset({"global", "modules"})

    def create(self):
        patch = json.dumps({"op": "add", "path": "/global/edition", "value": self.edition})
        text = hook(f"echo '{patch}' > \"$VALUES_JSON_PATCH_PATH\"", onStartup=1, beforeAll=1)
        write_files(self.world.folder / "global-hooks", {"edition.sh": text, "last.sh": hook("", afterAll=1)})

    def edit(self):
        self.edition += 1
        self.create()

    def check(self):
        values = self.world.api.get("/modules/global/values")["values"]
        assert at(values, "global", "edition") == self.edition, values


class ShellHook(Subject):
    """Notes its own version, and each edition of a ConfigMap that it was told of."""

    is_single = True
    targets = frozenset({"shell-hooks"})

    def create(self):
        body = {"metadata": {"name": f"{self.name}-input"}, "data": {"edition": f"edition-{self.edition}"}}
        self.kube.create(self.world.path("configmaps"), body)
        self._write()

    def edit(self):
        self.version += 1
        self._write()

    def send_event(self):
        self.edition += 1
        body = {"data": {"edition": f"edition-{self.edition}"}}
        self.kube.patch(self.world.path("configmaps", f"{self.name}-input"), body)

    def replay(self):
        def ask():
            runs = self.world.api.get("/hook-runs", hook="note.sh", state="succeeded")["items"]
            return self.world.api.post(f"/hook-runs/{next(run['id'] for run in runs if not run['replay_of'])}/replay")

        return ask

    def check(self):
        noted = file.read_text().split() if (file := self.world.traces / "shell-hook").exists() else []
        assert {f"version-{self.version}", f"edition-{self.edition}"} <= set(noted), noted[-6:]

    def _write(self):
        body = f'(echo version-{self.version}; grep -o "edition-[0-9]*" "$BINDING_CONTEXT_PATH") >> $TRACES/shell-hook'
        text = hook(f"{body}; exit 0", onStartup=1, kubernetes=[watching(self.world, self.name)])
        write_files(self.world.folder / "shell-hooks", {"note.sh": text})
