"""Real Git and a real registry, without a cluster."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from modules_app.folders import discovery, packed
from modules_app.models import SourceTree
from modules_app.service import sources
from modules_app.sources import differences, trees
from modules_app.sources.setting import Source
from project.common import tarballs
from project.common.errors import Problem
from project.common.masking import Masker
from tests.support.chart_servers import LOGIN, PASSWORD, ChartRepository, OciRegistry
from tests.support.files import write_files
from tests.support.module_sources import GitSource, OciSource, archive

pytestmark = pytest.mark.django_db(transaction=True)

HOOK = "010-web/hooks/a.sh"
TREE = {"values.yaml": "webEnabled: true", HOOK: "#!/bin/sh\necho one\n"}
TITLE = "org.opencontainers.image.title"


@pytest.fixture(autouse=True)
def data_folder(settings, tmp_path):
    settings.DATA_DIR = tmp_path / "data"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with OciRegistry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(params=["git", "oci"])
def published(request, tmp_path, registry):
    return GitSource(tmp_path / "repository") if request.param == "git" else OciSource(registry, tmp_path.name.lower())


def source_of(published):
    return Source("platform", published.url, login=LOGIN)


def choose(published, version, *history):
    return trees.choose(source_of(published), version, list(history))[0]


def test_a_version_is_pinned_by_its_content_whatever_names_it(published):
    first, _ = published.publish("v1.9", TREE), published.publish("v1.10", TREE | {"new": "x"})
    assert [each.name for each in trees.available(source_of(published))][:2] == ["v1.10", "v1.9"]
    pin = choose(published, "v1.9")
    assert pin.revision == first and pin.digest != choose(published, "v1.10").digest
    assert choose(published, first).digest == choose(published, pin.digest).digest == pin.digest
    assert (trees.ensure(source_of(published), pin) / HOOK).stat().st_mode & 0o777 == 0o555
    with pytest.raises(Problem, match=r"has no version v3\. It has v1\.10, v1\.9"):
        choose(published, "v3")


def test_a_moved_tag_is_refused_and_its_old_content_can_be_had_again(published, settings):
    published.publish("v1", TREE)
    pin, moved = choose(published, "v1"), published.publish("v1", TREE | {"new": "x"})
    offers = sources.with_available([sources.Overview(source_of(published), [pin])])[0].available
    assert (offers[0].version, offers[0].installed, offers[0].moved) == ("v1", False, True)
    with pytest.raises(trees.Moved, match=f"name the version {moved}"):
        choose(published, "v1", pin)
    assert choose(published, moved, pin).digest != pin.digest
    SourceTree.objects.all().delete()
    assert packed.digest(packed.read(trees.ensure(source_of(published), pin))) == pin.digest


@pytest.mark.parametrize("target", ["/etc/hostname", "../../../outside", "../../.."])
def test_a_link_that_leads_outside_is_refused(published, target):
    published.publish("v1", TREE | {"010-web/hooks/b": Path(target)})
    with pytest.raises(Problem, match="link that leads outside its tree: 010-web/hooks/b"):
        choose(published, "v1")
    assert not SourceTree.objects.exists()


def test_an_oversized_tree_is_refused(published):
    published.publish("v1", TREE | {"010-web/large": bytes(tarballs.MAX_UNPACKED_BYTES + 1)})
    with pytest.raises(Problem, match="over 100 MiB"):
        choose(published, "v1")


def test_branches_move_and_short_commits_count(tmp_path):
    git = GitSource(tmp_path / "repository")
    first = git.publish("v1", TREE)
    old, second = choose(git, "main"), git.publish("v2", TREE | {"new": "x"})
    assert (choose(git, "main", old).revision, choose(git, first[:8]).revision) == (second, first)
    with pytest.raises(Problem, match="has no commit 0123456"):
        choose(git, "0123456")


def test_no_branch_can_pass_for_a_commit(tmp_path):
    git = GitSource(tmp_path / "repository")
    reviewed, other = git.publish("v1", TREE), git.publish("v2", TREE | {"new": "x"})
    git.git("update-ref", f"refs/heads/{reviewed}", other)
    assert choose(git, reviewed).revision == reviewed
    git.git("tag", other[0])
    assert choose(git, other[0]).label == f"{other[0]} ({other[:12]})"


def test_a_damaged_copy_is_put_right(tmp_path):
    git = GitSource(tmp_path / "repository")
    git.publish("v1", TREE)
    folder = trees.ensure(source_of(git), pin := choose(git, "v1"))
    git.go_away()
    shutil.rmtree(folder / "010-web")
    (folder / "values.yaml").unlink()
    (folder / "values.yaml").write_text("webEnabled: false")
    assert packed.digest(packed.read(trees.ensure(source_of(git), pin))) == pin.digest


@pytest.mark.parametrize(("reference", "is_inside"), [("../../shared.yaml", True), ("../../../shared.yaml", False)])
def test_a_schema_of_a_source_refers_to_nothing_outside_it(tmp_path, reference, is_inside):
    schemas = {"tree/010-web/openapi/values.yaml": f"$ref: {reference}"}
    write_files(tmp_path, schemas | dict.fromkeys(("shared.yaml", "tree/shared.yaml"), "type: object"))
    (found,) = discovery.discover([], 1, sources={tmp_path / "tree": "platform"}).modules
    assert not found.problem if is_inside else "outside its tree" in found.problem
    assert not discovery.discover([tmp_path / "tree"], 1).modules[0].problem


def test_a_lost_database_is_filled_from_the_unpacked_files_unless_they_were_edited(tmp_path):
    git = GitSource(tmp_path / "repository")
    git.publish("v1", TREE | {"010-web/hooks/b.sh": Path("a.sh")})
    folder = trees.ensure(source_of(git), pin := choose(git, "v1"))
    git.go_away()
    SourceTree.objects.all().delete()
    trees.ensure(source_of(git), pin)
    assert SourceTree.objects.all().delete()[0] == 1
    shutil.copy(folder / HOOK, folder / "extra")
    with pytest.raises(Problem, match="cannot be read at file://"):
        trees.ensure(source_of(git), pin)


def test_git_logs_in_with_the_password_of_the_settings(tmp_path):
    git = GitSource(tmp_path / "served" / "repository")
    commit = git.publish("v1", TREE)
    git.git("update-server-info")
    with ChartRepository(tmp_path / "served", login=LOGIN) as server:
        source = Source("platform", f"{server.url.rstrip('/')}/repository/.git", login=LOGIN)
        assert trees.choose(source, "v1", [])[0].revision == commit
        with pytest.raises(Problem, match="Authentication failed") as refusal:
            trees.available(replace(source, login=(LOGIN[0], f"not-{PASSWORD}")))
    assert PASSWORD not in str(refusal.value)


def test_each_way_to_publish_gives_the_same_files(registry):
    oci = OciSource(registry, "shapes")
    oci.push("flux", [oci.blob(archive(TREE), "application/vnd.cncf.flux.content.v1.tar+gzip")])
    folder = {TITLE: "platform", "io.deis.oras.content.unpack": "true"}
    oci.push("oras-folder", [oci.blob(archive(TREE, "platform"), annotations=folder)])
    oci.push("oras-archive", [oci.blob(archive(TREE, mode="w"), annotations={TITLE: "tree.tar"})])
    oci.push("oras-files", [oci.blob(text.encode(), annotations={TITLE: name}) for name, text in TREE.items()])
    image = oci.push(
        "image", [oci.blob(archive(TREE, "modules"))], "application/vnd.docker.distribution.manifest.v2+json"
    )
    attestation = oci.push("image-attestation", [oci.blob(archive(TREE | {"other": "x"}))])
    parts = [image | {"platform": {"os": "linux"}}, attestation | {"platform": {"os": "unknown"}}]
    oci.manifest("index", "application/vnd.oci.image.index.v1+json", manifests=parts)
    tags = ("flux", "oras-folder", "oras-archive", "oras-files", "image", "index")
    assert len({choose(oci, tag).digest for tag in tags}) == 1
    oci.push("outside", [oci.blob(b"x", annotations={TITLE: "../x"})])
    with pytest.raises(Problem, match="leads outside its tree"):
        choose(oci, "outside")


def test_only_code_is_shown_as_a_diff():
    def tree(text, kind):
        names = (HOOK, "010-web/values.yaml", "lib/shared")
        return {name: packed.Entry(kind if name == HOOK else packed.FILE, text) for name in names}

    found = differences.between(tree(b"a\n", packed.PROGRAM), tree(b"a\r\n", packed.FILE), Masker(b"k" * 32))
    assert [each.diff for each in found] == [
        "@@ Its type changes from executable to file @@\n@@ -1 +1 @@\n-a\n+a␍",
        "",
        "@@ -1 +1 @@\n-a\n+a␍",
    ]
