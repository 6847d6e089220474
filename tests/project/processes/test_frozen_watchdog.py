import os
import signal
from pathlib import Path

import psutil
import pytest

from project.processes import children
from tests.support.processes import is_gone
from tests.support.waiting import eventually


class Renewed(children.Unconditional):
    def valid_until(self):
        return super().valid_until() - 57


@pytest.mark.slow
@pytest.mark.parametrize("is_kept", [False, True])
def test_the_kernel_ends_a_family_whose_watchdog_is_frozen(monkeypatch, request, is_kept):
    if is_kept:
        request.getfixturevalue("kept_watchdogs")
        children.run(["true"], name="true", permit=Renewed(), timeout=120, env=os.environ)
    monkeypatch.setattr(children, "GRACE_SECONDS", 0)
    family = []

    def freeze(line):
        family.extend(psutil.Process(int(pid)) for pid in line.split())
        eventually(lambda: "pidfd" in " ".join(descriptors_of(family[0])))  # it has begun to watch
        os.kill(family[0].pid, signal.SIGSTOP)
        eventually(lambda: all(map(is_gone, family)))  # as for a frozen worker, nothing here can help

    with pytest.raises(children.Killed):
        command = ["sh", "-c", "sleep 600 & echo $PPID $$ $!; wait"]
        children.run(command, name="sh", permit=Renewed(), timeout=120, env=os.environ, on_line=freeze)
    assert len(family) == 3


def descriptors_of(process):
    return [str(link.readlink()) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
