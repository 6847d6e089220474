"""A repository whose address has a query, as a bucket with a shared access signature has."""

import pytest
from django.db import connection

from project.accounts.models import AuditEntry
from project.common.errors import Problem
from releases_app.charts import repositories, sources
from releases_app.charts.models import Repository
from releases_app.helm import offline
from tests.releases_app.charts.support import ADMIN, chart, fetched, offer, register
from tests.support.chart_servers import ChartRepository, helm

SIGNATURE = "n0tF0rY0urEyes"
QUERY = f"sv=2024-11-04&se=2030-01-01T00:00:00Z&sig={SIGNATURE}%2B%2F%3D"
JSON = "application/json"


@pytest.fixture
def bucket(db, tmp_path):
    """Refuses any other query, and quotes it. `asked` has each path with its query."""

    def signed(request):
        path, _, query = request.path.partition("?")
        site.asked.append(request.path)
        if query != site.query:
            return 403, {}, f"<Error><Message>Signature not valid: {query}</Message></Error>".encode()
        return 200, {}, (site.folder / path.rpartition("/")[2]).read_bytes()

    with ChartRepository(tmp_path / "bucket") as site:
        site.query, site.asked, site.address = QUERY, [], f"{site.url}/charts"
        site.routes |= dict.fromkeys(["/charts/index.yaml", "/charts/chart.tgz", "/other/chart.tgz"], signed)
        offer(site, chart())
        yield site


@pytest.mark.parametrize("listed", ["chart.tgz", "chart.tgz?stale=1", "../other/chart.tgz", "/other/chart.tgz"])
def test_the_query_goes_where_helm_sends_it(bucket, listed, tmp_path):
    offer(bucket, chart(), urls=[listed])
    helm("pull", "shop", f"--repo={bucket.address}?{QUERY}", f"--destination={tmp_path}")
    helms, bucket.asked = bucket.asked, []

    register(bucket, url=f"{bucket.address}/?{QUERY}")

    assert (fetched("main/shop").name, bucket.asked) == ("shop", helms)


def test_a_whole_address_gets_it_only_below_the_repository(bucket, elsewhere):
    register(bucket, url=f"{bucket.address}/index.yaml?{QUERY}")
    assert fetched(f"{bucket.address}/chart.tgz", actor=ADMIN).name == "shop"
    elsewhere.routes["/chart.tgz"] = lambda request: (bucket.asked.append(request.path), (404, {}, b""))[1]
    repositories.change(ADMIN, "main", {"pass_credentials": True})

    for listed in (f"{bucket.url}/other/chart.tgz", f"{elsewhere.url}/chart.tgz", f"{elsewhere.url[5:]}/chart.tgz"):
        offer(bucket, chart(), urls=[listed])
        repositories.refresh(ADMIN, "main")
        with pytest.raises(Problem, match="answered 40"):
            fetched("main/shop")
        assert bucket.asked[-1].endswith("/chart.tgz")


@pytest.mark.django_db(transaction=True)
def test_it_is_never_shown_even_when_the_server_quotes_it(bucket, logged_in, with_token, caplog):
    admin, api = logged_in("admin"), with_token("admin")
    added = api.post("/api/v1/repositories", {"name": "main", "url": f"{bucket.address}?{QUERY}"}, JSON)
    assert [added.json()[field] for field in ("url", "has_query", "status")] == [bucket.address, True, "ready"]
    bucket.query = "expired"

    refresh = api.post("/api/v1/repositories/main/refresh")
    pages = [admin.get(path) for path in ("/repositories", "/repositories/main", "/charts/main/shop", "/audit")]

    assert refresh.json()["detail"] == f"{bucket.address}/index.yaml answered 403: Signature not valid: …."
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM catalog_repository")
        stored = [cursor.fetchall(), list(AuditEntry.objects.values())]
    assert SIGNATURE not in str([[each.text for each in (added, refresh, *pages)], stored, caplog.text])


def test_it_stays_with_its_address(bucket):
    def after(**settings):
        repositories.save(ADMIN, "main", settings)
        return Repository.objects.get(name="main").query

    register(bucket, url=f"{bucket.address}?{QUERY}")

    assert [after(), after(url=f"{bucket.address}/")] == [QUERY, QUERY]
    assert [after(url=f"{bucket.address}?new"), after(url=f"{bucket.address}?")] == ["new", None]
    assert [after(url=f"{bucket.address}?new"), after(url=f"{bucket.url}/other")] == ["new", None]


def test_a_signed_archive_that_is_refused_is_not_handed_to_helm(bucket, monkeypatch):
    monkeypatch.setattr(offline, "pull", lambda *_, **__: pytest.fail("The signature was on a command line."))

    with pytest.raises(Problem, match=r"chart\.tgz answered 403: Signature not valid: …"):
        sources.fetch(ADMIN, f"{bucket.address}/chart.tgz?sig={SIGNATURE}", "")
