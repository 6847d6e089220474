"""Managing repositories, and reading their indexes."""

import codecs
import json
import textwrap

import pytest
from django.db import connection

from project.accounts.models import AuditEntry
from project.common import downloads
from project.common.errors import Invalid
from releases_app.charts import index, repositories, sources
from releases_app.charts.models import Listing
from releases_app.helm import archives
from tests.releases_app.charts.support import ADMIN, OPERATOR, certificate, chart, fetched, offer, register
from tests.support.chart_servers import PASSWORD, ChartRepository

REPOSITORIES, JSON = "/api/v1/repositories", "application/json"
MESSY = """\
apiVersion: v1
entries:
  shop:
  - &first {version: 1.10, appVersion: 2.0, urls: [a.tgz], description: "Grüße\\0", keywords: [{a: b}], created: soon}
  - {<<: *first, version: 1.9}
  - {version: latest, urls: [c.tgz]}
  - {version: 3.0.0}
  - {version: 4.0.0, urls: [d.tgz], digest: md5}
  - {version: [5], urls: {a: b}}
  - just text with a stray \x1b byte
  -
  a/b: [{version: 1.0.0, urls: [e.tgz]}]
  odd: {version: 1.0.0}
  empty:
  2048: [{version: 2024.01.5, urls: [f.tgz], deprecated: true}]
"""


@pytest.mark.django_db(transaction=True)
def test_a_repository_from_creation_to_deletion(site, elsewhere, with_token):
    admin, path = with_token("admin"), f"{REPOSITORIES}/main"
    offer(site, chart())
    body = {**site.settings, "name": " main ", "url": f" {site.url}/index.yaml\r\n", "password": "wrong"}

    added = admin.post(REPOSITORIES, body, JSON)
    assert (added.status_code, added.json()["status"], added.json()["url"]) == (201, "failing", site.url)
    assert "answered 401. Check the credentials" in added.json()["error"]
    assert admin.post(REPOSITORIES, body, JSON).status_code == 409

    changed = admin.patch(path, {"password": PASSWORD}, JSON).json()
    assert [changed[field] for field in ("status", "error", "chart_count", "has_credentials")] == ["ready", "", 1, True]
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM catalog_repository")
        stored = cursor.fetchall()
    assert PASSWORD not in str([stored, admin.get(REPOSITORIES).text, list(AuditEntry.objects.values())])
    digest = sources.fetch(OPERATOR, "main/shop", "").digest

    site.is_down = True
    assert admin.post(f"{path}/refresh").status_code == 503
    assert (admin.get(path).json()["status"], sources.versions("main", "shop")) == ("stale", ["1.0.0"])

    assert "Give it again" in admin.patch(path, {"url": elsewhere.url}, JSON).json()["detail"]
    assert admin.patch(path, {"url": elsewhere.url, "username": ""}, JSON).json()["chart_count"] == 0
    assert elsewhere.requests == [("/index.yaml", None)]

    assert [admin.delete(path).status_code for _ in range(2)] == [204, 404]
    assert archives.find(digest)
    actions = AuditEntry.objects.filter(target="main").values_list("action", flat=True)
    assert set(actions) == {f"repository.{verb}" for verb in ("create", "change", "refresh", "delete")}


@pytest.mark.django_db(transaction=True)
def test_only_admins_see_or_change_repositories(site, logged_in):
    register(site)
    operator, path = logged_in("operator"), f"{REPOSITORIES}/main"

    answers = [
        *map(operator.get, (REPOSITORIES, path, "/repositories", "/repositories/main", "/repositories/-/add")),
        *map(operator.post, (f"{path}/refresh", "/repositories/main/refresh", "/repositories/main/delete")),
        operator.post(REPOSITORIES, {"name": "mine", "url": site.url}, JSON),
        operator.patch(path, {}, JSON),
        operator.delete(path),
    ]

    assert {answer.status_code for answer in answers} == {403}


def test_bad_settings_name_their_cause(site):
    registry = site.url.replace("http", "oci")
    refusals = [
        ({"name": "Main"}, "lower-case"),
        ({"name": "a" * 64}, "up to 63"),
        ({"name": "uploads"}, "reserved"),
        ({"name": "none"}, "reserved"),
        ({"url": "127.0.0.1/charts"}, "starts with https://"),
        ({"url": "http://127.0.0.1:port"}, "not a valid address"),
        ({"url": site.url.replace("//", "//me:pw@")}, "must not hold a user name"),
        ({"url": f"{registry}?token=1"}, "must not hold a query"),
        ({"url": f"{site.url}?token=a#b"}, "must not hold a fragment"),
        ({"url": f"{registry}/shop:1.0.0"}, "without a tag"),
        ({"url": registry, "chart_names": ["../shop"]}, "without a path"),
        ({"plain_http": True}, "oci:// address only"),
        ({"username": " "}, "needs a `username`"),
        ({"username": "a\r\nb"}, "control character"),
        ({"ca": "-----BEGIN PRIVATE KEY-----"}, "holds a private key"),
        ({"ca": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"}, "whole PEM certificates"),
    ]
    for settings, cause in refusals:
        with pytest.raises(Invalid, match=cause):
            register(site, **settings)
    assert site.requests == []


def test_a_private_authority_is_trusted_once_its_certificate_is_pasted(db, tmp_path):
    certificate(tmp_path)
    pem = (tmp_path / "cert.pem").read_text()
    for pasted in (
        f"\ufeffsubject=test\n{pem}".replace("\n", "\r\n"),
        textwrap.indent(pem, "  "),
        " ".join(pem.split()),
    ):
        assert downloads.certificates(pasted, "It") == pem

    with ChartRepository(tmp_path / "site", tls=(tmp_path / "cert.pem", tmp_path / "key.pem")) as site:
        offer(site, chart())
        assert "certificate verify failed" in register(site).error
        repositories.change(ADMIN, "main", {"ca": pem})

        assert fetched("main/shop").name == "shop"


@pytest.mark.parametrize(
    "content", [codecs.BOM_UTF8 + MESSY.replace("\n", "\r\n").encode(), MESSY.encode("utf-16")], ids=["bom", "utf-16"]
)
def test_bad_entries_spoil_nothing_else(site, logged_in, content):
    (site.folder / "index.yaml").write_bytes(content)

    repository = register(site)

    assert repository.warning.startswith("8 entries of the index were left out. The first: shop has the version 'lat")
    assert list(Listing.objects.values_list("name", "versions", "app_version", "description", "deprecated")) == [
        ("2048", ["2024.01.5"], "", "", True),
        ("shop", ["1.10", "1.9"], "2.0", "Grüße", False),
    ]
    assert "a.tgz answered 404" in logged_in("viewer").get("/charts/main/shop").text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html>Log in</html>", "not that of a Helm repository"),
        ("entries:\n  other: [{version: 1.0.0, urls: [a.tgz]}]\n  shop: [{version: 1.", "line 4, column 1"),
        ("entries: {shop: " + "[" * 200, "nested more than 100 levels"),
        ("#" * (2 << 20), "larger than the limit of 1 MiB"),
    ],
    ids=["html", "cut-off", "nested", "large"],
)
def test_an_unreadable_index_leaves_the_last_one_in_use(site, monkeypatch, content, cause):
    monkeypatch.setattr(index, "MAX_INDEX_BYTES", 1 << 20)
    offer(site, chart())
    register(site)
    (site.folder / "index.yaml").write_text(content)

    with pytest.raises(Invalid, match=cause):
        repositories.refresh(ADMIN, "main")

    assert cause in repositories.get(ADMIN, "main").error
    assert list(Listing.objects.values_list("name", flat=True)) == ["shop"]


def test_a_refresh_writes_only_what_changed(site, django_assert_max_num_queries):
    def publish(names, extra=()):
        versions = [{"version": f"1.{minor}.0", "urls": ["a.tgz"]} for minor in range(30)]
        entries = {**{f"chart-{name}": versions for name in names}, **dict(extra)}
        (site.folder / "index.yaml").write_text(json.dumps({"entries": entries}))

    publish(range(120))
    register(site)
    publish(range(2, 120), {"chart-1": [{"version": "2.0.0", "urls": ["a.tgz"]}]})

    with django_assert_max_num_queries(25) as queries:
        assert repositories.refresh(ADMIN, "main").chart_count == 119

    (written,) = (query["sql"] for query in queries if query["sql"].startswith('INSERT INTO "catalog_listing"'))
    assert written.count("'chart-") == 1
    assert (sources.versions("main", "chart-0"), sources.versions("main", "chart-1")) == ([], ["2.0.0"])


@pytest.mark.django_db(transaction=True)
def test_a_slow_reading_does_not_overwrite_a_later_change(site, elsewhere):
    offer(site, chart())
    offer(elsewhere, chart("other"), "other")
    register(site)

    def move_meanwhile(request):
        repositories.change(ADMIN, "main", {"url": elsewhere.url, "username": ""})
        connection.close()
        return 200, {}, (site.folder / "index.yaml").read_bytes()

    site.routes["/index.yaml"] = move_meanwhile
    repositories.refresh(ADMIN, "main")

    assert list(Listing.objects.values_list("name", flat=True)) == ["other"]
