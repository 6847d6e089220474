import json

import pytest
from django.utils import timezone

from modules_app.plan import subcharts
from project.common.errors import Problem
from releases_app.charts.models import Repository
from releases_app.helm import archives
from releases_app.helm.models import ChartArchive
from tests.modules_app.support import enabled
from tests.support.chart_servers import ChartRepository, OciRegistry, helm
from tests.support.files import write_files
from tests.support.waiting import eventually

CACHE = {
    "Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0}",
    "templates/map.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }} }
        data: {version: {{ .Chart.Version | quote }} }
    """,
}


def module(name, version, repository):
    needs = {"name": "cache", "version": version, "repository": repository}
    described = {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": [needs]}
    return {f"modules/{name}/Chart.yaml": json.dumps(described), f"modules/{name}/.helmignore": "*.tgz\n*.lock\n"}


def test_dependencies_are_fetched_once_and_change_only_with_the_files(platform, cluster, tmp_path):
    def versions():
        return [(cluster.config_map(platform.namespace, name) or {}).get("version") for name in ("locked", "ranged")]

    def register():
        platform.api.post("/repositories", {"name": "main", **site.settings}, 201)

    def run_both():
        for name in ("locked", "ranged"):
            run = platform.api.post(f"/modules/{name}/run")
            while newer := platform.api.finished(run)["superseded_by_id"]:  # by that of the restart's converge
                run = {"id": newer}
            platform.api.succeeded(run)

    with ChartRepository(tmp_path / "site") as site:
        site.publish(CACHE, "1.0.0")
        platform.write(enabled("locked", "ranged"), module("locked", "^1", site.url), module("ranged", "^1", "@main"))
        own = [f"--repository-{what}={tmp_path / what}" for what in ("config", "cache")]
        helm("dependency", "update", tmp_path / "modules/locked", *own)
        (tmp_path / "modules/locked/charts/cache-1.0.0.tgz").unlink()
        site.publish(CACHE, "1.1.0")
        platform.start()
        platform.error_of("locked", f"No registered repository has the address {site.url}")
        platform.error_of("ranged", "There is no repository named main")
        register()
        eventually(lambda: versions() == ["1.0.0", "1.1.0"])
        platform.settle()

        site.publish(CACHE, "1.2.0")
        platform.server.stop()
        platform.start()  # with a new database
        register()
        platform.module("locked")
        platform.module("ranged")
        assert (versions(), platform.revisions("ranged")) == (["1.0.0", "1.1.0"], ["deployed"])

        site.is_down = True
        platform.server.stop()
        platform.server.start()
        run_both()
        platform.write(module("locked", "^1.2", site.url), module("ranged", "^1.2", "@main"))
        platform.error_of("locked", "locked/Chart.lock is out of date")
        platform.error_of("ranged", "ranged needs the chart cache ^1.2 from @main. ")
        assert versions() == ["1.0.0", "1.1.0"]
        site.is_down = False
        eventually(lambda: versions() == ["1.0.0", "1.2.0"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [ChartRepository, OciRegistry])
def test_a_declaration_gets_the_same_archive_again_also_with_no_network(db, tmp_path, kind):
    def whole(version):
        write_files(tmp_path, module("web", version, site.url))
        return subcharts.complete(tmp_path / "modules/web", "web", ())

    with kind(tmp_path / "site") as site:
        site.publish(CACHE, "1.0.0")
        Repository.objects.create(name="main", **site.settings)
        previewed = whole("^1")
        assert "is taken at 1.0.0" in previewed.new_choices[0]
        site.publish(CACHE, "1.1.0")
        assert whole("^1") == previewed
        assert "charts/cache-1.1.0/Chart.yaml" in whole("^1.1").chart.files
    assert whole("^1") == previewed
    with pytest.raises(Problem, match=r"web needs the chart cache \^2 from .*127\.0\.0\.1"):
        whole("^2")


def test_a_version_that_was_published_again_does_not_reach_a_release_after_a_lost_database(platform, cluster, tmp_path):
    def start():
        platform.start()
        platform.api.post("/repositories", {"name": "main", **site.settings}, 201)

    with ChartRepository(tmp_path / "site") as site:
        site.publish(CACHE, "1.0.0")
        platform.write(enabled("web"), module("web", "1.0.0", "@main"))
        start()
        eventually(lambda: platform.revisions("web") == ["deployed"])
        platform.server.stop()
        site.publish({**CACHE, "templates/map.yaml": CACHE["templates/map.yaml"].replace("version:", "new:")}, "1.0.0")
        start()

        platform.error_of("web", "Version 1.0.0 was published again")
        assert cluster.config_map(platform.namespace, "web") == {"version": "1.0.0"}


@pytest.mark.slow
def test_only_the_latest_choices_and_their_archives_are_kept(db, tmp_path, monkeypatch):
    monkeypatch.setattr(subcharts, "KEPT_CHOICES", 2)
    with ChartRepository(tmp_path / "site") as site:
        site.publish(CACHE, "1.0.0", "2.0.0", "3.0.0")
        Repository.objects.create(name="main", **site.settings)
        for version in ("^1", "^2", "^1", "^3"):
            write_files(tmp_path, module("web", version, "@main"))
            subcharts.complete(tmp_path / "modules/web", "web", ())
    ChartArchive.objects.update(expires_at=timezone.now())
    archives.prune()
    assert sorted(archives.find(each.digest).version for each in ChartArchive.objects.all()) == ["1.0.0", "3.0.0"]


def test_aliases_and_conditions_work_as_with_helm(platform, cluster, tmp_path):
    named = {**CACHE, "templates/map.yaml": CACHE["templates/map.yaml"].replace(".Release.Name", ".Chart.Name")}
    declared = [
        {"name": "cache", "version": "~1.0", "repository": "alias:main", "alias": "old"},
        {"name": "cache", "version": "~1.1", "repository": "@main", "alias": "new"},
        {"name": "cache", "version": "~1.1", "repository": "@main", "alias": "spare", "condition": "web.spare"},
        {"name": "near", "version": "^3", "repository": "file://../../lib/near"},
    ]
    with ChartRepository(tmp_path / "site") as site:
        site.publish(named, "1.0.0", "1.1.0")
        platform.start(
            {
                "modules/web/Chart.yaml": json.dumps(
                    {"apiVersion": "v2", "name": "web", "version": "1.0.0", "dependencies": declared}
                ),
                "modules/web/values.yaml": "{webEnabled: true, web: {spare: false}}",
                "lib/near/Chart.yaml": "{apiVersion: v2, name: near, version: 3.0.0}",
                "lib/near/templates/map.yaml": named["templates/map.yaml"],
            }
        )
        platform.api.post("/repositories", {"name": "main", **site.settings}, 201)
        platform.module("web")
    found = [cluster.config_map(platform.namespace, name) for name in ("old", "new", "spare", "near")]
    assert [each and each["version"] for each in found] == ["1.0.0", "1.1.0", None, "3.0.0"]
