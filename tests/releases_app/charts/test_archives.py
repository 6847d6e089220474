"""Archives are read as Helm reads them, and within limits."""

import codecs
import gzip
import io
import subprocess
import tarfile

import pytest

from project.common.errors import Invalid, TooLarge
from releases_app.helm import charts
from tests.releases_app.charts.support import chart
from tests.releases_app.releases.support import archive_of
from tests.support.chart_servers import helm
from tests.support.cluster import helm_binary

both_helms = pytest.mark.parametrize("major", [3, 4])

DESCRIBED = {"Chart.yaml": b"{apiVersion: v2, name: shop, version: 1.10}"}
NEEDS_CACHE = [{"name": "cache", "version": "9.x", "alias": "store", "condition": "off"}]
CACHE = "{apiVersion: v2, name: cache, version: 1.0.0}"


def tar_of(*members):
    """Each is a name and its content, or a name and the attributes of its header."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in members:
            member, data = tarfile.TarInfo(name), content if isinstance(content, bytes) else b""
            for attribute, value in ({"size": len(data)} if isinstance(content, bytes) else content).items():
                setattr(member, attribute, value)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@both_helms
@pytest.mark.parametrize("top", ["shop/", "shop\\", "./"])
def test_links_boms_and_backslashes_render_as_helm_renders_the_archive(tmp_path, top, major):
    probe = b"kind: A\nversion: {{ .Chart.Version }}\nfiles: {{ (.Files.Glob `files/*`).AsSecrets | quote }}"
    files = {
        **DESCRIBED,
        "templates/probe.yaml": probe,
        "files/text": codecs.BOM_UTF8 + b"text",
        "files/soft": {"type": tarfile.SYMTYPE, "linkname": "text"},
        "files/hard": {"type": tarfile.LNKTYPE, "linkname": f"{top}files/text"},
    }
    archive = tar_of(*((top + name.replace("/", top[-1]), content) for name, content in files.items()))
    (tmp_path / "shop.tgz").write_bytes(archive)

    unpacked = charts.unpack(archive, "It")

    theirs = helm("template", tmp_path / "shop.tgz", major=major)
    assert helm("template", unpacked.write_to(tmp_path / "shop"), major=major) == theirs
    assert (f"version: {unpacked.version}\n" in theirs, unpacked.files["files/text"]) == (True, b"text")


@both_helms
@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (chart(type="library"), "is a library chart"),
        (chart(dependencies=[*NEEDS_CACHE, {"name": "db"}]), "charts/ folder: cache, db"),
        (chart(dependencies=NEEDS_CACHE, files={"charts/cache.tgz": chart("other")}), "folder: cache"),
        (chart(dependencies=NEEDS_CACHE, files={"charts/_cache/Chart.yaml": CACHE}), "folder: cache"),
        (chart(apiVersion="v1", files={"requirements.yaml": "dependencies: [{name: cache}]"}), "folder: cache"),
        (chart(dependencies=NEEDS_CACHE, files={"charts/any.tgz": chart("cache")}), ""),
        (chart(dependencies=NEEDS_CACHE, files={"charts/any/Chart.yaml": CACHE}), ""),
        (chart(dependencies=NEEDS_CACHE, files={"requirements.yaml": "dependencies: []"}), ""),
    ],
    ids=["library", "two", "misnamed", "ignored", "requirements", "packed", "folder", "overridden"],
)
def test_a_chart_is_installable_exactly_when_helm_says_so(tmp_path, archive, cause, major):
    (tmp_path / "shop.tgz").write_bytes(archive)
    theirs = subprocess.run([helm_binary(major), "template", tmp_path / "shop.tgz"], capture_output=True, text=True)
    assert bool(theirs.returncode) == bool(cause), theirs.stderr

    if cause:
        with pytest.raises(charts.NotInstallable, match=cause):
            charts.unpack(archive, "It").require_installable()
    else:
        charts.unpack(archive, "It").require_installable()


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (("shop\\..\\..\\out", b""), "leads outside"),
        (("shop/c:/out", b""), "leads outside"),
        (("shop//out", b""), "leads outside"),
        (("shop/../link", {"type": tarfile.SYMTYPE}), "leads outside"),
        (("shop/charts/cache.tgz", archive_of({**DESCRIBED, "../../out": ""})), "'charts/cache.tgz' that holds a path"),
        (("shop/charts/cache.tgz", b"text"), "that is not a chart archive"),
        (("shop/a", {"pax_headers": {"comment": "a" * 100_000}}), "header is too long"),
        (("shop/" + "a/" * 200 + "a", b""), "too long"),
    ],
    ids=["backslashes", "drive", "absolute", "link", "in-subchart", "bad-subchart", "header", "deep"],
)
def test_a_bad_member_is_refused(member, cause):
    with pytest.raises(Invalid, match=cause):
        charts.unpack(tar_of(("shop/Chart.yaml", DESCRIBED["Chart.yaml"]), member), "It")


def test_subcharts_share_their_parents_limits():
    large, crowded = chart(files={"zeros": bytes(35 << 20)}), chart(files={f"f{n}": "" for n in range(3400)})
    for subchart, cause in ((large, "It unpacks to over 100 MiB"), (crowded, "It holds more than 10,000 files")):
        charts.unpack(subchart, "It")
        with pytest.raises(TooLarge, match=cause):
            charts.unpack(chart(files={f"charts/{name}.tgz": subchart for name in "abc"}), "It")

    nested = chart()
    for _ in range(charts.MAX_NESTING + 1):
        charts.unpack(nested, "It")
        nested = chart(files={"charts/inner.tgz": nested})
    with pytest.raises(TooLarge, match="nested more than 10 levels"):
        charts.unpack(nested, "It")


def test_endless_empty_streams_are_refused():
    with pytest.raises(TooLarge):
        charts.unpack(gzip.compress(b"") * 1_000_000, "It")
