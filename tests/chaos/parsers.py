"""The parsers that we wrote, each with sound inputs and with what the product does next to one that it accepts."""

import io
import json
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from modules_app.hooks import config, cron, metrics, object_patches, selectors
from modules_app.values import patches
from project.common import yaml
from project.common.masking import Masker
from releases_app.charts import index_reader
from releases_app.dogus.desired import descriptor, objects, versions
from releases_app.guards import declarations
from releases_app.guards.semver_ranges import SEMVER
from releases_app.helm import manifests
from releases_app.installations.desired.config import server_files as server_config
from releases_app.installations.desired.manifest import normalising, reading
from releases_app.installations.desired.manifest.model import KIND
from releases_app.installations.desired.objects import building, networking
from tests.chaos import mutating

INSTALLATIONS = Path(__file__).parents[1] / "releases_app/installations/desired"
NOW = datetime(2024, 3, 30, 12, tzinfo=UTC)  # the day before Europe's clocks change
SOUND = yaml.load_mapping(Path(__file__).with_name("sound_inputs.yaml").read_text(), "The sound inputs")
SOUND["installation"] = [
    yaml.load_all((INSTALLATIONS / name).read_text(), name) for name in ("manifest/full.yaml", "every_feature.yaml")
]


@dataclass(frozen=True)
class Parser:
    spoil: Callable
    read: Callable


def _json(name):
    return lambda random: mutating.documents(random, random.choice(SOUND[name]))


def _yaml(name):
    return lambda random: mutating.documents(random, random.choice(SOUND[name]), yaml.dump, "\n---\n")


def _text(name):
    return lambda random: mutating.text(random, random.choice(SOUND[name]))


def _either(first, second):
    """A pair of which one is spoilt."""

    def spoil(random):
        pair = [random.choice(SOUND[first]), random.choice(SOUND[second])]
        pair[place] = mutating.text(random, pair[place := random.randrange(2)])
        return pair

    return spoil


def _values_patch(data):
    operations = patches.parse(data, "The patch", "shop".__eq__)
    patches.replay(SOUND["values"], patches.extend([], SOUND["values"], operations, "The patch"))


def _object_patch(data):
    for operation in object_patches.parse(data, "The operations"):
        object_patches.describe(operation)


def _hook_config(data):
    for binding in config.parse(data, "hook.sh", config.Place.MODULE).get(config.KUBERNETES, []):
        selectors.selections(binding, namespaced=True)


def _cron(text):
    """Through the hook's configuration, which is its only way in."""
    written = {"configVersion": "v1", "schedule": [{"crontab": text}]}
    config.parse(json.dumps(written).encode(), "hook.sh", config.Place.MODULE)
    assert cron.next_after(text, NOW) > NOW


def _descriptor(data):
    read = descriptor.parse(data, "dogu.json")
    read.require_supported()
    resource = {
        "apiVersion": "k8s.cloudogu.com/v2",
        "metadata": {"name": read.simple_name, "namespace": "data", "uid": "1"},
        "spec": {"name": read.name, "version": read.version},
    }
    json.dumps(objects.desired(resource, read, objects.ImageFacts()))


def _helm_manifest(data):
    text, _ = manifests.split_hooks(data.decode(errors="replace"))
    found, before = manifests.parse(text, "data"), manifests.parse(json.dumps(SOUND["helm-manifest"][0][0]), "data")
    masker = Masker(b"key").learn_objects(each.body for each in found)
    manifests.changes(before, found, masker)


def _installation(data):
    resources = reading.read(data.decode(errors="replace"))
    templates = [each for each in resources if each["kind"] != KIND]
    for template in templates:
        normalising.check_template(template)
    for resource in (each for each in resources if each["kind"] == KIND):
        installation = normalising.normalise(resource, templates)
        networking.services(installation)
        for host in installation.hosts[:2]:
            building.stateful_set(installation, host)
            networking.host_service(installation, host)
            server_config.of_host(installation, host)


def _chart_index(data):
    with tempfile.NamedTemporaryFile() as file, redirect_stdout(io.StringIO()):
        Path(file.name).write_bytes(data)
        index_reader.convert(Path(file.name))


PARSERS = {
    "values-patch": Parser(_json("values-patch"), _values_patch),
    "object-patch": Parser(_yaml("object-patch"), _object_patch),
    "hook-metrics": Parser(_json("hook-metrics"), lambda data: metrics.parse(data, "The metrics")),
    "hook-config": Parser(_yaml("hook-config"), _hook_config),
    "cron": Parser(_text("cron"), _cron),
    "dogu-version": Parser(_either("dogu-constraint", "dogu-version"), lambda pair: versions.DOGU.admits(*pair)),
    "dogu-descriptor": Parser(_json("dogu-descriptor"), _descriptor),
    "semver-range": Parser(_either("semver-range", "semver"), lambda pair: SEMVER.admits(*pair)),
    "guard": Parser(_yaml("guard"), lambda data: declarations.read(data.decode(errors="replace"), "", "data")),
    "helm-manifest": Parser(_yaml("helm-manifest"), _helm_manifest),
    "installation": Parser(_yaml("installation"), _installation),
    "chart-index": Parser(_yaml("chart-index"), _chart_index),
}
