import json

import pytest

from project.common.downloads import Refused
from project.common.errors import Conflict, Invalid, NotFound, Unavailable
from project.processes import children
from releases_app.dogus import registry
from tests.support import dogus
from tests.support.chart_servers import PASSWORD

NAME = "official/shop"


@pytest.fixture
def site(request, tmp_path, settings):
    with dogus.DoguRegistry(tmp_path, getattr(request, "param", "default")) as running:
        settings.DOGU_REGISTRY = running.settings
        running.publish(*(dogus.descriptor(version=version) for version in ("1.9-1", "1.10-1", "latest", "1.10")))
        yield running


@pytest.mark.parametrize(
    ("site", "paths"),
    [
        ("default", [f"/api/v2/dogus/{NAME}/1.9-1", f"/api/v2/dogus/{NAME}/_versions"]),
        ("index", [f"/mirror/{NAME}/1.9-1/index.json", f"/mirror/{NAME}/_versions.json"]),
    ],
    indirect=["site"],
)
def test_both_schemas_are_read(site, paths):
    assert registry.descriptor(NAME, "1.9-1").version == "1.9-1"
    assert registry.versions(NAME) == ["1.10-1", "1.10", "1.9-1"]
    assert [path for path, _ in site.requests] == paths


@pytest.mark.parametrize("ending", ["/api/v2", "/api/v2/", "/api/v2/dogus/ "])
def test_the_endpoint_may_end_either_way(site, settings, ending):
    settings.DOGU_REGISTRY["ENDPOINT"] = site.url + ending
    assert registry.versions(NAME)[0] == "1.10-1"


@pytest.mark.parametrize("other", [dogus.descriptor("premium/shop", "2"), dogus.descriptor(NAME, "2-1")])
def test_another_descriptor_than_was_asked_for_is_refused(site, other):
    site.publish_text(NAME, "2", json.dumps(other))
    with pytest.raises(Invalid, match=f"describes {other['Name']} {other['Version']}, but {NAME} 2 was asked for"):
        registry.descriptor(NAME, "2")


def test_failures_name_their_cause(site, settings):
    with pytest.raises(NotFound, match=f"The dogu registry has no {NAME} 3: .* answered 404"):
        registry.descriptor(NAME, "3")

    site.publish_text(NAME, "3", "<html>")
    with pytest.raises(Invalid, match=f"{NAME}/3, line 1, column 1: this is not JSON"):
        registry.descriptor(NAME, "3")

    site.routes[f"/api/v2/dogus/{NAME}/_versions"] = lambda request: (200, {}, b'{"versions": []}')
    with pytest.raises(Invalid, match="is not a list of versions"):
        registry.versions(NAME)

    settings.DOGU_REGISTRY["PASSWORD"] = "mistyped"
    with pytest.raises(Refused, match=r"answered 401.*DOGU_REGISTRY_PASSWORD") as refusal:
        registry.versions(NAME)
    assert "mistyped" not in str(refusal.value)

    site.is_down = True
    with pytest.raises(Unavailable, match=f"Cannot reach {site.url}"):
        registry.versions(NAME)

    settings.DOGU_REGISTRY["ENDPOINT"] = ""
    with pytest.raises(Conflict, match="Set DOGU_REGISTRY_ENDPOINT"):
        registry.versions(NAME)


@pytest.mark.parametrize(("name", "version"), [("shop", "1"), ("../shop", "1"), ("a/b?c", "1"), (NAME, "_versions")])
def test_a_bad_name_or_version_is_not_sent(site, name, version):
    with pytest.raises(Invalid, match="is not a dogu"):
        registry.descriptor(name, version)
    assert not site.requests


def test_hooks_and_helm_do_not_inherit_the_password(monkeypatch):
    monkeypatch.setenv("DOGU_REGISTRY_PASSWORD", PASSWORD)
    assert PASSWORD not in children.inherited_environment().values()
