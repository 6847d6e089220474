"""Installations for the tests of objects and configuration."""

from pathlib import Path

import yaml

from releases_app.installations.desired.config import server_files
from releases_app.installations.desired.manifest.normalising import normalise


def installation(image=None, pod=None, *, spec=None, **configuration):
    """`pod` is the entry of `podTemplates` that all hosts use."""
    spec = {"configuration": configuration, **(spec or {})}
    if image:
        pod = {"spec": {"containers": [{"name": "clickhouse", "image": image}]}}
    if pod:
        spec.setdefault("defaults", {}).setdefault("templates", {})["podTemplate"] = "pod"
        spec.setdefault("templates", {})["podTemplates"] = [{"name": "pod", **pod}]
    return normalise({"metadata": {"name": "shop", "namespace": "data"}, "spec": spec}, [])


def with_every_feature(namespace="data", **spec):
    manifest = yaml.safe_load(Path(__file__).with_name("every_feature.yaml").read_text())
    manifest["metadata"]["namespace"] = namespace
    manifest["spec"].update(spec)
    return normalise(manifest, [])


def shared(installation, secrets=None, **options):
    return server_files.shared(
        installation, secrets or {}, **{"password": "ours", "networks": ["127.0.0.1"], **options}
    )


def from_secret(name, key):
    return {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}
