import pytest

from tests.automation.support import Receiver
from tests.operations.conftest import engine  # noqa: F401
from tests.web.conftest import logged_in, with_token  # noqa: F401


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running
