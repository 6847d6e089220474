"""Starts Helm, for pyhelm3.

pyhelm3 composes each command line and reads the answer. Its way of starting Helm is replaced: that goes through a
shell, cannot be cancelled and garbles emoji. Its `Client` is not used, since its models reject charts that Helm
accepts, and do so after the upgrade has happened.
"""

import json
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyhelm3
from django.conf import settings

from project.common import yaml
from project.common.trees import Tree
from project.processes import children
from releases_app.helm import binary
from releases_app.helm.failures import HelmFailed

PREVIEW_TIMEOUT = 90


class Command(pyhelm3.Command):  # type: ignore[misc]
    """One run of Helm. `add` goes after the arguments that pyhelm3 composes."""

    def __init__(
        self,
        environment: Mapping[str, str],
        add: Sequence[str] = (),
        *,
        limit: float = PREVIEW_TIMEOUT,
        phase_seconds: float | None = None,
        permit: children.Permit | None = None,
        log: Callable[[str], None] = lambda line: None,
    ) -> None:
        self.timeout = f"{phase_seconds or settings.HELM_TIMEOUT:f}s"
        # Helm would prune the oldest records, good or not. `store.surplus` chooses instead.
        super().__init__(default_timeout=self.timeout, history_max_revisions=0)
        self._environment = {**children.inherited_environment(), **environment, "HELM_DEBUG": "false"}
        self._add, self._limit, self._permit, self._log = add, limit, permit or children.Unconditional(), log
        self.stdout = b""

    async def run(self, command: list[Any], input: bytes | None = None) -> bytes:
        arguments = [*(str(argument) for argument in command if argument != "--install"), *self._add]
        self._log(f"$ helm {' '.join(each for each in arguments if not each.startswith('--api-versions='))}")
        finished = children.run(
            [binary.find()[0], *arguments],
            name="Helm",
            permit=self._permit,
            timeout=self._limit,
            env=self._environment,
            stdin=yaml.as_json(json.loads(input)).encode() if input else b"",
        )
        if finished.exit_code:
            raise HelmFailed(finished)
        if warnings := finished.stderr.decode(errors="replace").strip():
            self._log(warnings)
        self.stdout = finished.stdout
        return self.stdout

    async def install(self, name: str, chart: Path, values: Tree, *, namespace: str) -> Any:
        """pyhelm3 has only `upgrade --install`. After an interrupted install, that would skip the install hooks."""
        command = ["install", name, chart, f"--namespace={namespace}", f"--timeout={self.timeout}"]
        return json.loads(await self.run([*command, "--output=json", "--values=-"], json.dumps(values).encode()))


def finish(call: Coroutine[Any, Any, Any]) -> Any:
    """`Command.run` never suspends, so no event loop is needed, and Django would refuse queries inside one."""
    try:
        call.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("pyhelm3 awaited something other than Command.run")
