import pytest

from releases_app.helm.manifests import Rendered
from releases_app.plans.forecasts import Method


@pytest.mark.parametrize(
    ("helm", "deletes"), [((3, 21, 0), False), ((4, 0, 0), True), ((4, 1, 0), True), ((4, 1, 1), False)]
)
def test_only_the_first_versions_of_helm_4_delete_an_object_whose_version_changes(helm, deletes):
    old, new = (Rendered({"apiVersion": version}, "", "") for version in ("policy/v1beta1", "policy/v1"))
    assert [Method(helm, True).confuses(was, new) for was in (old, new, None)] == [deletes, False, False]
