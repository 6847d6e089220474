"""What Helm's CLI offers, and values that are none."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.releases_app.releases.support import BOTH_HELMS, RAW, RELEASES, SHOP, actions
from tests.support.chart_servers import ChartRepository
from tests.support.stateful import config_map

CACHE = {
    "charts/cache/Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0}",
    "charts/cache/templates/cache.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: cache}
        data: {size: small, salt: {{ randAlpha 8 | quote }}, revision: {{ .Release.Revision | quote }} }
    """,
}


def test_changes_to_different_values_at_once_all_hold(shop):
    shop.install({"greeting": "moin"})

    with ThreadPoolExecutor() as pool:
        operations = list(pool.map(lambda key: shop.request(values={"probe": {key: 1}}, reuse_values=True), "abc"))

    for operation in operations:
        shop.api.succeeded(operation)
    assert shop.api.get(f"{shop.path}/values")["values"] == {"greeting": "moin", "probe": {"a": 1, "b": 1, "c": 1}}


@BOTH_HELMS
def test_hooks_can_be_left_out_or_be_given_a_timeout_and_a_revision_a_description(shop):
    values = {"hold": "pre-upgrade", "raw": [config_map("seed", {"helm.sh/hook": "pre-install"})]}
    request = {**shop.offer(RAW), "values": values, "no_hooks": True, "description": "Rollback to 1"}
    assert shop.api.preview(RELEASES, request)["hooks"] == []
    shop.api.succeeded(shop.api.post(RELEASES, request))
    assert (shop.config_map("seed"), shop.api.get(shop.path)["description"]) == (None, "Rollback to 1")

    assert "pre-upgrade hooks failed" in shop.fail(timeout="1s")["error"]
    plan = shop.preview(no_hooks=True)
    assert "`wait`" in shop.request(status=409, plan=plan["id"], wait=False)["detail"]
    shop.apply(plan=plan["id"], wait=True, crds="update")


def test_bad_options_and_files_that_are_no_values_are_refused_with_the_cause(shop):
    shop.install({"greeting": "moin"})
    encrypted = "ENC[AES256_GCM,data:Tr7o,iv:1=,tag:2=,type:str]"
    flux = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "spec": {"values": {}}}
    causes = [
        ({"timeout": "soon"}, "`timeout`"),
        ({"timeout": 0}, "`timeout`"),
        ({"timeout": "48h"}, "`timeout`"),
        ({"crds": "replace"}, "`crds`"),
        ({"description": "a\0"}, "`description`"),
        ({"accept_refusals": ["web"]}, "Deployment/web"),
        ({"values": f"greeting: {encrypted}\nsops: {{mac: '{encrypted}', version: 3.9.0}}"}, "/greeting is encrypted"),
        ({"values": {"db": [encrypted]}}, "/db/0 is encrypted"),
        ({"values": json.dumps(flux)}, "spec.values"),
    ]

    for body, cause in causes:
        assert cause in shop.request(status=422, **body)["detail"], body
    assert shop.statuses() == ["deployed"]
    for_an_operator = {"raw": [{"spec": {"a": encrypted}, "sops": {"mac": encrypted}}]}
    assert actions(shop.preview(values=for_an_operator, reuse_values=True)) == {}


@pytest.fixture
def register(shop, tmp_path):
    sites = []
    for repository in shop.api.get("/repositories")["items"]:  # other tests', whose servers are gone
        shop.api.http.delete(f"/repositories/{repository['name']}")

    def register(name, files):
        sites.append(site := ChartRepository(tmp_path / name).__enter__())
        site.publish(files, "1.0.0", "2.0.0")
        site.name = f"{name}-{shop.namespace}"
        assert shop.api.http.post("/repositories", json={"name": site.name, **site.settings}).is_success
        return site.name

    yield register
    for site in sites:
        shop.api.http.delete(f"/repositories/{site.name}")
        site.__exit__()


def test_new_values_alone_find_the_installed_chart_by_what_it_renders(shop, register):
    shop.install({}, {**SHOP, **CACHE})
    unrelated = {**SHOP, **{name: text.replace("small", "large") for name, text in CACHE.items()}}
    register("a", unrelated)
    refusal = shop.preview(status=409, values={"greeting": "moin"})["detail"]
    assert "Add its repository" in refusal and "`version` 1.0.0" in refusal
    right = register("b", {**SHOP, **CACHE})

    plan = shop.preview(values={"greeting": "moin"})

    assert (plan["chart"], f"The chart is {right}/shop 1.0.0" in plan["notes"][0]) == ("shop 1.0.0", True)
    assert "name the version 1.0.0" in shop.preview(chart=f"{right}/shop")["notes"][0]
    shop.apply(plan=plan["id"])
    assert (shop.greeting, shop.config_map("cache")["size"]) == ("moin", "small")
    assert shop.api.get(shop.path)["repository"] == right
