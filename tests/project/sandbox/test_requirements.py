import os
import shutil

import pytest

from project.common.errors import Invalid, Unavailable
from project.sandbox.cluster import Sandbox, missing_for_real_pods


def test_an_unknown_mode_is_refused(tmp_path):
    with pytest.raises(Invalid, match="auto, real or simulated"):
        Sandbox(tmp_path, "docker")


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root is told about missing programs.")
def test_a_busybox_that_needs_libraries_is_named_with_its_package(tmp_path, monkeypatch):
    shutil.copy("/bin/sh", tmp_path / "busybox")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert "a statically linked busybox" in missing_for_real_pods()
    with pytest.raises(Unavailable, match="busybox-static"):
        Sandbox(tmp_path / "sandbox", "real").start()
