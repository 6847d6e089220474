"""What only a process that runs for long meets: credentials that expire, are withdrawn and come back."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import yaml

from modules_app.hooks import last_lines
from project.common.masking import boundary
from project.kube import credentials, logins
from project.kube.client import KubeClient
from project.kube.errors import ApiError, LoginFailed
from tests.project.kube import authorities, gateways

NAMESPACE = "/api/v1/namespaces/default"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0)
    shifted = SimpleNamespace(time=lambda: time.time() + clock.ahead, monotonic=lambda: 1000 + clock.ahead)
    monkeypatch.setattr(logins, "time", shifted)
    return clock


@pytest.fixture
def kubeconfig(site):
    """Its plugin does whatever the file `script` says."""
    return site.open().write(site.plugin(". ./script"))


def in_seconds(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()


def test_all_clients_share_one_run_until_its_token_expires(site, kubeconfig, clock):
    site.file("script", site.prints(token=site.token, expirationTimestamp=in_seconds(240)))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: KubeClient(kubeconfig).get(NAMESPACE), range(16)))
    assert len(site.runs) == 1

    site.file("script", site.prints(token=site.token))
    clock.ahead = 241
    KubeClient(kubeconfig).get(NAMESPACE)
    KubeClient(kubeconfig).get(NAMESPACE)
    assert len(site.runs) == 2


def test_a_refused_token_is_replaced_within_the_request_but_not_for_every_request(site, kubeconfig, clock):
    site.file("script", site.prints(token="withdrawn"))
    client = KubeClient(kubeconfig)
    for _ in range(5):
        with pytest.raises(ApiError, match="401"):
            client.get(NAMESPACE)
    assert len(site.runs) == 2

    site.file("script", site.prints(token=site.token))
    clock.ahead = logins.REST_SECONDS
    assert client.get(NAMESPACE)["metadata"]["name"] == "default"


def test_a_login_that_runs_out_stops_all_requests_until_it_is_back(site, kubeconfig, clock):
    site.file("script", site.prints(token=site.token, expirationTimestamp=in_seconds(60)))
    (client := KubeClient(kubeconfig)).get(NAMESPACE)
    site.file("script", f"echo 'Refresh with token={site.token} failed. Log in again' >&2; exit 1")
    clock.ahead = 61
    for _ in range(3):
        with pytest.raises(LoginFailed, match=r"login exited with code 1\. It said: .*Log in again") as failure:
            client.get(NAMESPACE)
    assert (len(site.runs), len(site.front.seen), site.token in str(failure.value)) == (2, 1, False)

    site.file("script", site.prints(token=site.token))
    clock.ahead += logins.REST_SECONDS
    client.get(NAMESPACE)


def test_a_renewed_certificate_is_used_on_new_connections(site, kubeconfig, clock):
    client = KubeClient(kubeconfig)
    for name in ("first", "second"):
        pair, expiry = authorities.issue(name, authorities.ROOT), in_seconds(clock.ahead + 60)
        status = {"clientCertificateData": pair.pem, "clientKeyData": pair.key_pem, "expirationTimestamp": expiry}
        site.file("script", site.prints(**status))
        client.get(NAMESPACE)
        assert name in str(site.front.seen[-1])
        clock.ahead += 61


def test_a_caller_in_a_hurry_leaves_a_slow_plugin_to_finish_for_the_next(site, kubeconfig):
    site.file("script", f"until [ -e go ]; do sleep 0.05; done; {site.prints(token=site.token)}")
    with pytest.raises(LoginFailed, match=r"login has not answered within 0\.1 s"):
        KubeClient(kubeconfig).version(0.1)
    site.file("go", "")
    assert KubeClient(kubeconfig).version() and len(site.runs) == 1


def test_an_old_failure_is_not_given_as_the_reason_for_a_slow_run(site, kubeconfig, clock):
    site.file("script", "echo Log in again >&2; exit 1")
    with pytest.raises(LoginFailed, match="Log in again"):
        KubeClient(kubeconfig).version()
    site.file("script", f"until [ -e go ]; do sleep 0.05; done; {site.prints(token=site.token)}")
    clock.ahead = 3600
    with pytest.raises(LoginFailed, match="has not answered within"):
        KubeClient(kubeconfig).version(0.1)
    site.file("go", "")
    assert KubeClient(kubeconfig).version()


def test_a_plugin_is_quoted_without_its_colours_and_the_secrets_that_the_kubeconfig_gives_it(site, monkeypatch):
    monkeypatch.setattr(boundary, "_handed_over", set())
    env = [{"name": "CORP_PASS", "value": "open-sesame"}, {"name": "PROFILE", "value": "production"}]
    script = r"""printf '\033[31mRefused\033[0m %s in %s, %s and %s' $CORP_PASS $PROFILE $2 ${3#*=} >&2; exit 1"""
    args = ["--client-secret", "blue-heron", "--password=green-finch"]
    kubeconfig = site.open().write(site.plugin(script, env=env, args=args))

    credentials.current_context(kubeconfig)  # all that a worker reads before it starts a hook
    assert last_lines.of("Refused open-sesame") == "Refused <secret>"
    with pytest.raises(LoginFailed, match=r"It said: Refused <secret> in production, <secret> and <secret>\.$"):
        KubeClient(kubeconfig).version()


def test_a_token_file_is_followed_as_it_is_renewed(site):
    client = KubeClient(site.open().write({"tokenFile": site.file("token", "old")}))
    with pytest.raises(ApiError, match="401"):
        client.get(NAMESPACE)
    site.file("token", site.token)
    client.get(NAMESPACE)


def id_token(expires_in):
    claims = json.dumps({"exp": int(time.time()) + expires_in}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


@pytest.mark.parametrize("is_trusted", [True, False])
def test_the_oidc_auth_provider_renews_its_token_only_at_a_trusted_issuer(site, monkeypatch, is_trusted):
    class Issuer(gateways.Handler):
        def do_GET(self):
            issuer.seen.append("discovery")
            self.answer(200, json.dumps({"token_endpoint": f"{url}/token"}).encode())

        def do_POST(self):
            issuer.seen += parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["refresh_token"]
            self.answer(200, json.dumps({"access_token": "a", "id_token": renewed, "refresh_token": "second"}).encode())

    issuer = site.stack.enter_context(gateways.Server(Issuer, site.folder, authorities.shapes()["usual"][1]))
    url, renewed = f"https://127.0.0.1:{issuer.server_port}", id_token(3600)
    system = authorities.ROOT if is_trusted else authorities.shapes()["old"][0]
    monkeypatch.setenv("SSL_CERT_FILE", str(site.folder / site.file("system.pem", system.pem)))
    config = {
        "idp-issuer-url": url,
        "client-id": "a",
        "client-secret": "b",
        "id-token": id_token(-60),
        "refresh-token": "first",
    }
    client = KubeClient(site.open().write({"auth-provider": {"name": "oidc", "config": config}}))
    site.front.interfere = lambda path: (200, {})

    if is_trusted:
        client.get(NAMESPACE)
        assert (site.front.seen, issuer.seen) == ([{("authorization", f"Bearer {renewed}")}], ["discovery", "first"])
        config |= {"id-token": renewed, "refresh-token": "second"}
    else:
        with pytest.raises(LoginFailed, match=r"auth-provider oidc failed: .*certificate verify failed"):
            client.get(NAMESPACE)
        assert site.front.seen == issuer.seen == []
    assert yaml.safe_load(site.kubeconfig.read_text())["users"][0]["user"]["auth-provider"]["config"] == config
