"""The examples' stack. A second sandbox is its staging cluster, and the first one stands for production."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from django.conf import settings

from project.accounts.roles import COMMAND_LINE
from project.administration import clusters
from project.clusters import access, kubeconfigs, observing
from project.clusters.models import DEFAULT, Cluster, Credentials
from project.common.errors import Problem
from project.sandbox.cluster import Sandbox
from project.site import examples
from project.storage.transactions import writing
from releases_app.stacks.models import Rollout, Stack

log = logging.getLogger(__name__)

FILE = Path("stack", "stack.yaml")
STAGING = "staging"


def is_wanted(folder: Path | None) -> bool:
    """A cluster that someone has registered as `staging` is not ours to replace."""
    has_file = folder is not None and (folder / FILE).is_file()
    return has_file and not observing.is_on() and not Cluster.objects.filter(name=STAGING, is_sandbox=False).exists()


@contextmanager
def starting_sandbox(stack: ExitStack) -> Iterator[Sandbox]:
    """It starts while the block runs. The thread has ended afterwards, so the process can fork."""
    sandbox = Sandbox(settings.DATA_DIR / f"sandbox-{STAGING}", "simulated")
    stack.callback(sandbox.stop)
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(sandbox.start)
        yield sandbox
        started.result()


def register(sandbox: Sandbox) -> None:
    """Labels are set only once, so a person may change them."""
    kubeconfig, row = sandbox.kubeconfig.read_text(), Cluster.objects.filter(name=STAGING)
    with writing():
        if not row.exists():
            clusters.register(COMMAND_LINE, STAGING, kubeconfig, labels={"env": "staging"})
            clusters.change(COMMAND_LINE, DEFAULT, labels={"env": "prod", **access.get(DEFAULT).labels})
        # On another port it is still the same cluster, so its unfinished operations may go on.
        row.update(server=sandbox.server, is_sandbox=True, simulated_reason=sandbox.simulated_reason)
        if Credentials.objects.get(cluster=STAGING).kubeconfig != kubeconfigs.rebuild(kubeconfig, "").document:
            clusters.change(COMMAND_LINE, STAGING, kubeconfig=kubeconfig)


def apply_once(folder: Path, address: str) -> None:
    """Through `ctl`, as a person would, and never where its stages might select a real cluster."""
    has_begun = Stack.objects.exists() or Rollout.objects.exclude(operation=None).exists()
    if has_begun or Cluster.objects.filter(is_sandbox=False).exists():
        return
    variables = {"QUARTERDECK_URL": address, "QUARTERDECK_TOKEN_FILE": str(examples.token_file()), "no_proxy": "*"}
    try:
        examples.run("ctl", [*examples.program(), "ctl", "apply", "-f", str(FILE), "--no-wait"], folder, variables)
    except Problem as problem:
        log.error("The example stack is left out: %s", problem)
