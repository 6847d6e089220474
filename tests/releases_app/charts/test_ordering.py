import pytest

from releases_app.charts import ordering

OFFERED = ["2024.01.5", "3.0.0-rc.1", "v2.10.0", "2.9", "1"]


def test_versions_are_ordered_as_helm_does_it():
    assert ordering.newest_first([*sorted(OFFERED), "latest", "1.2.3.4"]) == OFFERED


@pytest.mark.parametrize(
    ("wanted", "chosen"), [("", "v2.10.0"), ("2.10.0", "v2.10.0"), ("v2.9", "2.9"), ("2.9.0", None)]
)
def test_a_version_is_chosen_as_the_repository_spells_it(wanted, chosen):
    assert ordering.choose(OFFERED[1:], wanted) == chosen


@pytest.mark.parametrize(
    ("installed", "newer"), [("2.9", "v2.10.0"), ("2.10.0", None), ("3.0.0-beta", "3.0.0-rc.1"), ("main", None)]
)
def test_a_pre_release_is_newer_only_for_someone_who_runs_one(installed, newer):
    assert ordering.newer(OFFERED[1:], installed) == newer
