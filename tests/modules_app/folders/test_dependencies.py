import json
from pathlib import Path

import pytest

from modules_app.folders import chart, dependencies, discovery
from modules_app.validation import charts as validation
from modules_app.validation.report import Report
from project.common.errors import Invalid
from releases_app.helm.charts import Dependency
from tests.support.files import write_files

URL = "https://charts.example.test"


def needs(name="cache", version="^1.2", repository=URL, **more):
    return {"name": name, "version": version, "repository": repository, **more}


def described(name, *dependencies, **more):
    return json.dumps({"apiVersion": "v2", "name": name, "version": "1.2.0", "dependencies": dependencies, **more})


def lock(*entries):
    return {"modules/web/Chart.lock": json.dumps({"dependencies": entries})}


def read(tmp_path, declared, files):
    write_files(tmp_path, {"modules/web/Chart.yaml": described("web", *declared), **files})
    return chart.with_local_dependencies(tmp_path / "modules/web", "web")


@pytest.mark.parametrize(
    ("declared", "files", "versions"),
    [
        ([needs()], {}, ["^1.2"]),
        ([needs()], lock(needs(version="1.3.0", repository=f"{URL}/")), ["1.3.0"]),
        ([needs()], {**lock(needs(version="1.3.0")), "modules/web/.helmignore": "*.lock"}, ["1.3.0"]),
        ([needs(repository="@main")], lock(needs(version="1.3.0")), ["1.3.0"]),
        ([needs(repository="alias:main")], {}, ["^1.2"]),
        ([needs(), needs(alias="b")], lock(needs(version="1.4.0"), needs(version="1.2.0")), ["1.4.0", "1.2.0"]),
        ([needs()], {"modules/web/charts/cache/Chart.yaml": described("cache"), **lock()}, []),
        (
            [],
            {
                "modules/web/requirements.yaml": json.dumps({"dependencies": [needs()]}),
                "modules/web/requirements.lock": b"\xef\xbb\xbfdependencies:\r\n- %b\r\n"
                % json.dumps(needs(version="1.5.0")).encode(),
            },
            ["1.5.0"],
        ),
    ],
)
def test_which_versions_are_to_be_fetched(tmp_path, declared, files, versions):
    assert [each.version for each in read(tmp_path, declared, files)[1]] == versions


@pytest.mark.parametrize(
    ("declared", "files", "cause"),
    [
        (needs(), lock(), "Chart.lock is out of date.*it lacks cache"),
        (needs(), lock(needs(version="1.1.0")), r"needs cache \^1.2 from .* it has cache 1.1.0\. Run"),
        (needs(), lock(needs(version="1.2.0", repository="https://old.test")), "from another repository"),
        (needs(), {"modules/web/Chart.lock": "a: ["}, "web/Chart.lock"),
        (needs(version="newest"), {}, "not a version constraint"),
        (needs(name="../cache"), {}, "`name` must be"),
        (needs(repository="stable"), {}, "`repository`"),
        (needs(repository="@a/b"), {}, "`repository`"),
        (needs(repository="file://../../../cache"), {}, "must be a relative path inside"),
        (needs(repository="file:///cache"), {}, "must be a relative path inside"),
        (needs(repository="file://../.cache"), {}, "there is no chart at"),
        (needs("web", repository="file://."), {}, "go in a circle"),
        (needs("web", "^2", "file://."), {}, "holds web 1.2.0"),
    ],
)
def test_a_dependency_that_cannot_be_had_gives_the_cause(tmp_path, declared, files, cause):
    with pytest.raises(Invalid, match=cause):
        read(tmp_path, [declared], files)
    assert chart.fingerprint(tmp_path / "modules/web")


def test_a_link_does_not_lead_out_of_the_tree(tmp_path):
    write_files(tmp_path, {"outside/Chart.yaml": described("cache"), "tree/modules/values.yaml": ""})
    (tmp_path / "tree/cache").symlink_to(tmp_path / "outside")
    with pytest.raises(Invalid, match="must be a relative path inside"):
        read(tmp_path / "tree", [needs(repository="file://../../cache")], {})


def test_the_machine_is_not_the_tree_of_a_modules_folder_at_its_top():
    module, declared = Path("/modules/web"), Dependency("cache", "", "file://../../srv/cache", "", "", included=False)
    with pytest.raises(Invalid, match="inside /modules"):
        dependencies.local_folder(module, declared, module)


LIBRARIES = {
    "lib/outer/Chart.yaml": described("outer", needs("inner", repository="file://../inner"), type="library"),
    "lib/inner/Chart.yaml": described("inner", type="library"),
    "lib/inner/templates/_name.tpl": '{{ define "name" }}web{{ end }}',
    "modules/web/.helmignore": "*.tpl",
    "modules/web/templates/map.yaml": '{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ include "name" . }} } }',
}
OUTER = needs("outer", repository="file://../../lib/outer")


@pytest.mark.parametrize("edited", ["lib/inner/templates/_name.tpl", "modules/web/Chart.lock"])
def test_an_edit_of_a_local_dependency_or_the_lock_is_noticed(tmp_path, edited):
    read(tmp_path, [OUTER], LIBRARIES)
    before = chart.fingerprint(tmp_path / "modules/web")
    write_files(tmp_path, {edited: "# edited"})
    assert chart.fingerprint(tmp_path / "modules/web") != before


@pytest.mark.parametrize(
    ("declared", "files", "levels", "rendered"),
    [
        ([OUTER], {}, [], 1),
        ([needs()], {}, ["warning"], 0),  # `name` may be a template of the chart that was not fetched
        ([needs()], {"modules/web/templates/bad.yaml": "{{ if }}"}, ["warning", "error"], 0),
    ],
)
def test_validate_says_what_it_could_check(tmp_path, declared, files, levels, rendered):
    read(tmp_path, declared, LIBRARIES | files)
    report = Report()
    validation.check(report, discovery.discover([tmp_path / "modules"], 1).modules[0], {}, "default")
    assert [each.level for each in report.findings.values()] == levels, report.as_text()
    assert report.checked["chart"] == rendered
