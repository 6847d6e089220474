"""Registries that count pulls, or allow less than everything. Each is Debian's docker-registry behind a front."""

import json
import re
import shutil
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection

import pytest
from django.utils import timezone

from project.common.errors import Invalid, Problem
from releases_app.charts import oci_listing, repositories, sources, upkeep
from releases_app.charts.models import KnownManifest, Repository
from tests.releases_app.charts.support import ADMIN, SHOP, fetched, register
from tests.support.chart_servers import CREDENTIALS, OciRegistry, helm
from tests.support.receivers import Receiver

pytestmark = pytest.mark.django_db

DENIED, THROTTLED = "listing is not for this account", "You have reached your pull rate limit"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


class Front(Receiver):
    """Passes requests on, except those that `refuse` has matched."""

    def __init__(self, registry):
        super().__init__()
        self._behind, self.refusals, self.answered, self.dropped_header = registry.host, {}, [], ""
        self.url = f"oci://127.0.0.1:{self.server_port}/charts"
        self.settings = {**registry.settings, "url": self.url}

    def refuse(self, pattern, status, message="", **headers):
        self.refusals[pattern] = (status, json.dumps({"errors": [{"message": message}]}).encode(), headers)

    def pulls(self):
        """As Docker Hub counts them, since the last call."""
        answered, self.answered = self.answered, []
        return sum(status == 200 and bool(re.match("GET .*/manifests/", line)) for line, status in answered)

    def respond(self, request, body):
        line = f"{request.command} {request.path}"
        if not (answer := next((each for pattern, each in self.refusals.items() if re.search(pattern, line)), None)):
            with closing(HTTPConnection(self._behind)) as registry:
                registry.request(request.command, request.path, headers=dict(request.headers))
                got = registry.getresponse()
                headers = {name: value for name, value in got.getheaders() if name != self.dropped_header}
                answer = (got.status, got.read(), headers)
        status, content, headers = answer
        self.answered.append((line, status))
        request.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(b"" if request.command == "HEAD" else content)


@pytest.fixture
def front(registry):
    with Front(registry) as running:
        yield running


def refreshed():
    return repositories.refresh(ADMIN, "main")


def push_an_image(registry, name):
    """A manifest like a chart's, with an image's configuration."""
    stored = registry.folder / "storage/docker/registry/v2/repositories/charts"
    shutil.copytree(stored / "shop" / "_layers", stored / name / "_layers")
    with closing(HTTPConnection(registry.host)) as http:
        http.request("GET", "/v2/charts/shop/manifests/1.0.0", headers={"Accept": MANIFEST})
        manifest = json.load(http.getresponse())
        manifest["config"]["mediaType"] = "application/vnd.oci.image.config.v1+json"
        http.request("PUT", f"/v2/charts/{name}/manifests/1.0.0", json.dumps(manifest), {"Content-Type": MANIFEST})
        assert http.getresponse().status == 201


def test_only_a_new_manifest_costs_a_pull(tmp_path):
    with OciRegistry(tmp_path, auth=None) as registry, Front(registry) as front:
        registry.publish(SHOP, "1.0.0", "1.1.0")
        push_an_image(registry, "image")
        assert (register(front).chart_count, front.pulls()) == (1, 2)
        assert (fetched("main/shop").version, front.pulls()) == ("1.1.0", 0)
        assert (fetched("main/shop", "1.0.0").version, front.pulls()) == ("1.0.0", 1)

        assert [(refreshed().status, front.pulls()) for _ in range(2)] == [("ready", 0)] * 2

        registry.publish({**SHOP, "values.yaml": "greeting: moin"}, "1.0.0")
        assert [(refreshed().status, front.pulls()) for _ in range(2)] == [("ready", 1), ("ready", 0)]
        assert (fetched("main/shop", "1.0.0").values_text, front.pulls()) == ("greeting: moin", 0)
        assert KnownManifest.objects.count() == 3


def test_a_refresh_that_fails_has_not_pulled_in_vain(front):
    front.refuse("/blobs/", 503)
    assert (register(front).status, front.pulls()) == ("failing", 1)
    front.refusals.clear()

    assert (refreshed().status, front.pulls()) == ("ready", 0)


@pytest.mark.parametrize("lack", ["HEAD", "Docker-Content-Digest"])
def test_a_registry_that_tells_nothing_to_head_still_works(front, lack):
    front.refuse(f"^{lack} ", 405)
    front.dropped_header = lack

    assert (register(front).chart_count, fetched("main/shop", "1.9.0").version) == (1, "1.9.0")


def test_a_used_up_quota_is_quoted_and_left_alone(front):
    front.refuse("/manifests/", 429, THROTTLED, **{"Retry-After": "7200"})

    repository = register(front, chart_names=["shop", "tools"])

    assert f"answered 429: {THROTTLED}." in repository.error
    assert not [line for line, _ in front.answered if "tools" in line]
    assert round((repository.retry_at - repository.tried_at) / timedelta(hours=1)) == 2
    Repository.objects.update(tried_at=timezone.now() - timedelta(minutes=61))
    assert upkeep.due() == set()


def test_failures_are_retried_ever_more_slowly_until_one_succeeds(front):
    def minutes_to_retry():
        with pytest.raises(Problem, match="503"):
            refreshed()
        return round((Repository.objects.get(name="main").retry_at - timezone.now()) / timedelta(minutes=1))

    register(front)
    front.refuse("", 503)
    assert [minutes_to_retry() for _ in range(6)] == [5, 10, 20, 40, 60, 60]
    assert upkeep.due() == set()
    Repository.objects.update(retry_at=timezone.now())
    assert upkeep.due() == {"main"}

    front.refusals.clear()
    assert (refreshed().retry_at, upkeep.due()) == (None, set())
    front.refuse("", 503)
    assert minutes_to_retry() == 5


@pytest.mark.parametrize("status", [401, 403, 404, 405, 500])
def test_an_exact_version_needs_no_list_of_tags(front, status, tmp_path):
    front.refuse("/tags/list|_catalog", status, DENIED)
    login = [f"--{name}={value}" for name, value in CREDENTIALS.items()]
    helm("pull", f"{front.url}/shop", "--version=1.9.0", "--plain-http", f"--destination={tmp_path}", *login)
    register(front, chart_names=["shop"])

    for chart in ("main/shop", f"{front.url}/shop"):
        found = [fetched(chart, asked, ADMIN).version for asked in ("v1.9.0", "1.10.0+build.5")]
        assert found == ["1.9.0", "1.10.0+build.5"]
        with pytest.raises(Invalid, match=r"has no version 7\.0\.0"):
            fetched(chart, "7.0.0", ADMIN)
        with pytest.raises(Problem, match=DENIED):  # the newest that was asked for need not be the newest
            fetched(chart, "", ADMIN)


def test_versions_that_were_asked_for_stay_listed_and_a_wrong_login_is_still_an_error(front):
    front.refuse("/tags/list", 403, DENIED)
    repository = register(front)
    assert (repository.status, "name an exact one" in repository.warning) == ("ready", True)
    fetched("main/shop", "1.9.0")
    front.pulls()

    assert (DENIED in refreshed().warning, sources.versions("main", "shop"), front.pulls()) == (True, ["1.9.0"], 0)
    assert "Check the credentials" in register(front, "wrong", password="wrong", chart_names=["shop"]).error

    front.refusals.clear()
    assert (fetched("main/shop").version, refreshed().warning) == ("1.10.0+build.5", "")


def test_a_cache_that_lists_only_what_it_holds_serves_the_rest(front):
    front.refusals["/tags/list"] = (200, b'{"tags": ["1.9.0"]}', {})
    register(front)

    assert fetched("main/shop", "1.10.0+build.5").version == "1.10.0+build.5"
    refreshed()
    assert sources.versions("main", "shop") == ["1.10.0+build.5", "1.9.0"]


def test_a_catalogue_that_is_too_long_leaves_the_charts_that_are_asked_for(tmp_path):
    with OciRegistry(tmp_path, auth=None, catalog={"maxentries": 1}) as registry:
        registry.publish(SHOP, "1.0.0")
        for number in range(101):
            (tmp_path / f"storage/docker/registry/v2/repositories/apps/a{number}/_layers").mkdir(parents=True)

        repository = register(registry)
        assert repository.status == "ready"
        assert re.search("more than 100 pages. Name its charts", repository.warning)
        assert (fetched("main/shop").version, refreshed().chart_count) == ("1.0.0", 1)


def test_so_does_a_catalogue_with_too_many_names(registry, monkeypatch):
    monkeypatch.setattr(oci_listing, "MAX_CHARTS", 0)

    assert "more than 0 names. Name its charts" in register(registry).warning
    assert fetched("main/shop", "1.9.0").version == "1.9.0"
