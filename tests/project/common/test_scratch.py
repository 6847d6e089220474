import subprocess
import sys
import tempfile
from pathlib import Path

from project.common import scratch
from tests.support.server import REPOSITORY

HOLDER = """
from project.common import scratch
with scratch.folder() as folder:
    (folder / "values.json").write_text("{}")
    print(folder, flush=True)
    input()
"""


def test_a_folder_is_swept_only_once_its_process_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (foreign := tmp_path / "quarterdeck-data").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=REPOSITORY, text=True, **pipes) as holder:
        theirs = Path(holder.stdout.readline().strip())
        scratch.sweep()
        assert (theirs / "values.json").exists()
        holder.kill()

    with scratch.folder() as ours:
        scratch.sweep()
        assert set(tmp_path.iterdir()) == {foreign, ours}
        assert ours.stat().st_mode & 0o777 == 0o700
    assert list(tmp_path.iterdir()) == [foreign]
