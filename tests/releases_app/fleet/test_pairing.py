import pytest

from project.common.masking import Masker
from releases_app.fleet import pairing
from releases_app.helm.manifests import Rendered


def owned(release, *objects):
    """Each object is `name`, `name template` or `name template namespace`."""
    namespace, name = release.split("/")
    found = []
    for text in objects:
        object_name, template, place = [*text.split(), "", ""][:3]
        body = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": object_name, "namespace": place or namespace},
        }
        found.append(
            pairing.Owned(Rendered(body, place or namespace, template and f"{name}/{template}"), namespace, name)
        )
    return found


@pytest.mark.parametrize(
    ("a", "b", "paired"),
    [
        (owned("x/web", "one", "two"), owned("y/web", "two", "three"), {"two two", "one -", "- three"}),
        (owned("x/blue", "blue", "blue-db"), owned("x/red", "red-db", "red"), {"blue red", "blue-db red-db"}),
        (owned("x/web", "web-x-reader"), owned("y/web", "web-y-reader"), {"web-x-reader web-y-reader"}),
        (owned("x/web", "web", "web-db"), owned("x/db", "web", "web-db"), {"web web", "web-db web-db"}),
        (owned("x/a", "cache"), owned("x/b", "cbche"), {"cache -", "- cbche"}),
        (owned("x/web", "web svc.yaml"), owned("x/blue", "blue-web svc.yaml"), {"web blue-web"}),
        (owned("x/web", "p all.yaml", "q all.yaml"), owned("x/blue", "r all.yaml"), {"p -", "q -", "- r"}),
    ],
)
def test_objects_line_up(a, b, paired):
    pairs = pairing.line_up(a, b)
    assert {" ".join(side.item.name if side else "-" for side in pair) for pair in pairs} == paired


def test_only_a_namespace_other_than_the_releases_own_is_a_difference():
    a = owned("x/web", "own t", "own t kube-system", "moved u logs")
    b = owned("y/web", "own t kube-system", "own t", "moved u audit")
    (change,) = pairing.changes(pairing.line_up(a, b), Masker(b"key"))
    assert (change.name, change.action) == ("moved", "update")
    assert "-  namespace: logs\n+  namespace: audit" in change.diff
