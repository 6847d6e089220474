import pytest

from project.processes import watchdogs


@pytest.fixture
def kept_watchdogs(monkeypatch):
    """As in a worker or the web process."""
    monkeypatch.setattr(watchdogs, "_idle", idle := [])
    yield idle
    for each in idle.copy():
        each.end()
