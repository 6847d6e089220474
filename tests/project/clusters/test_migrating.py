import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from project.clusters import access
from releases_app.helm.models import ChartArchive
from releases_app.releases.service import queries

FIRST = [("clusters", "0001_initial"), ("releases", "0001_initial")]


def migrate(targets=None):
    executor = MigrationExecutor(connection)
    return executor.migrate(targets or executor.loader.graph.leaf_nodes()).apps


@pytest.fixture
def first_schema(transactional_db):
    yield migrate(FIRST)
    migrate()


def test_rows_from_before_there_were_several_clusters_stay_whole(first_schema):
    seen = {"name": "default", "context": "prod", "server": "https://127.0.0.1:1", "listed_at": timezone.now()}
    summary = {"cluster_id": "default", "namespace": "team", "name": "shop", "revision": 3, "status": "deployed"}
    summary |= {"chart": "shop", "chart_version": "1.0.0", "module": "shop", "updated_at": timezone.now()}
    first_schema.get_model("clusters", "Cluster").objects.create(**seen)
    first_schema.get_model("releases", "Release").objects.create(**summary)
    first_schema.get_model("releases", "Revision").objects.create(**summary, uid="u", resource_version="7")
    first_schema.get_model("releases", "ChartArchive").objects.create(digest="d", content="archive")

    migrate()

    release = queries.get("default", "team", "shop")
    (revision,) = release.history
    assert seen.items() <= vars(access.get("default")).items()
    assert summary.items() <= vars(release).items() and summary.items() <= vars(revision).items()
    assert (release.health, release.stale, revision.resource_version) == ("", False, "")  # to be read again
    assert ChartArchive.objects.get().content == "archive"
