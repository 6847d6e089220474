import itertools

import pytest

from tests.releases_app.installations.clickhouse import library

_numbers = itertools.count()


@pytest.fixture(scope="package")
def zookeeper(tmp_path_factory):
    with library.zookeeper_in(tmp_path_factory.mktemp("zookeeper")) as block:
        yield block


@pytest.fixture(scope="package")
def servers(zookeeper, tmp_path_factory):
    """Of the current version: `first` and `second` are one shard, and `other` is another."""
    with library.libraries(zookeeper, tmp_path_factory.mktemp("servers")) as started:
        yield started


@pytest.fixture
def own(servers):
    """The name for the test's own database."""
    name = f"db{next(_numbers)}"
    yield name
    for server in servers:
        server.run(f"DROP DATABASE IF EXISTS {name}", {"database_atomic_wait_for_drop_and_detach_synchronously": 0})
