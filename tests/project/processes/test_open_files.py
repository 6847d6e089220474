import os
import resource

import pytest

from project.processes import children, open_files, warm

PRINT_LIMIT = "import resource; print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])"


@pytest.fixture
def hard_limit(monkeypatch):
    """Of a process that was started with a soft limit of 512, and has raised it."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    monkeypatch.setattr(open_files, "_given", None)
    warm.stop()
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    open_files.raise_limit()
    yield limits[1]
    warm.stop()
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_the_limit_rises_and_programs_keep_the_one_that_was_given(hard_limit, tmp_path, monkeypatch):
    (tmp_path / "limit.py").write_text(f"def rehearse(): pass\ndef main(*_):\n    {PRINT_LIMIT}\n    return 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    options = {"name": "It", "permit": children.Unconditional(), "timeout": 60, "env": os.environ}

    assert resource.getrlimit(resource.RLIMIT_NOFILE) == (hard_limit, hard_limit)
    assert children.run(["sh", "-c", "ulimit -Sn"], **options).stdout == b"512\n"
    assert warm.run(tmp_path, [], preload="limit", **options).stdout == b"512\n"
