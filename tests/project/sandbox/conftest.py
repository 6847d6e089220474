import pytest


@pytest.fixture(scope="session")
def new_directory(tmp_path_factory):
    """Makes paths that have spaces and are too long for a Unix socket."""
    return lambda: tmp_path_factory.mktemp("cluster") / ("a long name " * 10).strip() / "sandbox"


@pytest.fixture
def directory(new_directory):
    return new_directory()
