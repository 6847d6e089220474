import pytest


@pytest.fixture
def scrape(db, settings, with_token):
    settings.CONTROLLERS, viewer = ["installations"], with_token("viewer")
    return lambda **headers: viewer.get("/metrics/clickhouse", headers=headers)
