import pytest

from project.common.errors import Invalid
from releases_app.guards import declarations
from releases_app.guards.premises import Need

CLEAN = "dependencies:\n  - {name: db, version: '>=1.10'}\ngate: {stableFor: 0s, onFailure: hold}\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        f"---\n{CLEAN}---\n",
        CLEAN.replace("stableFor", "STABLEFOR").replace("hold", "Hold"),
    ],
)
def test_a_declaration_means_the_same_however_it_was_saved(text):
    assert declarations.read(text, "", "shop") == declarations.Declaration(
        (Need("shop/db", ">=1.10"),), {}, None, 0, "hold"
    )


def test_a_key_of_the_settings_replaces_only_that_key():
    found = declarations.read(CLEAN + "preUpgrade: {command: /migrate}", "dependencies: []\npreUpgrade:", "shop")

    assert (found.needs, found.scripts, found.on_failure, found.is_strict) == ((), {}, "hold", False)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("dependancies: []", "unknown or repeated key 'dependancies'"),
        ("dependencies: db", "must be a list"),
        ("dependencies: [{name: ../db}]", r"dependencies\[0\] needs a release's `name`"),
        ("dependencies: [{name: db, version: 1.10}]", "Put a number in quotes"),
        ("dependencies: [{name: db, version: '>>1'}]", r"dependencies\[0\].version"),
        ("preUpgrade: {command: rm}", "only a chart can name a `command`"),
        ("postUpgrade: {script: a.sh, workload: web}", "such as Deployment/web"),
        ("gate: {timeout: soon}", "must be a duration"),
        ("gate: {timeout: 0}", "must be a duration"),
        ("gate: {onFailure: undo}", "rollback or hold"),
        ("gate: [", "line 2"),
        ("#" * 70_000, "64 KiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_declaration_names_its_place(settings, cause):
    with pytest.raises(Invalid, match=cause):
        declarations.read("", settings, "shop")
