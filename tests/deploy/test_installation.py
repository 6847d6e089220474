"""The chart's life in a cluster with real pods, by the commands of docs/guides/deploying.md and backups.md."""

import httpx
import pytest

from tests.deploy import company, image
from tests.deploy.installation import Installation, new_namespace
from tests.releases_app.releases.operations.test_limited import CHART as REACHING
from tests.releases_app.releases.support import RELEASES, SHOP, Release, actions, archive_of
from tests.support.server import Api


@pytest.fixture(scope="module")
def installation(real_cluster, tmp_path_factory):
    """In a company's network. Its proxy leads nowhere but to a chart repository."""
    folder = tmp_path_factory.mktemp("installation")
    image.load(real_cluster, folder)
    with (
        new_namespace(real_cluster, "deployed") as namespace,
        new_namespace(real_cluster, "deployed-shop"),
        company.network(real_cluster, namespace, folder) as values,
    ):
        installation = Installation(real_cluster, namespace, values)
        installation.notes = installation.upgrade("observe=false")
        installation.token = installation.run("quarterdeck", "token", "ci", "--role", "admin").splitlines()[-1]
        yield installation
        print(installation.kubectl("logs", "--selector", "app.kubernetes.io/name=quarterdeck", "--tail", "100"))
        installation.helm("uninstall", "quarterdeck")


def test_quarterdeck_and_helm_go_through_the_companys_proxy_and_trust_its_authority(installation):
    assert "has been added" in installation.run("helm", "repo", "add", "company", company.CHARTS)
    with installation.forwarded() as url:
        api = Api(url, installation.token)
        api.post("/repositories", {"name": "company", "url": company.CHARTS}, 201)
        api.wait_for("/repositories/company", status="ready", chart_count=1)
        api.wait_for("/clusters/default", status="connected")


def test_a_limited_person_upgrades_in_their_namespace_and_reaches_nothing_outside(installation, real_cluster, tmp_path):
    outside = installation.namespace
    installation.kubectl("create", "configmap", "private", "--from-literal=text=not for the team")
    token = installation.run("quarterdeck", "token", "team", "--role=operator", "--scope=default/deployed-team")
    with new_namespace(real_cluster, "deployed-team") as namespace, installation.forwarded() as url:
        admin = Api(url, installation.token)
        mine = Release(real_cluster, Api(url, token.splitlines()[-1]), namespace, tmp_path)
        Release(real_cluster, admin, namespace, tmp_path).install(files=REACHING)

        plan = mine.preview(values={"greeting": "ahoy"})
        assert actions(plan)["settings"] == "update"
        mine.apply(plan=plan["id"])
        assert mine.greeting == "ahoy"

        for values in ({"readFrom": outside}, {"writeTo": outside}, {"bind": "deployed-team"}):
            assert f'{namespace}:quarterdeck-deployer" cannot get' in mine.preview(status=422, values=values)["detail"]
        assert f'{namespace}:quarterdeck-deployer" cannot get' in mine.fail(values={"writeTo": outside})["error"]
        assert (real_cluster.config_map(outside, "stray"), mine.statuses()) == (None, ["superseded", "deployed"])
        mine.api.get(f"{RELEASES}/{outside}/quarterdeck", 404)
        # The pod's own account could have done it.
        assert "not for the team" in str(admin.preview(f"{mine.path}/upgrade", {"values": {"readFrom": outside}}))


def logs_in(url, password):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        csrf = http.get("login").cookies["quarterdeck_csrf"]
        # A browser sends secure cookies to localhost, but httpx does not.
        headers = {"Cookie": f"quarterdeck_csrf={csrf}", "X-CSRFToken": csrf}
        return http.post("login", data={"username": "admin", "password": password}, headers=headers).is_redirect


def test_it_installs_a_release_and_keeps_its_data_over_upgrades_a_restore_and_a_new_key(installation, real_cluster):
    key, password = (installation.shown_by(installation.notes, secret) for secret in ("-key", "-admin"))
    script = "source /shell_lib.sh; id -u; touch /usr/local/bin/x 2>&1 || true; kubectl auth whoami"
    said = installation.run("bash", "-c", script)
    assert said.startswith("10001\n")
    assert "Read-only file system" in said
    assert f"system:serviceaccount:{installation.namespace}:quarterdeck" in said
    token = installation.token
    limited = installation.run("quarterdeck", "token", "shop", "--role=operator", "--scope=default/deployed-shop")
    with installation.forwarded() as url:
        api = Api(url, token)
        assert logs_in(url, password)
        api.wait_for("/clusters/default", status="connected")
        assert api.http.post("/charts/uploads", content=archive_of(SHOP)).is_success
        request = {"namespace": "deployed-shop", "name": "shop", "chart": "uploads/shop", "values": {"greeting": "hi"}}
        installed = api.succeeded(api.post(RELEASES, request))
    assert real_cluster.config_map("deployed-shop", "settings")["greeting"] == "hi"
    backup = installation.run("quarterdeck", "backup", "-")

    installation.kubectl("create", "secret", "generic", "new-key", "--from-file=secret-key=/dev/stdin", input=key[::-1])
    installation.upgrade("maintenance=true,secretKey.existingSecret=new-key,secretKey.oldSecret=quarterdeck-key")
    assert "now encrypted" in installation.run("quarterdeck", "rotate_key")
    assert "Restored" in installation.run("quarterdeck", "restore", "--replace", "-", input=backup)

    installation.upgrade("secretKey.existingSecret=new-key,rbac.namespaces={deployed-shop}")
    with installation.forwarded() as url:
        api, shop = Api(url, token), f"{RELEASES}/deployed-shop/shop"
        assert api.get(f"/operations/{installed['id']}")["steps"] == installed["steps"]
        api.wait_for("/clusters/default", status="connected")
        api.wait_for(shop, revision=1, status="deployed")
        api.succeeded(api.post(f"{shop}/upgrade", {"values": {"greeting": "moin"}}))
        api = Api(url, limited.splitlines()[-1])  # a Role is enough to make their account, and to act as it
        api.succeeded(api.post(f"{shop}/upgrade", {"values": {"greeting": "ahoy"}}))
    assert real_cluster.config_map("deployed-shop", "settings")["greeting"] == "ahoy"
