import pytest

from tests.web.conftest import logged_in as logged_in
from tests.web.conftest import with_token as with_token


@pytest.fixture
def scrape(db, settings, with_token):
    settings.CONTROLLERS, viewer = ["installations"], with_token("viewer")
    return lambda **headers: viewer.get("/metrics/clickhouse", headers=headers)
