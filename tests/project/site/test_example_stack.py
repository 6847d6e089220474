"""The demo's stack, used as the docs tell it."""

import shutil
import socket
import subprocess

from tests.support.processes import is_gone
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

FILE = "stack/stack.yaml"


def test_it_waits_for_production_outlasts_a_restart_and_can_be_edited(serve, tmp_path):
    shutil.copytree(REPOSITORY / "examples" / "stack", (examples := tmp_path / "examples") / "stack")
    (examples / "modules").mkdir()
    demo = serve("--sandbox", "--examples", examples, QUARTERDECK_SANDBOX_PODS="simulated")

    def ctl(*arguments):
        script = ["bash", "-c", 'source "$0" && quarterdeck ctl "$@"', demo.folder / "data" / "sandbox.env", *arguments]
        ran = subprocess.run(script, cwd=examples, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def releases():
        return sorted((each["cluster"], each["name"], each["revision"]) for each in demo.api.get("/releases")["items"])

    first = eventually(lambda: demo.api.get("/stacks/support"))["operation_id"]
    waiting = demo.api.wait_for(f"/operations/{first}", needs_approval=True)
    assert waiting["question"]["approve"]["label"] == "Roll out to production"
    staged = [("staging", "handbook", 1), ("staging", "help-desk", 1)]
    eventually(lambda: releases() == staged)

    processes, port = demo.processes(), int((demo.folder / "data" / "sandbox-staging" / "port").read_text())
    assert demo.stop() == 0
    eventually(lambda: all(map(is_gone, processes)))
    with socket.create_server(("127.0.0.1", port)):  # so that staging has to move
        demo.start()

    ctl("approve", str(first), "--wait-id", waiting["wait_id"])
    eventually(lambda: releases() == [("default", "handbook", 1), ("default", "help-desk", 1), *staged])
    assert demo.api.wait_for("/stacks/support", in_sync=True)["operation_id"] == first

    (examples / "stack" / "values" / "help-desk.yaml").write_text("headline: Back in an hour\n")
    assert "Back in an hour" in ctl("diff", "-f", FILE)
