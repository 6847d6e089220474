from pathlib import Path

import pytest

from project.common import yaml
from project.common.errors import Invalid
from releases_app.installations.desired.manifest.model import API_VERSION, KIND, TEMPLATE_KIND
from releases_app.installations.desired.manifest.normalising import normalise

FULL = (Path(__file__).parent / "full.yaml").read_text()


def resource(spec="{}", kind=KIND, **metadata):
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"name": "demo", "namespace": "shop", **metadata},
        "spec": yaml.load_mapping(spec, "spec"),
    }


def template(name, spec="{}", **metadata):
    return resource(spec, TEMPLATE_KIND, name=name, **metadata)


def installation(spec="{}", *templates, **metadata):
    return normalise(resource(spec, **metadata), templates)


def cluster(fields, rest=""):
    """A spec with the one cluster `main`."""
    return f"configuration: {{clusters: [{{name: main, {fields}}}]}}\n{rest}"


def refusal(*arguments, **metadata):
    with pytest.raises(Invalid) as caught:
        installation(*arguments, **metadata)
    return str(caught.value)


def warned(built):
    """Each warning by its path."""
    return dict(warning.split(": ", 1) for warning in built.warnings)
