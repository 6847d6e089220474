import re
import shutil

import pytest

from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed.")


def test_the_module_in_the_manual_works_as_written(platform, cluster):
    def is_current():
        report = (cluster.config_map(platform.namespace, "census") or {}).get("report")
        return report == f"Namespaces: {len(cluster.api.items('/api/v1/namespaces'))}"

    guide = (REPOSITORY / "docs/getting-started/first-module.md").read_text()
    files = dict(re.findall(r"^`examples/(\S+)`[^\n]*\n\n```\w+\n(.*?)```", guide, re.DOTALL | re.MULTILINE))
    assert len(files) == 3
    platform.start(files)
    eventually(is_current)
    cluster.kubectl("create", "namespace", f"{platform.namespace}-more")
    eventually(is_current)
