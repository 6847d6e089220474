import os
import shutil

import pytest

from project.common import tarballs
from project.common.errors import Invalid
from project.ctl.local_charts import pack
from tests.releases_app.releases.support import archive_of
from tests.support.chart_servers import helm
from tests.support.files import write_files

CHART = {"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}"}
NEEDY = {"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: db}, {name: cache}]}"}
NAMES = "top a.tmp b.txt c.txt !.txt *.txt images/a deep/top deep/images deep/x.tmp docs/a.md docs/more/a.md .git/x"


def unpacked(archive):
    return tarballs.read(archive, "it", tarballs.Budget("it"))


@pytest.mark.parametrize(
    "rules",
    [
        "",
        "\ufeff# large\r\nimages/\r\n *.tmp \r\n/top\r\ndocs/*.md\r\n.*\r\n",
        "[^b].txt\nlinked/\n",
        "[!b].txt\n\\*.txt\nshared\n",
        "!*.yaml\n",
    ],
)
def test_it_packs_the_files_that_helm_packs(tmp_path, rules):
    files = dict.fromkeys([*NAMES.split(), "templates/.swap", "templates/deep/.kept", "grüß"], "\ufeffx")
    chart = write_files(tmp_path / "web", {**CHART, **files, ".helmignore": rules.encode()})
    write_files(tmp_path, {"outside/file": "x"})
    (chart / "linked").symlink_to("../outside")
    (chart / "shared").symlink_to("../outside/file")

    helm("package", chart, "--destination", tmp_path)

    ours, helms = unpacked(pack(chart)), unpacked(pack(tmp_path / "web-1.0.0.tgz"))
    assert ours | {"Chart.yaml": ""} == helms | {"Chart.yaml": ""}


def test_the_same_files_give_the_same_bytes(tmp_path):
    first = write_files(tmp_path / "web", {**CHART, "b": "1", "a/c": "2"})
    second = shutil.copytree(first, tmp_path / "checkout")
    os.utime(second / "b", (1, 1))
    (second / "b").chmod(0o700)
    assert pack(first) == pack(second)
    assert pack(first) != pack(write_files(second, {"b": "3"}))


def test_dependencies_are_found_as_folders_and_archives(tmp_path):
    write_files(tmp_path, {**NEEDY, "charts/any/Chart.yaml": "name: db"})
    with pytest.raises(Invalid, match=r"lacks cache in .* `helm dependency build`"):
        pack(tmp_path)
    write_files(tmp_path, {"charts/c.tgz": archive_of({"Chart.yaml": "name: cache"})})
    assert "charts/c.tgz" in unpacked(pack(tmp_path))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda chart: (chart / "Chart.yaml").unlink(), "no Chart.yaml"),
        (shutil.rmtree, "no chart at"),
        (lambda chart: (chart / "loop").symlink_to("."), "in a circle"),
        (lambda chart: (chart / "gone").symlink_to("nothing"), "leads nowhere"),
        (lambda chart: os.mkfifo(chart / "pipe"), "neither a file nor a folder"),
        (lambda chart: write_files(chart, {".helmignore": "a\n**/b"}), "line 2: Helm does not support"),
        (lambda chart: write_files(chart, {".helmignore": "!templates/"}), "ignores Chart.yaml"),
        (lambda chart: os.truncate(write_files(chart, {"big": ""}) / "big", 1 << 33), "over 100 MiB.*helmignore"),
    ],
)
def test_what_cannot_be_packed_is_named(tmp_path, spoil, message):
    spoil(chart := write_files(tmp_path / "web", CHART))
    with pytest.raises(Invalid, match=message):
        pack(chart)
