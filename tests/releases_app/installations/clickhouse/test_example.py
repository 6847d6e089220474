"""The demo's installation, and the images that it runs on."""

import re
import socket
import subprocess

import pytest

from project.common.errors import Unavailable
from project.sandbox import package_images
from releases_app.installations.desired.manifest import normalising, reading
from releases_app.installations.desired.objects import building
from tests.support.server import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "installations"


def test_the_example_has_no_warnings_and_names_only_the_sandboxs_images():
    (resource,) = reading.read((EXAMPLE / "visits.yaml").read_text().rpartition("---")[2])
    installation = normalising.normalise(resource, [])
    assert (len(installation.hosts), installation.warnings, building.warnings(installation)) == (4, (), [])
    named = {image for file in EXAMPLE.glob("*.yaml") for image in re.findall(r"image: (\S+)", file.read_text())}
    assert named == {package_images.CLICKHOUSE, package_images.ZOOKEEPER}


@pytest.mark.slow
def test_the_examples_hosts_ask_again_if_zookeeper_accepts_and_never_answers():
    if missing := package_images.missing():
        pytest.skip(missing)
    (resource,) = reading.read((EXAMPLE / "visits.yaml").read_text().rpartition("---")[2])
    script = resource["spec"]["templates"]["podTemplates"][0]["spec"]["initContainers"][0]["command"][-1]
    with socket.create_server(("127.0.0.1", 0)) as zookeeper:
        zookeeper.settimeout(30)
        script = script.replace("zookeeper 2181", f"127.0.0.1 {zookeeper.getsockname()[1]}")
        with subprocess.Popen(["busybox", "sh", "-c", script.replace(" nc ", " busybox nc ")]) as waiting:
            try:
                with zookeeper.accept()[0], zookeeper.accept()[0] as second:
                    second.recv(10)
                    second.sendall(b"Mode: standalone\n")
                assert waiting.wait(30) == 0
            finally:
                waiting.kill()


def test_a_missing_package_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(package_images, "SERVER", tmp_path / "absent")
    with pytest.raises(Unavailable, match="apt-get install clickhouse-server"):
        package_images.archives()
