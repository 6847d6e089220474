import pytest

from releases_app.helm import manifests
from releases_app.helm.postrender import last_newlines
from tests.releases_app.helm.postrender.test_relay import paused, template
from tests.support.files import write_files

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: last\n"


def bodies(manifest):
    return [item.body for item in manifests.parse(manifest, "apps")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "needs_dry_run"),
    [
        ("data:\n  k: |\n    text", True),
        ("data:\n  k: >\n    two\n    lines", True),
        ("data:\n  k: |\n    a space \n    before", True),
        ("  annotations:\n    k: |\n      text", True),
        ("data:\n  k: |-\n    meant", True),
        ("data:\n  k: |\n    text\n", False),
        ("data:\n  j: |-\n    meant\n  k: plain", False),
    ],
)
def test_a_post_rendered_chart_has_the_values_of_a_plain_one(tmp_path, ending, needs_dry_run):
    files = {"Chart.yaml": "{apiVersion: v2, name: last, version: 1.0.0}", "templates/last.yaml": HEAD + ending}
    write_files(tmp_path, files)
    plain, printed = template(4, tmp_path), []
    with paused(4, tmp_path, printed) as run:
        assert last_newlines.may_be_lost(run.manifest, bodies(run.manifest)) == needs_dry_run
        run.go_on(last_newlines.restored(run.manifest, [plain]))
    assert bodies(printed[0]) == bodies(plain)
