"""A module tree on disk with a real server on it, and hooks that write down what they were given."""

import json
from textwrap import dedent

from tests.support.files import write_files
from tests.support.waiting import eventually

RECORD = """
show() { if [ -n "$1" ]; then cat "$1"; else echo null; fi; }
printf '{"hook": "%s", "context": %s, "values": %s, "config": %s}' "${0##*/}" \\
  "$(show "$BINDING_CONTEXT_PATH")" "$(show "$VALUES_PATH")" "$(show "$CONFIG_VALUES_PATH")" > "$JOURNAL/.$$"
mv "$JOURNAL/.$$" "$JOURNAL/$(date +%s%N)"
"""


def hook(body="", **config):
    """A shell hook with these bindings."""
    answer = json.dumps({key: value for key, value in {"configVersion": "v1", **config}.items() if value is not None})
    return f"#!/bin/sh\nif [ \"$1\" = --config ]; then cat <<'END'\n{answer}\nEND\nexit; fi{RECORD}{dedent(body)}\n"


def writes(variable, *documents):
    return f"cat >> \"${variable}\" <<'END'\n" + "".join(f"{json.dumps(each)}\n" for each in documents) + "END\n"


def sets(path, value, variable="VALUES_JSON_PATCH_PATH"):
    return writes(variable, {"op": "add", "path": path, "value": value})


def chart(folder, extra=""):
    """Renders all its values into a ConfigMap that is named like the module."""
    name = folder.lstrip("0123456789").removeprefix("-")
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {values: {{ toJson .Values | quote }} }\n"
    return {
        f"modules/{folder}/Chart.yaml": f"{{apiVersion: v2, name: {name}, version: 1.0.0}}",
        f"modules/{folder}/templates/values.yaml": template % name + extra,
    }


def enabled(*keys):
    return {"modules/values.yaml": "".join(f"{key}Enabled: true\n" for key in keys)}


class Platform:
    def __init__(self, folder, cluster, namespace, serve):
        self.folder, self.cluster, self.namespace, self._serve = folder, cluster, namespace, serve
        for name in ("modules", "global-hooks", "journal"):
            (folder / name).mkdir()

    def write(self, *file_sets):
        for files in file_sets:
            write_files(self.folder, files)

    def start(self, *file_sets, arguments=(), **environment):
        self.write(*file_sets)
        places = {
            "KUBECONFIG": self.cluster.kubeconfig,
            "MODULES_DIR": self.folder / "modules",
            "GLOBAL_HOOKS_DIR": self.folder / "global-hooks",
            "ADDON_OPERATOR_NAMESPACE": self.namespace,
            "JOURNAL": self.folder / "journal",
            "TREE": self.folder,
        }
        self.server = self._serve(*arguments, **{**places, **environment})
        self.api = self.server.api

    def configure(self, **data):
        """Sets keys of the ConfigMap; None removes one."""
        path = f"/api/v1/namespaces/{self.namespace}/configmaps"
        if self.config is None:
            self.cluster.api.create(path, {"metadata": {"name": "addon-operator"}, "data": data})
        else:
            self.cluster.api.patch(f"{path}/addon-operator", {"data": data})

    @property
    def config(self):
        return self.cluster.config_map(self.namespace, "addon-operator")

    def module(self, name, status="ready", **expected):
        return self.api.wait_for(f"/modules/{name}", status=status, **expected)

    def error_of(self, name, containing):
        def found():
            module = self.api.get(f"/modules/{name}")
            assert containing in module["error"], module
            return module

        return eventually(found)

    def notice(self, containing):
        return eventually(lambda: [each for each in self.api.get("/notices")["items"] if containing in each["detail"]])

    def settle(self):
        """Waits until every operation has finished."""

        def settled():
            operations = self.operations()
            assert operations and all(operation["finished_at"] for operation in operations), operations
            return True

        eventually(settled)

    def operations(self, **filters):
        return self.api.get("/operations", limit=1000, **filters)["items"]

    def rendered(self, name):
        """The values that the module's chart was last installed with, or None."""
        data = self.cluster.config_map(self.namespace, name)
        return data and json.loads(data["values"])

    def revisions(self, name):
        return [status for _, status in self.cluster.history(self.namespace, name)]

    def releases(self):
        return self.cluster.helm("list", "--short", "--namespace", self.namespace).split()

    def runs(self, name=None):
        """What hooks wrote down, oldest first."""
        entries = [json.loads(path.read_text()) for path in sorted((self.folder / "journal").glob("[0-9]*"))]
        return [entry for entry in entries if name in (None, entry["hook"])]

    def order(self):
        return [(run["hook"], run["context"][0]["binding"]) for run in self.runs()]
