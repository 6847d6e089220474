"""The image's build fetches Helm and kubectl, in a company's network from its mirror."""

import os
import subprocess
import sys

import pytest

from tests.support.chart_servers import ChartRepository
from tests.support.server import REPOSITORY


@pytest.mark.slow
def test_programs_are_asked_of_the_mirror_that_conda_would_use(tmp_path):
    with ChartRepository(tmp_path / "empty") as mirror:
        folders = dict.fromkeys(("XDG_CACHE_HOME", "QUARTERDECK_TOOLS_DIR"), str(tmp_path))
        environment = {**os.environ, **folders, "CONDA_CHANNEL_ALIAS": f"{mirror.url}/conda"}
        command = [sys.executable, "-m", "project.processes.tools", "kubectl"]
        ended = subprocess.run(command, env=environment, cwd=REPOSITORY, capture_output=True, text=True, timeout=120)
    assert {path.rsplit("/", 2)[0] for path, _ in mirror.requests} == {"/conda/conda-forge"}
    assert "Could not fetch kubectl" in ended.stderr and mirror.url in ended.stderr
