"""Charts in Debian's docker-registry."""

import base64
import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding

from project.common.errors import Invalid, Problem
from releases_app.charts import repositories, sources
from releases_app.charts.models import Listing
from tests.releases_app.charts.support import ADMIN, SHOP, certificate, chart, fetched, offer, register
from tests.support.chart_servers import LOGIN, OciRegistry, basic

pytestmark = pytest.mark.django_db

PUSHED = ["2.0.0-rc.1", "1.10.0+build.5", "1.9.0"]


def test_a_registry_lists_and_serves_what_both_helms_pushed(registry):
    repository = register(registry)

    assert (repository.status, repository.warning, sources.versions("main", "shop")) == ("ready", "", PUSHED)
    assert Listing.objects.values_list("description", "app_version").get() == ("Sells things", "7.10")
    assert [fetched("main/shop", asked).version for asked in ("", "v1.9.0")] == PUSHED[1:]
    with pytest.raises(Invalid, match="no chart named other"):
        fetched("main/other")


def test_wrong_settings_are_named(registry):
    assert "Check the credentials" in register(registry, "a", password="wrong").error
    assert "plain_http" in register(registry, "b", plain_http=False).error
    assert "without a chart's name" in register(registry, "c", url=f"{registry.url}/shop").warning
    named = register(registry, "d", chart_names=["shop", "shoop"])
    assert (named.chart_count, "no chart named shoop" in named.warning) == (1, True)


def test_an_address_borrows_the_login_of_the_repository_that_covers_it(registry):
    address = f"{registry.url}/shop"
    with pytest.raises(Problem, match="401"):
        sources.fetch(ADMIN, address, "")
    register(registry)

    assert sources.fetch(ADMIN, address, "").repository == "main"
    assert fetched(f"{address}:1.10.0_build.5", actor=ADMIN).version == "1.10.0+build.5"
    with pytest.raises(Invalid, match="names the version"):
        sources.fetch(ADMIN, f"{address}:1.9.0", "2.0.0")


def test_an_index_may_point_into_a_registry(registry, site):
    offer(site, chart(), version="1.9.0", urls=[f"{registry.url}/shop:1.9.0"])
    register(site)
    with pytest.raises(Problem, match="401"):
        fetched("main/shop")

    repositories.change(ADMIN, "main", {"pass_credentials": True})

    assert fetched("main/shop").label == "shop 1.9.0"


def test_an_open_registry_on_loopback_with_tags_that_move_and_a_blob_that_rots(tmp_path):
    with OciRegistry(tmp_path, auth=None) as registry:
        registry.publish(SHOP, "1.0.0")
        unregistered = sources.fetch(ADMIN, f"{registry.url}/shop", "")
        register(registry)
        assert (unregistered.repository, fetched("main/shop").values_text) == ("", "greeting: hello")

        registry.publish({**SHOP, "values.yaml": "greeting: moin"}, "1.0.0", "1.1.0")
        assert fetched("main/shop", "1.1.0").version == "1.1.0"
        assert fetched("main/shop", "1.0.0").values_text == "greeting: moin"

        (blob,) = tmp_path.glob(f"storage/**/blobs/sha256/*/{sources.fetch(ADMIN, 'main/shop', '').digest}*/data")
        blob.write_bytes(bytes(blob.stat().st_size))
        with pytest.raises(Invalid, match="promises"):
            sources.fetch(ADMIN, f"{registry.url}/shop", "1.1.0")

    assert fetched("main/shop", "1.1.0").version == "1.1.0"
    with pytest.raises(Problem, match="Cannot reach") as raised:
        fetched("main/shop", "1.2.0")
    assert raised.value.transient


def token_service(key, signer):
    """Grants a login what it asks for, but like most hosted registries never the catalogue."""

    def encoded(data):
        return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(b"=")

    def grant(request):
        scopes = [each.split(":") for each in parse_qs(urlsplit(request.path).query).get("scope", [])]
        is_known = request.headers["Authorization"] == basic(LOGIN)
        access = [
            {"type": kind, "name": name, "actions": actions.split(",")}
            for kind, name, actions in scopes
            if is_known and kind == "repository"
        ]
        chain = [base64.b64encode(signer.public_bytes(serialization.Encoding.DER)).decode()]
        claims = {"iss": "test", "aud": "charts", "exp": int(time.time()) + 600, "access": access}
        signed = encoded({"typ": "JWT", "alg": "RS256", "x5c": chain}) + b"." + encoded(claims)
        token = signed + b"." + encoded(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
        return 200, {}, json.dumps({"token": token.decode()}).encode()

    return grant


def test_a_registry_with_bearer_tokens_and_no_catalogue(tmp_path, elsewhere):
    elsewhere.routes["/token"] = token_service(*certificate(tmp_path))
    token = {"realm": f"{elsewhere.url}/token", "service": "charts", "issuer": "test"}
    with OciRegistry(tmp_path, auth={"token": {**token, "rootcertbundle": str(tmp_path / "cert.pem")}}) as registry:
        registry.publish(SHOP, "1.0.0")

        assert "Name its charts" in register(registry).warning
        assert fetched("main/shop").version == "1.0.0"
        assert repositories.refresh(ADMIN, "main").chart_count == 1

        # By this name the token service is another host.
        elsewhere.requests.clear()
        apart = register(registry, "apart", url=registry.url.replace("127.0.0.1", "localhost"), chart_names=["shop"])
        assert "pass_credentials" in apart.error
        assert {login for _, login in elsewhere.requests} == {None}
        assert repositories.change(ADMIN, "apart", {"pass_credentials": True}).chart_count == 1
