import pytest

from project.operations import kinds, worker
from tests.operations.support import Engine


@pytest.fixture
def engine(transactional_db, monkeypatch):
    monkeypatch.setattr(kinds, "_kinds", dict(kinds._kinds))
    monkeypatch.setattr(worker, "membership", worker.Membership())
    return Engine()
