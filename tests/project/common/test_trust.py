"""Helm and each of our clients get the same authorities, and must come to the same verdict."""

import socket
import subprocess
import sysconfig
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from django.utils import timezone

from project.common import downloads, trust
from project.common.errors import Unavailable
from project.ctl.access import Access
from project.ctl.client import Client
from project.ctl.exits import Stop
from project.notifications import delivery
from project.processes import tools
from tests.project.kube import gateways
from tests.support.authorities import TRUST_VARIABLES, Company
from tests.support.cluster import helm_binary
from tests.support.receivers import Receiver
from tests.support.server import REPOSITORY

INDEX = b'{"apiVersion": "v1", "entries": {}}'
DAMAGED = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
# That Python has none of our compiled libraries, so it runs only the part that all the clients share.
ON_3_13 = """
import sys
sys.path.append(sys.argv[1])
import requests
from project.common import trust

trust.apply(ours := requests.Session())
print(ours.get(sys.argv[2]).status_code)
requests.get(sys.argv[2], verify=sys.argv[3])
"""


@pytest.fixture(autouse=True)
def only_the_system(monkeypatch):
    for name in TRUST_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@contextmanager
def serving(company):
    server = Receiver()
    server.respond = lambda request, body: request.answer(200, INDEX)
    company.secure(server)
    with server:
        yield f"https://127.0.0.1:{server.server_port}"


def download(url, **options):
    try:
        downloads.fetch(url, limit=1000, **options)
    except Unavailable as problem:
        return str(problem)
    return ""


def notify(url):
    endpoint = SimpleNamespace(url=url, key="key")
    failure = delivery._post(SimpleNamespace(endpoint=endpoint, uid=1, event="", created_at=timezone.now(), message={}))
    return failure.error if failure else ""


def ctl(url, ca_file=""):
    try:
        Client(Access(url, "token", ca_file), 0).get("/modules")
    except Stop as stop:
        return str(stop)
    return ""


def helm(url):
    command = [helm_binary(), "repo", "add", "--force-update", "trusted", url]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stderr


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def in_a_file(company, folder):
    return {"SSL_CERT_FILE": company.root}


def the_intermediate(company, folder):
    return {"SSL_CERT_FILE": company.intermediate}


def in_a_folder_without_hashes(company, folder):
    written(folder / "mounted" / "company.pem", company.root.read_text())
    return {"SSL_CERT_DIR": f"{folder}/absent:{folder}/mounted"}


def in_a_messy_file(company, folder):
    text = f"# Grüße\n{DAMAGED}{company.root.read_text()}".replace("\n", "\r\n")
    return {"SSL_CERT_FILE": written(folder / "messy.pem", text)}


def another_of_that_name(company, folder):
    return {"SSL_CERT_FILE": Company(folder / "other").root}


def after_another_of_that_name(company, folder):
    both = Company(folder / "other").root.read_text() + company.root.read_text()
    return {"SSL_CERT_FILE": written(folder / "both.pem", both)}


@pytest.mark.parametrize(
    ("given", "issued", "cause"),
    [
        (in_a_file, {}, ""),
        (the_intermediate, {}, ""),
        (in_a_folder_without_hashes, {}, ""),
        (in_a_messy_file, {}, ""),
        (after_another_of_that_name, {}, ""),
        (lambda _, folder: {"SSL_CERT_FILE": folder / "typo"}, {}, "can be read where SSL_CERT_FILE points"),
        (lambda *_: {}, {}, "unable to get local issuer certificate"),
        (another_of_that_name, {}, "certificate verify failed"),
        (in_a_file, {"days": -1}, "certificate has expired"),
        (in_a_file, {"address": "127.0.0.2"}, "IP address mismatch"),
    ],
)
def test_we_trust_what_helm_trusts(tmp_path, monkeypatch, given, issued, cause):
    company = Company(tmp_path / "company", **issued)
    for name, value in given(company, tmp_path).items():
        monkeypatch.setenv(name, str(value))

    with serving(company) as url:
        helms, ours = helm(url), [client(url) for client in (download, notify, ctl)]

    assert ("x509" in helms) == bool(cause), helms
    assert all(cause in each and bool(each) == bool(cause) for each in ours), ours


@pytest.mark.slow
def test_python_3_13_accepts_an_authority_that_it_would_refuse_by_itself(tmp_path, monkeypatch):
    python, company = tools.ensure("python") / "python", Company(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(company.root))
    with serving(company) as url:
        command = [python, "-B", "-c", ON_3_13, sysconfig.get_path("purelib"), url, company.root]
        ran = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=120)

    assert ran.stdout == "200\n", ran.stderr
    assert "Missing Authority Key Identifier" in ran.stderr


def test_the_systems_store_counts_as_it_is_now(tmp_path, monkeypatch):
    company, store = Company(tmp_path), written(tmp_path / "ca-certificates.crt", "")
    monkeypatch.setattr(trust, "BUNDLES", (str(tmp_path / "absent"), str(store)))
    with serving(company) as url:
        assert "certificate verify failed" in download(url)
        company.root.replace(store)
        assert download(url) == ""


def test_public_authorities_stay_trusted_beside_a_companys(tmp_path, monkeypatch):
    public = trust.context().cert_store_stats()["x509"]
    monkeypatch.setenv("SSL_CERT_FILE", str(Company(tmp_path).root))

    assert trust.context().cert_store_stats()["x509"] == public + 1 > 1


def test_an_authority_that_is_given_for_one_server_counts_for_no_other(tmp_path, monkeypatch):
    company, other = Company(tmp_path), Company(tmp_path / "other")
    with serving(company) as url:
        assert (download(url, ca=company.root.read_text()), ctl(url, str(company.root))) == ("", "")
        assert "certificate verify failed" in download(url)

        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(company.root))
        assert (download(url), notify(url), ctl(url)) == ("", "", "")
        assert "certificate verify failed" in ctl(url, str(other.root))


def test_a_proxy_with_tls_is_trusted_in_the_same_way(tmp_path, monkeypatch):
    with serving(company := Company(tmp_path)) as proxy, Receiver() as behind:
        for name, value in {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        assert "certificate verify failed" in download(behind.url)

        monkeypatch.setenv("SSL_CERT_FILE", str(company.intermediate))
        assert downloads.fetch(behind.url, limit=1000).body == INDEX


@pytest.fixture
def through(tmp_path, monkeypatch):
    """What each of our clients says with this HTTPS_PROXY."""

    def ask(proxy):
        for name, value in {"https_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        return [client(url) for client in (download, notify, ctl)]

    with serving(company := Company(tmp_path)) as url:
        monkeypatch.setenv("SSL_CERT_FILE", str(company.root))
        yield ask


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("http://ann:hunter2/x@127.0.0.1:{}", "HTTPS_PROXY has one of / ? # [ ] in its login"),
        ("socks://ann:hunter2@127.0.0.1:{}", "HTTPS_PROXY must be an address that starts with"),
        ("http://ann:hunter2", "HTTPS_PROXY has no valid host and port"),
        ("http://ann:hunter2€@127.0.0.1:{}", "Connection refused (through the proxy "),
    ],
)
def test_a_fault_of_the_proxy_is_laid_to_it_without_its_password(through, address, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        said = through(address.format(deaf.getsockname()[1]))
    assert all(cause in each and "hunter2" not in each for each in said), said


@pytest.mark.parametrize("scheme", ["", "http://", "socks5://"])
def test_a_proxy_gets_its_login(through, tmp_path, scheme):
    with gateways.proxy(scheme.removesuffix("://"), tmp_path, None) as proxy:
        assert through(f"{scheme}corp%5Cann:p@ss:w%2Frd@127.0.0.1:{proxy.server_port}") == ["", "", ""]
    assert len(proxy.seen) == 3
