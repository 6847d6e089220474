"""What a plan says beyond its diff."""

import json

from tests.releases_app.releases.support import BOTH_HELMS, RAW

FLUX = {"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "flux-system"}


def config_map(name, **fields):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **fields}


def deployment(probe, **spec):
    pod = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"containers": [{"name": "c", "image": "i", "livenessProbe": probe}]},
    }
    spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": pod, **spec}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "probed"}, "spec": spec}


@BOTH_HELMS
def test_a_strict_dry_run_names_what_the_cluster_refuses_and_writes_nothing(shop):
    shop.install({"raw": [config_map("frozen", immutable=True, data={"a": "1"})]}, RAW)
    hook = config_map("hook", data={"not a key": "1"})
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
    raw = [
        config_map("frozen", immutable=True, data={"a": "2"}),
        config_map("typo", datta={}),
        config_map("fine"),
        hook,
    ]

    refusals = {each["name"]: each["message"] for each in shop.preview(values={"raw": raw, "replicas": -1})["refusals"]}

    causes = {"frozen": "immutable", "typo": "datta", "web": "spec.replicas", "hook": "not a key"}
    assert refusals.keys() == causes.keys()
    assert all(cause in refusals[name] for name, cause in causes.items())
    assert (shop.config_map("fine"), shop.config_map("frozen"), shop.statuses()) == (None, {"a": "1"}, ["deployed"])


@BOTH_HELMS
def test_a_change_that_helm_can_make_is_not_refused(shop):
    shop.install({"raw": [deployment({"httpGet": {"port": 80}})]}, RAW)
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}}
    spec = {"serviceAccountName": "runner", "containers": [{"name": "c", "image": "i"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "once"}, "spec": spec}
    strategy = {"strategy": {"type": "Recreate"}} if shop.major == 3 else {}  # which server-side apply cannot

    plan = shop.preview(values={"raw": [deployment({"exec": {"command": ["true"]}}, **strategy), account, pod]})

    assert plan["refusals"] == []
    assert "cannot check Pod once" in plan["notes"][0]
    shop.apply(plan=plan["id"])


def test_what_only_helms_openapi_check_finds_is_still_found_and_no_secret_is_quoted(shop):
    shop.install(files=RAW)

    def problem(item):
        return shop.preview(status=422, values={"raw": [item]})["detail"]

    assert "apiVersion not set" in problem({"kind": "ConfigMap", "metadata": {"name": "a"}})
    assert "datta" in problem({"apiVersion": "v1", "kind": "List", "items": [config_map("typo", datta={})]})
    assert problem({"apiVersion": "v1", "stringData": {"a": "b"}}).endswith("Object 'Kind' is missing")


def test_a_refusal_shows_no_secret(shop):
    shop.install(files=RAW)
    values = {
        "password": "hunter2 hunter2",
        "raw": [{**config_map("bad"), "metadata": {"name": "bad", "labels": {"a": "hunter2 hunter2"}}}],
    }

    (refusal,) = shop.preview(values=values)["refusals"]

    assert "<secret:" in refusal["message"]
    assert "hunter2" not in refusal["message"]


@BOTH_HELMS
def test_a_release_of_flux_says_so_at_every_change_and_stays_marked(shop):
    marked = config_map("marked")
    marked["metadata"]["labels"] = FLUX
    shop.install({"raw": [marked]}, RAW)
    assert shop.api.get(shop.path)["flux"] == "flux-system/shop"

    assert "Flux manages this release through the HelmRelease flux-system/shop" in shop.preview()["notes"][0]
    assert "Flux manages" in shop.apply(values={})["cause"]
    assert shop.api.get(shop.path)["flux"] == "flux-system/shop"
    assert "flux" not in json.dumps(
        shop.cluster.api.get(f"/apis/apps/v1/namespaces/{shop.namespace}/deployments/web")["spec"]
    )

    uninstall = shop.request("uninstall")
    assert "Flux manages" in shop.api.wait_for(f"/operations/{uninstall['id']}", needs_approval=True)["reason"]
    shop.api.post(f"/operations/{uninstall['id']}/cancel")
