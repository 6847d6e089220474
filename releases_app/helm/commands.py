"""Helm's commands, through pyhelm3.

pyhelm3 composes each command line and reads the answer. Its way of starting Helm is replaced: that goes through a
shell, cannot be cancelled and garbles emoji. Its `Client` is not used, since its models reject charts that Helm
accepts, and do so after the upgrade has happened.
"""

import json
import os
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyhelm3
from django.conf import settings

from project.clusters import access
from project.common import scratch
from project.common.errors import OnlyObserving, Problem, TooLarge
from project.common.trees import Tree
from project.processes import children
from releases_app.helm import binary, charts

PREVIEW_TIMEOUT = 90
# Helm's timeout holds for each of its phases apart: hooks before, applying, hooks after.
CHANGE_TIMEOUT = 3 * settings.HELM_TIMEOUT + 60
# Clients fall back on the pod's service account unless its variables are empty too.
NO_CLUSTER = {
    "KUBECONFIG": os.devnull,
    **dict.fromkeys(("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"), ""),
    **dict.fromkeys(("HELM_KUBEAPISERVER", "HELM_KUBECONTEXT", "HELM_KUBETOKEN"), ""),
}

_PASSING_TROUBLE = re.compile(
    r"cluster unreachable|connection refused|connection reset|connection lost|i/o timeout|unexpected EOF|etcdserver:"
    r"|TLS handshake timeout|too many requests|apiserver is shutting down|another operation .* is in progress"
    r"|the server is currently unable",
    re.IGNORECASE,
)
# A chart's own faults, whatever words they quote. An unclosed `if` is an "unexpected EOF" too.
_CHART_TROUBLE = re.compile(r"(parse|execution) error (at|in) \(|YAML parse error|values don't meet the specifications")
# Helm reads JSON with a YAML parser, which refuses or folds these unless they are escaped.
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class HelmFailed(Problem):
    code = "helm-failed"
    title = "Helm failed"

    def __init__(self, finished: children.Finished) -> None:
        stderr = finished.stderr.decode(errors="replace").strip()
        message = re.split(r"(?m)^Error: ", stderr, maxsplit=1)[-1].removeprefix("UPGRADE FAILED: ")
        message = message.replace("Use --debug flag to render out invalid YAML", "").strip()
        super().__init__(
            f"Helm failed: {message}" if message and finished.exit_code > 0 else f"Helm {finished.ending}."
        )
        passing = _PASSING_TROUBLE.search(message) and not _CHART_TROUBLE.search(message)
        self.transient = finished.exit_code < 0 or bool(passing)


@dataclass(frozen=True)
class Rendering:
    manifest: str
    hooks: Sequence[Tree] = ()


@dataclass(frozen=True)
class Deployment:
    """What a release is to become."""

    chart: Path
    values: Tree
    may_install: bool = False
    take_ownership: bool = False
    force_conflicts: bool = False
    skip_crds: bool = False


class _Command(pyhelm3.Command):  # type: ignore[misc]
    def __init__(self, start: Callable[[list[str], bytes], bytes], add: Sequence[str], drop: Sequence[str]) -> None:
        super().__init__(default_timeout=f"{settings.HELM_TIMEOUT:f}s", history_max_revisions=settings.HELM_HISTORY_MAX)
        self._start, self._add, self._drop = start, add, drop
        self.stdout = b""

    async def run(self, command: list[Any], input: bytes | None = None) -> bytes:
        arguments = [str(argument) for argument in command if argument not in self._drop]
        values = json.dumps(json.loads(input), ensure_ascii=False) if input else ""
        stdin = _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", values).encode()
        self.stdout = self._start([*arguments, *self._add], stdin)
        return self.stdout


def _finish(call: Coroutine[Any, Any, Any]) -> Any:
    """`_Command.run` never suspends, so no event loop is needed, and Django would refuse queries inside one."""
    try:
        call.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("pyhelm3 awaited something other than Command.run")


def _require_writing() -> None:
    """Also for an operation that an earlier start, which was not observing, left unfinished."""
    if settings.OBSERVE:
        raise OnlyObserving


def render_offline(name: str, namespace: str, chart: charts.Chart, values: Tree) -> str:
    """With Helm's built-in capabilities, and with `lookup` finding nothing. It needs no cluster and no database."""
    path, _ = binary.find()

    def start(arguments: list[str], stdin: bytes) -> bytes:
        finished = children.run(
            [path, *arguments],
            name="Helm",
            permit=children.Unconditional(),
            timeout=PREVIEW_TIMEOUT,
            env={**children.inherited_environment(), **NO_CLUSTER, "HELM_DEBUG": "false"},
            stdin=stdin,
        )
        if finished.exit_code:
            raise HelmFailed(finished)
        return finished.stdout

    command = _Command(start, (), ())
    with scratch.folder() as folder:
        _finish(command.template(name, chart.write_to(folder), values, namespace=namespace))
    return command.stdout.decode(errors="replace")


class Helm:
    """Runs Helm on one release."""

    def __init__(
        self,
        cluster: str,
        namespace: str,
        name: str,
        permit: children.Permit | None = None,
        log: Callable[[str], None] = lambda line: None,
    ) -> None:
        self._path, self._major = binary.find()
        self._environment = {**children.inherited_environment(), **access.child_environment(cluster)}
        # The mirror, the unlocking and the previews all read Secrets, whatever the environment prefers.
        self._environment |= {"HELM_DRIVER": "secret", "HELM_DEBUG": "false"}
        self._namespace, self._name = namespace, name
        self._permit = permit or children.Unconditional()
        self._log = log

    def upgrade(self, deployment: Deployment, labels: Mapping[str, str], description: str) -> None:
        _require_writing()
        pairs = ",".join(f"{key}={value}" for key, value in labels.items())
        self._install_or_upgrade(deployment, CHANGE_TIMEOUT, f"--labels={pairs}", description=description)

    def render(self, deployment: Deployment, *, locked: bool = False) -> Rendering:
        """With the cluster's capabilities and `lookup` results, and without changing anything."""
        if not locked:
            release = self._install_or_upgrade(deployment, PREVIEW_TIMEOUT, "--dry-run=server")
            return Rendering(release.get("manifest", ""), release.get("hooks") or ())
        # Helm refuses even a dry run while a revision is pending.
        validate = ["--validate"] if self._major == 3 else []
        command = self._command(PREVIEW_TIMEOUT, "--dry-run=server", *validate)
        options = {"namespace": self._namespace, "is_upgrade": True, "no_hooks": True}
        _finish(command.template(self._name, deployment.chart, deployment.values, **options))
        return Rendering(command.stdout.decode(errors="replace"))

    def rollback(self, revision: int) -> None:
        _require_writing()
        _finish(self._command(CHANGE_TIMEOUT).rollback(self._name, revision, namespace=self._namespace))

    def uninstall(self) -> None:
        _require_writing()
        _finish(self._command(CHANGE_TIMEOUT).uninstall(self._name, namespace=self._namespace))

    def pull(self, address: str, version: str) -> bytes:
        """The archive at a URL or an `oci://` address."""
        with scratch.folder() as folder:
            options = [f"--destination={folder}", *([f"--version={version}"] if version else [])]
            _finish(self._command(PREVIEW_TIMEOUT).run(["pull", *options, "--", address]))
            (archive,) = folder.iterdir()
            if archive.stat().st_size > charts.MAX_ARCHIVE_BYTES:
                raise TooLarge(f"The chart archive is over the limit of {charts.MAX_ARCHIVE_BYTES >> 20} MiB.")
            return archive.read_bytes()

    def _install_or_upgrade(self, deployment: Deployment, timeout: float, *extra: str, description: str = "") -> Tree:
        command = self._command(timeout, *extra, drop=() if deployment.may_install else ("--install",))
        release: Tree = _finish(
            command.install_or_upgrade(
                self._name,
                deployment.chart,
                deployment.values,
                namespace=self._namespace,
                create_namespace=False,
                reset_values=True,  # or empty values would bring the old ones back
                take_ownership=deployment.take_ownership,
                force_conflicts=deployment.force_conflicts and self._major >= 4,
                skip_crds=deployment.skip_crds,
                description=description,
            )
        )
        return release

    def _command(self, timeout: float, *add: str, drop: Sequence[str] = ()) -> _Command:
        def start(arguments: list[str], stdin: bytes) -> bytes:
            self._log(f"$ helm {' '.join(arguments)}")
            finished = children.run(
                [self._path, *arguments],
                name="Helm",
                permit=self._permit,
                timeout=timeout,
                env=self._environment,
                stdin=stdin,
            )
            if finished.exit_code:
                raise HelmFailed(finished)
            if warnings := finished.stderr.decode(errors="replace").strip():
                self._log(warnings)
            return finished.stdout

        return _Command(start, add, drop)
