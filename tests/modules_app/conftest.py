import pytest

from tests.modules_app.support import Platform


@pytest.fixture
def platform(tmp_path, cluster, namespace, serve):
    return Platform(tmp_path, cluster, namespace, serve)
