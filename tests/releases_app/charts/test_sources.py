"""Fetching from a Helm repository and from an archive's URL."""

from datetime import timedelta

import pytest
from django.utils import timezone

from project.common.errors import Forbidden, Invalid, Problem, TooLarge
from releases_app.charts import repositories, sources
from releases_app.helm import archives
from releases_app.helm.models import ChartArchive
from tests.releases_app.charts.support import ADMIN, OPERATOR, SHOP, VIEWER, chart, fetched, offer, register
from tests.support.chart_servers import LOGIN, basic


@pytest.mark.parametrize("major", [3, 4])
def test_versions_come_from_the_index_that_helm_wrote(site, major):
    site.major = major
    site.publish(SHOP, "1.9.0", "v1.10.0", "2.0.0-rc.1")
    register(site)

    assert sources.versions("main", "shop") == ["2.0.0-rc.1", "v1.10.0", "1.9.0"]
    assert (sources.offering("shop"), sources.offering("other"), sources.versions("main", "other")) == (
        ["main"],
        [],
        [],
    )
    found = [fetched("main/shop", asked).version for asked in ("", "1.10.0", " v1.9.0 ", "2.0.0-rc.1")]
    assert found == ["v1.10.0", "v1.10.0", "1.9.0", "2.0.0-rc.1"]


def test_a_kept_version_needs_no_network_and_others_fail_as_passing_trouble(site):
    site.publish(SHOP, "1.0.0", "1.1.0")
    register(site)
    first = sources.fetch(OPERATOR, "main/shop", "1.0.0")
    site.is_down, site.requests = True, []

    assert (sources.fetch(OPERATOR, "main/shop", "1.0.0"), first.repository, site.requests) == (first, "main", [])
    for version in ("1.1.0", "9.0.0"):
        with pytest.raises(Problem, match="Cannot reach") as raised:
            fetched("main/shop", version)
        assert raised.value.transient


def test_an_unlisted_version_causes_one_refresh(site):
    offer(site, chart())
    register(site)
    fetched("main/shop")
    offer(site, chart(version="1.1.0"), version="1.1.0")

    assert fetched("main/shop", "1.1.0").version == "1.1.0"
    site.requests.clear()
    assert fetched("main/shop", "1.0.0").version == "1.0.0"  # dropped from the index, but kept
    with pytest.raises(Invalid, match=r"no version 3\.0\.0\. Its newest: 1\.1\.0"):
        fetched("main/shop", "3.0.0")
    assert [path for path, _ in site.requests] == ["/index.yaml"]


def test_a_version_that_was_published_again_is_downloaded_again(site):
    offer(site, chart(description="first"))
    register(site)
    offer(site, chart(description="second"))
    assert fetched("main/shop").fact("description") == "second"

    offer(site, chart(description="third"))
    repositories.refresh(ADMIN, "main")
    assert fetched("main/shop").fact("description") == "third"


@pytest.mark.parametrize(
    ("archive", "entry", "cause"),
    [
        (chart(), {"digest": "a" * 64}, "promises aaaaaaaaaaaa"),
        (chart("other"), {}, "holds the chart 'other', not shop"),
        (chart(version="1.0.1"), {}, "has version 1.0.1, not 1.0.0"),
        (b"<html>", {}, "not a chart archive"),
        (chart(), {"urls": ["file:///chart.tgz"]}, "must be an address that starts with"),
        (chart(), {"urls": ["http://[broken"]}, "not a valid address"),
        (chart(), {"urls": ["gone.tgz?signature=hush"]}, r"gone\.tgz answered 404"),
        (chart(version="1.0.0-a"), {"version": "1.0.0-a"}, "no stable version"),
    ],
    ids=["digest", "name", "version", "html", "scheme", "address", "missing", "pre-release"],
)
def test_what_is_not_the_chart_asked_for_is_refused_and_not_kept(site, archive, entry, cause):
    offer(site, archive, **entry)
    register(site)

    with pytest.raises(Problem, match=cause) as raised:
        fetched("main/shop")

    assert (raised.value.status, raised.value.transient, ChartArchive.objects.count()) == (422, False, 0)


def test_bad_requests_name_their_cause(site):
    refusals = [
        (ADMIN, "/etc/charts/shop", "", Invalid, "must be the URL of a chart archive"),
        (ADMIN, "shop", "", Invalid, "repository/name"),
        (ADMIN, "nowhere/shop", "", Invalid, "no repository named nowhere"),
        (ADMIN, "main/shop", "^1.0", Invalid, "one exact version"),
        (ADMIN, site.url.replace("//", "//me:pw@"), "", Invalid, "must not hold a user name"),
        (OPERATOR, site.url, "", Forbidden, "admin role"),
        (VIEWER, "main/shop", "", Forbidden, "planner role"),
    ]
    for actor, name, version, kind, cause in refusals:
        with pytest.raises(kind, match=cause):
            sources.fetch(actor, name, version)
    assert site.requests == []


def test_credentials_reach_another_host_only_if_the_admin_chose_so(site, elsewhere):
    offer(elsewhere, archive := chart())
    offer(site, archive, urls=[f"{elsewhere.url}/chart.tgz"])
    elsewhere.login = LOGIN
    register(site)

    with pytest.raises(Problem, match="pass_credentials"):
        fetched("main/shop")
    repositories.change(ADMIN, "main", {"pass_credentials": True})

    assert fetched("main/shop").name == "shop"
    assert [login for _, login in elsewhere.requests] == [None, basic(LOGIN)]


def test_a_redirect_carries_neither_the_login_nor_one_from_netrc(site, elsewhere, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ambient password ambient")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    offer(site, archive := chart())
    site.routes["/chart.tgz"] = lambda request: (302, {"Location": f"{elsewhere.url}/blob"}, b"moved")
    elsewhere.routes["/blob"] = lambda request: (200, {"Content-Encoding": "gzip"}, archive)  # as some buckets do
    register(site)

    assert fetched("main/shop").name == fetched(f"{elsewhere.url}/blob", actor=ADMIN).name == "shop"
    assert elsewhere.requests == [("/blob", None)] * 2


def test_a_repository_lends_its_login_only_to_addresses_below_it(site):
    for folder in ("team", "team-b"):
        (site.folder / folder).mkdir()
        (site.folder / folder / "shop.tgz").write_bytes(chart())
    register(site, url=f"{site.url}/team")

    assert sources.fetch(ADMIN, f"{site.url}/team/shop.tgz", "v1.0.0").repository == "main"
    with pytest.raises(Problem, match="401"):
        sources.fetch(ADMIN, f"{site.url}/team-b/shop.tgz", "")


def test_an_address_is_read_afresh_and_its_copy_serves_while_it_is_down(db, elsewhere):
    url = f"{elsewhere.url}/chart.tgz"
    for description in ("first", "second"):
        offer(elsewhere, chart(description=description))
        assert fetched(url, "1.0.0", ADMIN).fact("description") == description
    elsewhere.is_down = True

    assert fetched(url, "1.0.0", ADMIN).fact("description") == "second"


def test_an_oversized_download_is_refused(site):
    offer(site, bytes((20 << 20) + 1))
    register(site)

    with pytest.raises(TooLarge, match="20 MiB"):
        fetched("main/shop")


def test_only_archives_that_nobody_pinned_or_looked_at_again_are_pruned(site):
    offer(site, chart())
    register(site)
    both = [chart("pinned"), chart("renewed")]
    pinned, renewed = map(archives.keep, both)
    forgotten = sources.fetch(OPERATOR, "main/shop", "").digest
    ChartArchive.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    archives.pin(pinned)
    for archive in both:
        archives.keep(archive)

    archives.prune()

    assert archives.find(forgotten) is None
    assert ChartArchive.objects.get(digest=pinned).expires_at is None
    assert ChartArchive.objects.get(digest=renewed).expires_at > timezone.now() + timedelta(days=1)
    assert fetched("main/shop").name == "shop"
