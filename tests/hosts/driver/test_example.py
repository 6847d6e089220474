"""The demo's installation, and the images that it runs on."""

import re

import pytest

from project.common.errors import Unavailable
from project.sandbox import package_images
from releases_app.hosts.manifest import normalising, reading
from releases_app.hosts.objects import building
from tests.support.server import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "installations"


def test_the_example_has_no_warnings_and_names_only_the_sandboxs_images():
    (resource,) = reading.read((EXAMPLE / "visits.yaml").read_text().rpartition("---")[2])
    installation = normalising.normalise(resource, [])
    assert (len(installation.hosts), installation.warnings, building.warnings(installation)) == (4, (), [])
    named = {image for file in EXAMPLE.glob("*.yaml") for image in re.findall(r"image: (\S+)", file.read_text())}
    assert named == {package_images.CLICKHOUSE, package_images.ZOOKEEPER}


def test_a_missing_package_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(package_images, "SERVER", tmp_path / "absent")
    with pytest.raises(Unavailable, match="apt-get install clickhouse-server"):
        package_images.archives()
