"""A module tree on disk with a real server on it, and hooks that write down what they were given."""

import json
from collections import defaultdict
from contextlib import contextmanager
from textwrap import dedent

from prometheus_client.parser import text_string_to_metric_families

from tests.support.files import write_files
from tests.support.waiting import eventually

RECORD = """
show() { if [ -n "$1" ]; then cat "$1"; else echo null; fi; }
printf '{"hook": "%s", "context": %s, "values": %s, "config": %s}' "${0##*/}" \\
  "$(show "$BINDING_CONTEXT_PATH")" "$(show "$VALUES_PATH")" "$(show "$CONFIG_VALUES_PATH")" > "$JOURNAL/.$$"
mv "$JOURNAL/.$$" "$JOURNAL/$(date +%s%N)"
"""

FAIL_UNTIL_FIXED = '[ -e "$TREE/fixed" ] || { echo "no route to the vault" >&2; exit 1; }\n'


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


@contextmanager
def loading(api):
    """Waits until a running server has taken up the files that the block changes. It notices them seconds later."""

    def operations():
        return api.get("/operations", limit=1000)["items"]

    def is_loaded():
        new = [each for each in operations() if each["id"] > newest]
        return any(each["cause"].startswith("Files changed") for each in new) and all(
            each["finished_at"] for each in new
        )

    # What is written before its first look at the folders is no change to it.
    eventually(lambda: any(each["finished_at"] for each in operations()))
    newest = max(each["id"] for each in operations())
    yield
    eventually(is_loaded)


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

    def contexts(self, name):
        """Every item that the hook was given, however they were batched."""
        return [item for run in self.runs(name) for item in run["context"]]

    def events(self, name):
        return [
            (item["watchEvent"], item["object"]["metadata"]["name"])
            for item in self.contexts(name)
            if "watchEvent" in item
        ]

    def put(self, name, labels=None, namespace=None, kind="configmaps", **data):
        """Creates or changes an object for hooks to watch."""
        path, api = f"/api/v1/namespaces/{namespace or self.namespace}/{kind}", self.cluster.api
        body = {"metadata": {"name": name, "labels": {"watched": "yes"} if labels is None else labels}}
        body["stringData" if kind == "secrets" else "data"] = data
        return api.patch(f"{path}/{name}", body) if api.find(f"{path}/{name}") else api.create(path, body)

    def delete(self, name):
        self.cluster.api.delete(f"/api/v1/namespaces/{self.namespace}/configmaps/{name}")

    def watching(self, name="things", **options):
        """A binding for what `put` makes."""
        here = {"nameSelector": {"matchNames": [self.namespace]}}
        usual = {"kind": "ConfigMap", "namespace": here, "labelSelector": {"matchLabels": {"watched": "yes"}}}
        return {"name": name, **usual, **options}

    def hook(self, name):
        return eventually(lambda: [each for each in self.api.get("/hooks")["items"] if each["name"].endswith(name)])[0]

    def snapshot(self, hook_name, binding=0, api=None):
        path = f"/bindings/{self.hook(hook_name)['bindings'][binding]['id']}/snapshot"
        return {row["name"]: row["entry"] for row in (api or self.api).get(path, limit=1000)["items"]}

    def queue(self, name, **expected):
        def matching():
            (found,) = [each for each in self.api.get("/queues")["items"] if each["id"].endswith(name)]
            assert {field: found[field] for field in expected} == expected, found
            return found

        return eventually(matching)

    def metrics(self, path="metrics"):
        """Samples by name, as Prometheus' own parser reads them."""
        found = defaultdict(list)
        for line in self.api.http.get(f"{self.server.url}{path}").text.splitlines():
            for family in text_string_to_metric_families("" if line.startswith("#") else line):
                found[family.samples[0].name].append(family.samples[0])
        return found
