"""The real helmfile, kept away from the settings of whoever runs the tests."""

import os

from project.processes import tools

CHART = {
    "Chart.yaml": "{apiVersion: v2, name: echo, version: 1.0.0}",
    "values.yaml": "{kept: 1, dropped: 2}",
    "templates/values.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ .Release.Name }}
        data:
          values: {{ toJson .Values | quote }}
    """,
}


def chart_at(folder, **changes):
    return {f"{folder}/{name}": text for name, text in (CHART | changes).items()}


def use_helmfile(monkeypatch, home):
    for name in [name for name in os.environ if name.startswith("HELM")]:
        monkeypatch.delenv(name)
    for name in ("HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME", "HELMFILE_CACHE_HOME"):
        monkeypatch.setenv(name, str(home / "helm"))
    monkeypatch.setenv("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
    monkeypatch.setenv("KUBECONFIG", str(home / "kubeconfig"))
    monkeypatch.setenv("PATH", str(tools.ensure("helmfile")), prepend=os.pathsep)
