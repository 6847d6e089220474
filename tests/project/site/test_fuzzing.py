import subprocess

import pytest

from project.sandbox.cluster import missing_for_real_pods
from tests.project.site import fuzzing
from tests.support.server import REPOSITORY


@pytest.mark.slow
def test_generated_requests_cause_no_internal_error(tmp_path):
    if missing := missing_for_real_pods():  # which needs a network namespace too
        pytest.skip(missing)
    options = ["--phases", "fuzzing", "--max-examples", "2", "--seed", "1", "--generation-database", "none"]
    command = fuzzing.command(tmp_path, *options, "--no-shrink")
    ended = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert ended.returncode == 0, ended.stdout
