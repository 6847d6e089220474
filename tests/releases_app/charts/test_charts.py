"""Finding and reading charts, and uploading them."""

import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.template.loader import render_to_string

from project.accounts.models import AuditEntry
from project.common import yaml
from releases_app.charts import readme, refreshing, uploads
from releases_app.charts.models import Repository
from releases_app.charts.shown import Shown
from releases_app.helm import archives
from releases_app.helm.charts import Chart
from releases_app.helm.models import ChartArchive
from releases_app.releases.models import Release
from releases_app.releases.observed import newer
from tests.releases_app.charts.support import ADMIN, chart, fetched, offer, register

CHARTS, UPLOADS = "/api/v1/charts", "/api/v1/charts/uploads"
VALUES = """\
# Grüße 🚢 to everyone
greeting: hello
auth: {user: "käthe 🚢", password: hunter2-hunter2}  # set your own
secrets:
  short: abc
  privateKey: |
    first-line-of-key
    second

# token: commented-out-token
env:
  - name: DB_PASSWORD
    value: 4711
"""
SCHEMA = {"properties": {"auth": {"properties": {"password": {"type": "string", "default": "pw1"}}}}}
FILES = {"values.yaml": VALUES, "values.schema.json": json.dumps(SCHEMA), "README.md": "Default: `hunter2-hunter2`"}
SECRETS = re.compile(r"hunter2|\babc\b|first-line|commented-out|\b4711\b|\bpw1\b")


def listed(repository, name, *versions, **entry):
    Repository.objects.get_or_create(name=repository)
    refreshing.store([refreshing.listing_of(repository, name, dict.fromkeys(versions, entry))])


def test_search_is_paged_and_puts_the_closest_name_first(with_token, django_assert_max_num_queries):
    listed("a", "exporter", "1.0.0", description="Metrics of Redis")
    listed("a", "old-redis", "1.0.0", deprecated=True)
    listed("a", "my-redis", "1.0.0")
    listed("b", "redis", "3.0.0-rc.1", "2.0.0", keywords="cache")
    viewer = with_token("viewer")

    def found(**query):
        return [item["chart"] for item in viewer.get(CHARTS, query).json()["items"]]

    assert found(q=" REDIS ") == ["b/redis", "a/my-redis", "a/exporter", "a/old-redis"]
    assert found(q="b/redis") == found(q="cache") == found(repository="b") == found(q="redis", limit=1) == ["b/redis"]
    assert found(q="%") == []
    with django_assert_max_num_queries(3):
        assert viewer.get(CHARTS, {"offset": 2}).json()["items"][0]["version"] == "2.0.0"


def test_secrets_are_masked_everywhere_and_comments_stay(with_token, logged_in):
    uploads.add(ADMIN, chart(files=FILES))
    path = "/charts/uploads/shop"

    shown = with_token("viewer").get(f"/api/v1{path}").json()

    assert "# Grüße 🚢 to everyone\ngreeting: hello\n" in shown["values"]
    assert re.search(r'"käthe 🚢", password: "<secret:\w+>"}  # set your own', shown["values"])
    assert shown["values_schema"]["properties"]["auth"]["properties"]["password"]["type"] == "string"
    partial = render_to_string("charts/about.html", {"chart": fetched("uploads/shop")})
    for text in (json.dumps(shown), logged_in("operator").get(path).text, partial):
        assert (SECRETS.findall(text), "set your own" in text) == ([], True)
    assert logged_in("operator").get(f"{path}?reveal=1").status_code == 403
    assert with_token("admin").get(f"/api/v1{path}?reveal=true").json()["values"] == VALUES
    assert AuditEntry.objects.filter(action="chart.reveal").count() == 1


@pytest.mark.parametrize(
    "values",
    [
        "a: &a {password: hunter2}\nb: {<<: *a}",
        "x: &s hunter2\npassword: *s",
        "password: hunter2\npassword: ''",
        "password: hunter2\n---\npassword: null",
        "secrets: {a: hunter2}\nsecrets: {b: other}",
        "secrets: {y: hunter2}",
        "a: '\u2028'\npassword: hunter2",
        "password: [hunter2",
    ],
)
def test_no_form_of_yaml_gets_a_secret_past_the_mask(values):
    shown = Shown(Chart({"Chart.yaml": b"name: shop", "values.yaml": values.encode()}))

    assert "hunter2" not in shown.values
    assert bool(yaml.load_mapping(shown.values, "It")) != bool(shown.flaws)


def test_a_readme_runs_nothing_and_loads_nothing():
    page = readme.render(
        "# Main\n\n<script>alert(1)</script>\n\n<!-- note -->\n\nA <img src=x onerror=alert(1)> **b**\n\n"
        '![a "<logo>"](https://example.com/a.png) [1](javascript:alert(1)) [2](JaVa&#115;cript:x) [3](/logout) '
        "[4](//example.com) [5](data:image/png;base64,AA) [docs](https://example.com/?a=1&b) [top](#Main)\n\n"
        "| a |\n|--:|\n| `<b>` |\n\n```x rail\ncode\n```"
    )

    tags = {"h3", "p", "strong", "a", "table", "thead", "tbody", "tr", "th", "td", "code", "pre"}
    assert set(re.findall(r"<(\w+)", page)) == tags
    assert set(re.findall(r' (\w+)="', page)) == {"id", "href", "rel", "target"}
    assert re.findall(r'(?:href|id)="(.*?)"', page) == ["readme-main", "https://example.com/?a=1&amp;b", "#readme-main"]
    assert page.count("</a>") == 2


def test_a_readme_that_would_expand_without_end_is_shown_as_text(monkeypatch):
    assert readme.render(f"[a]: https://example.com/{'x' * 1900}\n\n" + "[a] " * 3000).startswith("<pre>")
    monkeypatch.setattr(readme, "MAX_SECONDS", 0.05)
    assert readme.render(("|a" * 250 + "\n" + "|-" * 250 + "\n" + "<\n" * 250 + "\n") * 500).startswith("<pre>|a")


def test_a_chart_page_says_what_stands_in_the_way(site, logged_in):
    needs = [{"name": "cache", "version": "1.x", "repository": "https://me:hunter2@example.com"}]
    offer(site, chart(dependencies=needs, files={"values.schema.json": "{"}), deprecated=True)
    register(site)
    operator = logged_in("operator")
    site.is_down = True
    assert "Cannot reach" in operator.get("/charts/main/shop").text
    site.is_down = False

    page, shown = operator.get("/charts/main/shop").text, operator.get(f"{CHARTS}/main/shop").json()

    for part in ("missing from its charts/ folder: cache", "is deprecated", "values.schema.json is not JSON"):
        assert part in page
    assert "Install…" not in page
    assert (shown["deprecated"], shown["dependencies"][0]["included"], "hunter2" in str(shown)) == (True, False, False)
    assert operator.get("/charts/main/shop?version=2").status_code == 404


@pytest.mark.django_db(transaction=True)
def test_uploads_are_installable_by_name_until_deleted(with_token):
    admin, first = with_token("admin"), chart(version="1.9.0")

    for _ in range(2):  # as `curl --data-binary` sends it
        assert admin.post(UPLOADS, first, "application/x-www-form-urlencoded").status_code == 201
    answer = admin.post(UPLOADS, {"chart": SimpleUploadedFile("a.tgz", chart(version="1.10.0+b"))})

    assert answer.json() == {"chart": "uploads/shop", "name": "shop", "version": "1.10.0+b"}
    assert list(ChartArchive.objects.values_list("expires_at", flat=True)) == [None, None]
    assert fetched("uploads/shop").version == "1.10.0+b"
    assert admin.get("/api/v1/repositories").json()["count"] == 0
    assert admin.delete(f"{UPLOADS}/shop/1.10.0+b").status_code == 204
    assert fetched("uploads/shop").version == "1.9.0"
    assert [admin.delete(f"{UPLOADS}/shop/1.9.0").status_code for _ in range(2)] == [204, 404]
    assert admin.get(CHARTS).json()["count"] == 0
    assert all(archives.find(digest) for digest in ChartArchive.objects.values_list("digest", flat=True))
    assert AuditEntry.objects.filter(action__startswith="chart.").count() == 4


@pytest.mark.django_db(transaction=True)
def test_bad_uploads_name_their_cause(with_token):
    admin, operator = with_token("admin"), with_token("operator")
    uploads.add(ADMIN, chart())
    refusals = [
        (b"", 422, "is empty"),
        (b"PK\x03\x04", 422, "not compressed with gzip"),
        (chart(version="latest"), 422, "needs a `version`"),
        (chart("a b"), 422, "needs a `name`"),
        (chart(files={"Chart.yaml": "name: [a"}), 422, "Chart.yaml, line 2"),
        (chart("common", type="library"), 422, "is a library chart"),
        (chart(version="v1.0.0"), 409, "uploaded before"),
    ]
    for archive, status, cause in refusals:
        answer = admin.post(UPLOADS, archive, "application/gzip")
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text
    assert "exactly one file" in admin.post(UPLOADS, {"archive": "text"}).json()["detail"]
    assert admin.generic("POST", UPLOADS, b"x", "multipart/form-data").status_code == 400
    assert operator.post(UPLOADS, chart("mine"), "application/gzip").status_code == 403
    assert operator.delete(f"{UPLOADS}/shop/1.0.0").status_code == 403
    assert ChartArchive.objects.filter(expires_at=None).count() == 1


def test_newer_versions_come_only_from_where_a_release_could_have_come(db, django_assert_num_queries):
    listed("main", "shop", "2.0.0-rc.10", "2.0.0-rc.9", "v1.10", "1.9.0", "1.0")
    listed("unrelated", "shop", "9.0.0", "8.0.0")
    expected = {
        ("1.9.0", ""): ("v1.10", "main/shop"),
        ("v1.0", "removed"): ("v1.10", "main/shop"),
        ("1.5.0", "main"): ("v1.10", "main/shop"),
        ("1.9.0", "unrelated"): ("9.0.0", "unrelated/shop"),
        ("2.0.0-rc.9", ""): ("2.0.0-rc.10", "main/shop"),
        ("1.5.0", ""): ("", ""),
        ("1.10.0+other", "main"): ("", ""),
        ("", "main"): ("", ""),
    }
    releases = [Release(chart="shop", chart_version=version, repository=origin) for version, origin in expected]

    with django_assert_num_queries(1):
        newer.annotate(releases)

    assert [(each.newer_version, each.newer_chart) for each in releases] == list(expected.values())
