"""Modules with one order number, each a ConfigMap, a Service and a Deployment, for Quarterdeck and for helmfile."""

from pathlib import Path

from modules_app.values.names import values_key
from project.common import yaml
from project.kube.client import resource_path
from tests.support.cluster import Cluster
from tests.support.files import write_files

TEMPLATES = {
    "config-map.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ .Release.Name }}
        data:
          greeting: {{ .Values.KEY.greeting | quote }}
    """,
    "service.yaml": """
        apiVersion: v1
        kind: Service
        metadata:
          name: {{ .Release.Name }}
        spec:
          selector:
            app: {{ .Release.Name }}
          ports:
            - port: 80
    """,
    "deployment.yaml": """
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: {{ .Release.Name }}
        spec:
          replicas: 0
          selector:
            matchLabels:
              app: {{ .Release.Name }}
          template:
            metadata:
              labels:
                app: {{ .Release.Name }}
            spec:
              containers:
                - name: app
                  image: app:1
                  envFrom:
                    - configMapRef:
                        name: {{ .Release.Name }}
    """,
}
ENABLED = '#!/bin/sh\necho true > "$MODULE_ENABLED_RESULT"\n'
NAMESPACE = "modules"
CONFIG_MAP = "addon-operator"


class ModuleTree:
    """All modules start disabled. With `charts`, only that many have one, and the others only values and a script."""

    def __init__(self, folder: Path, cluster: Cluster, count: int, charts: int | None = None) -> None:
        self.folder, self._cluster = folder, cluster
        self.names = [f"app{number}" for number in range(count)]
        self.with_chart = self.spread(charts or count)
        for name in self.names:
            files = {f"templates/{file}": text.replace("KEY", values_key(name)) for file, text in TEMPLATES.items()}
            files["Chart.yaml"] = yaml.dump({"apiVersion": "v2", "name": name, "version": "1.0.0"})
            files = files if name in self.with_chart else {"enabled": ENABLED}
            files["values.yaml"] = yaml.dump({values_key(name): {"greeting": "hello"}})
            write_files(self.chart(name), {file: text.rstrip(" ") for file, text in files.items()})
        cluster.api.create(resource_path("v1", "namespaces"), {"metadata": {"name": NAMESPACE}})
        cluster.api.create(resource_path("v1", "configmaps", NAMESPACE), {"metadata": {"name": CONFIG_MAP}})

    @property
    def environment(self) -> dict[str, object]:
        return {"MODULES_DIR": self.folder, "ADDON_OPERATOR_NAMESPACE": NAMESPACE}

    def spread(self, count: int) -> list[str]:
        return [self.names[number * len(self.names) // count] for number in range(count)]

    def chart(self, name: str) -> Path:
        return self.folder / f"010-{name}"

    def warm_up(self) -> None:
        """The API server builds its OpenAPI documents at the first request, and Helm fills a cache."""
        self._cluster.helm("install", "warm", self.chart(self.names[0]), "--namespace", "warm", "--create-namespace")

    def enable_all(self) -> None:
        self._configure({f"{values_key(name)}Enabled": "true" for name in self.names})

    def set_greeting(self, name: str, greeting: str) -> None:
        self._configure({values_key(name): yaml.dump({"greeting": greeting})})

    def helmfile(self) -> str:
        return yaml.dump({"helmDefaults": {"createNamespace": False}, "releases": self._releases()})

    def stack_file(self) -> str:
        return yaml.dump({"name": "all", "releases": self._releases()})

    def _releases(self) -> list[dict[str, object]]:
        return [
            {"name": name, "namespace": NAMESPACE, "chart": str(self.chart(name)), "wait": False} for name in self.names
        ]

    def _configure(self, data: dict[str, str]) -> None:
        self._cluster.api.patch(resource_path("v1", "configmaps", NAMESPACE, CONFIG_MAP), {"data": data})
