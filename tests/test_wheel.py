"""The wheel works with nothing of the checkout beside it."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from tests.support.server import REPOSITORY, Server


@pytest.mark.slow
def test_the_installed_command_serves_pages_static_files_and_a_sandbox(tmp_path):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", REPOSITORY)  # by way of the sdist
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    (wheel,) = tmp_path.glob("dist/*.whl")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-deps", "--no-index", wheel)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    Path(packages, "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    program = [tmp_path / "venv/bin/quarterdeck"]
    with Server(tmp_path, ["--sandbox"], {"QUARTERDECK_SANDBOX_PODS": "simulated"}, program) as server:
        assert server.api.wait_for("/clusters/default", status="connected")["is_sandbox"]
        with httpx.Client(base_url=server.url, trust_env=False) as http:
            http.get("/login")
            form = {"username": "admin", "password": server.password}
            csrf = {"X-CSRFToken": http.cookies["quarterdeck_csrf"]}
            page = http.post("/login", data=form, headers=csrf, follow_redirects=True).text
            assert "Pods are simulated" in page
            assets = set(re.findall(r'"(/static/[^"#]+)', page))
            assert len(assets) > 5
            assert {http.get(asset).status_code for asset in assets} == {200}
