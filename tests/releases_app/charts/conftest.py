import pytest

from tests.releases_app.charts.support import SHOP
from tests.support.chart_servers import LOGIN, ChartRepository, OciRegistry


@pytest.fixture
def site(db, tmp_path):
    """An empty chart repository that wants a login."""
    with ChartRepository(tmp_path / "site", LOGIN) as running:
        yield running


@pytest.fixture
def elsewhere(tmp_path):
    with ChartRepository(tmp_path / "elsewhere") as running:
        yield running


@pytest.fixture(scope="package")
def registry(tmp_path_factory):
    """Wants a login. Both Helms have pushed to it, and no test may."""
    with OciRegistry(tmp_path_factory.mktemp("registry")) as running:
        running.publish(SHOP, "1.9.0", "2.0.0-rc.1", major=3)
        running.publish(SHOP, "1.10.0+build.5", major=4)
        yield running
