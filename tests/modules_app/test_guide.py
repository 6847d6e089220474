import re
import shutil
import subprocess
import sys

import pytest

from tests.modules_app.support import loading
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed.")


def test_the_module_in_the_manual_works_as_written(platform, cluster):
    def is_current():
        report = (cluster.config_map(platform.namespace, "census-report") or {}).get("report")
        return report == f"Namespaces: {len(cluster.api.items('/api/v1/namespaces'))}"

    def run(command):
        arguments = command.replace("examples/", f"{platform.folder}/").split()
        done = subprocess.run([sys.executable, *arguments], cwd=REPOSITORY, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    guide = (REPOSITORY / "docs/getting-started/first-module.md").read_text()
    commands = re.findall(r"(?m)^python (.+)", guide)
    written, validated, tested = map(run, commands)
    assert re.findall(r"(?m)^  python (.+)", written.replace(str(platform.folder), "examples")) == commands[1:]
    assert "0 errors and 0 warnings" in validated and "1 passed" in tested
    platform.start()
    eventually(is_current)
    cluster.kubectl("create", "namespace", f"{platform.namespace}-more")
    eventually(is_current)

    with loading(platform.api):
        (platform.folder / "modules/050-census/hooks/count.py").unlink()
        platform.write(dict(re.findall(r"(?ms)^`examples/(\S+)`:\n\n```\w+\n(.*?)```", guide)))
    cluster.kubectl("create", "namespace", f"{platform.namespace}-still-more")
    eventually(is_current)
