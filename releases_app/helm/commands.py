"""Helm's commands, through pyhelm3.

pyhelm3 composes each command line and reads the answer. Its way of starting Helm is replaced: that goes through a
shell, cannot be cancelled and garbles emoji. Its `Client` is not used, since its models reject charts that Helm
accepts, and do so after the upgrade has happened.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyhelm3
from django.conf import settings

from project.clusters import access, deployer
from project.common import scratch, yaml
from project.common.errors import OnlyObserving, Problem, TooLarge
from project.common.trees import Tree
from project.kube import plugins
from project.processes import children
from releases_app.helm import binary, charts, manifests, openapi_check, postrender, postrenderer, records

PREVIEW_TIMEOUT = 90
LONGEST_PHASE = max(settings.HELM_TIMEOUT, 3600)  # that a request may ask for
# Helm's timeout holds for each of its phases apart: hooks before, applying, hooks after.
CHANGE_TIMEOUT = 3 * LONGEST_PHASE + 60
# Clients fall back on the pod's service account unless its variables are empty too.
NO_CLUSTER = {
    "KUBECONFIG": os.devnull,
    **dict.fromkeys(("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"), ""),
    **dict.fromkeys(("HELM_KUBEAPISERVER", "HELM_KUBECONTEXT", "HELM_KUBETOKEN"), ""),
}

UNDELETED = "failed to delete release"  # Helm keeps the cause of this one to itself
_PASSING_TROUBLE = re.compile(
    r"cluster unreachable|connection refused|connection reset|connection lost|i/o timeout|unexpected EOF|etcdserver:"
    r"|TLS handshake timeout|too many requests|apiserver is shutting down|another operation .* is in progress"
    r"|the server is currently unable|Internal error occurred|an error on the server|the server was unable to return"
    r"|before all known HTTP paths|\": EOF\b|broken pipe|server sent GOAWAY|server closed idle connection"
    rf"|^{UNDELETED}",
    re.IGNORECASE,
)
_FAILED_LOGIN = re.compile(
    r"^Error: (.*getting credentials: exec: executable .* failed with exit code \d+)", re.MULTILINE
)
# Whatever words these quote. An unclosed `if` is an "unexpected EOF" too, and a webhook may be the chart's own.
_LASTING_TROUBLE = re.compile(
    r"(parse|execution) error (at|in) \(|YAML parse error|values don't meet the specifications"
    r"|failed calling webhook|conversion webhook for|range is full"
)


class HelmFailed(Problem):
    code = "helm-failed"
    title = "Helm failed"

    def __init__(self, finished: children.Finished) -> None:
        stderr = finished.stderr.decode(errors="replace").strip()
        message = re.split(r"(?m)^Error: ", stderr, maxsplit=1)[-1]
        if login := _FAILED_LOGIN.search(stderr):  # the plugin has written its reason above Helm's line
            message = f"{login[1]}.{plugins.last_words(stderr[: login.start()])}"
        message = re.sub(r"^(UPGRADE|INSTALLATION) FAILED: ", "", message)
        message = re.sub(r"(?s)(Object '\w+' is missing) in '.*", r"\1", message)  # it may quote a whole Secret
        message = message.replace("Use --debug flag to render out invalid YAML", "").strip()
        super().__init__(
            f"Helm failed: {message}" if message and finished.exit_code > 0 else f"Helm {finished.ending}."
        )
        if f':{deployer.NAME}" cannot' in message:
            self.args = (f"{self} A limited person's change has only the rights of its namespace's account.",)
        passing = _PASSING_TROUBLE.search(message) and not _LASTING_TROUBLE.search(message)
        self.transient = finished.exit_code < 0 or bool(passing)


@dataclass(frozen=True)
class Rendering:
    manifest: str
    hooks: Sequence[Tree] = ()
    record_bytes: int = 0  # where known
    needs_openapi_check: bool = True


@dataclass(frozen=True)
class Flags:
    """What Helm's flags of the same names do."""

    take_ownership: bool = False
    force_conflicts: bool = False
    no_hooks: bool = False
    timeout: float | None = None

    @property
    def phase_seconds(self) -> float:
        return self.timeout or float(settings.HELM_TIMEOUT)


@dataclass(frozen=True)
class Deployment:
    """What a release is to become. Helm leaves the chart's crds/ folder alone."""

    chart: Path
    values: Tree
    is_install: bool = False
    # A rendering must not stop at an object that is someone else's. The plan says what becomes of those.
    flags: Flags = Flags(take_ownership=True)
    post_render: postrender.Rules | None = None


class _Command(pyhelm3.Command):  # type: ignore[misc]
    def __init__(
        self, start: Callable[[list[str], bytes], bytes], add: Sequence[str] = (), flags: Flags | None = None
    ) -> None:
        self.timeout = f"{(flags or Flags()).phase_seconds:f}s"
        # Helm would prune the oldest records, good or not. `store.surplus` chooses instead.
        super().__init__(default_timeout=self.timeout, history_max_revisions=0)
        self._start, self._add = start, add
        self.stdout = b""

    async def run(self, command: list[Any], input: bytes | None = None) -> bytes:
        arguments = [str(argument) for argument in command if argument != "--install"]
        self.stdout = self._start([*arguments, *self._add], yaml.as_json(json.loads(input)).encode() if input else b"")
        return self.stdout

    async def install(self, name: str, namespace: str, what: Deployment) -> Any:
        """pyhelm3 has only `upgrade --install`. After an interrupted install, that would skip the install hooks."""
        command = ["install", name, what.chart, "--replace", f"--namespace={namespace}", f"--timeout={self.timeout}"]
        return json.loads(await self.run([*command, "--output=json", "--values=-"], json.dumps(what.values).encode()))


def _finish(call: Coroutine[Any, Any, Any]) -> Any:
    """`_Command.run` never suspends, so no event loop is needed, and Django would refuse queries inside one."""
    try:
        call.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("pyhelm3 awaited something other than Command.run")


def _limit(flags: Flags) -> float:
    return 3 * flags.phase_seconds + 60


def _require_writing() -> None:
    """Also for an operation that an earlier start, which was not observing, left unfinished."""
    if settings.OBSERVE:
        raise OnlyObserving


def _without_cluster() -> _Command:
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

    return _Command(start)


def render_offline(name: str, namespace: str, chart: charts.Chart, values: Tree, *, with_crds: bool = False) -> str:
    """With Helm's built-in capabilities, and with `lookup` finding nothing. It needs no cluster and no database."""
    command = _without_cluster()
    with scratch.folder() as folder:
        _finish(command.template(name, chart.write_to(folder), values, namespace=namespace, include_crds=with_crds))
    return command.stdout.decode(errors="replace")


def pull(address: str, version: str, *, plain_http: bool = False) -> bytes:
    """The archive at a URL or an `oci://` address."""
    with scratch.folder() as folder:
        options = [
            f"--destination={folder}",
            f"--plain-http={plain_http}",
            *([f"--version={version}"] if version else []),
        ]
        _finish(_without_cluster().run(["pull", *options, "--", address]))
        (archive,) = folder.iterdir()
        if archive.stat().st_size > charts.MAX_ARCHIVE_BYTES:
            raise TooLarge(f"The chart archive is over the limit of {charts.MAX_ARCHIVE_BYTES >> 20} MiB.")
        return archive.read_bytes()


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
        self._path, self.major = binary.find()
        self._environment = {**children.inherited_environment(), **access.child_environment(cluster)}
        # The mirror, the unlocking and the previews all read Secrets, whatever the environment prefers.
        self._environment |= {"HELM_DRIVER": "secret", "HELM_DEBUG": "false"}
        self._cluster, self._namespace, self._name = cluster, namespace, name
        self._permit = permit or children.Unconditional()
        self._log = log

    def deploy(
        self, deployment: Deployment, labels: Mapping[str, str], description: str, *, with_openapi_check: bool = True
    ) -> None:
        _require_writing()
        pairs = ",".join(f"{key}={value}" for key, value in labels.items())
        extra = [
            f"--labels={pairs}",
            f"--description={description}",
            *([] if with_openapi_check else [openapi_check.SKIP]),
        ]
        self._deploy(deployment, _limit(deployment.flags), *extra)

    def render(self, deployment: Deployment) -> Rendering:
        """With the cluster's capabilities and `lookup` results, and without changing anything."""
        return self._render_unless_checks_matter(deployment) or self._dry_run(deployment)

    def render_apart(self, deployment: Deployment) -> Rendering:
        """Without reading the release's records, as revision 1. Helm refuses any other dry run while one is pending."""
        return self._template(deployment, "--dry-run=server", "--take-ownership", *["--validate"] * (self.major == 3))

    def render_for(self, deployment: Deployment, api_versions: Collection[str]) -> Rendering:
        """For a cluster that also serves kinds which it lacks yet. Only under Helm 3 does `lookup` find anything."""
        version = access.client(self._cluster).get("/version")["gitVersion"]
        options = [f"--kube-version={version}", *(f"--api-versions={each}" for each in sorted(api_versions))]
        return self._template(deployment, *options, *["--dry-run=server"] * (self.major == 3))

    def rollback(self, revision: int, flags: Flags) -> None:
        _require_writing()
        command = self._command(_limit(flags), *["--force-conflicts"] * flags.force_conflicts, flags=flags)
        _finish(command.rollback(self._name, revision, namespace=self._namespace, no_hooks=flags.no_hooks))

    def uninstall(self, *, keep_history: bool = False) -> None:
        _require_writing()
        command = self._command(_limit(Flags()))
        _finish(command.uninstall(self._name, namespace=self._namespace, keep_history=keep_history))

    def test(self) -> None:
        _require_writing()
        command = self._command(_limit(Flags()))
        _finish(command.run(["test", self._name, "--namespace", self._namespace, "--timeout", command.timeout]))

    def _render_unless_checks_matter(self, deployment: Deployment) -> Rendering | None:
        if (aggregated := openapi_check.aggregated_groups(access.client(self._cluster))) is None:
            return None
        rendering = self._dry_run(deployment, openapi_check.SKIP)
        is_needless = openapi_check.is_needless(rendering.manifest, aggregated)
        return replace(rendering, needs_openapi_check=False) if is_needless else None

    def _dry_run(self, deployment: Deployment, *extra: str) -> Rendering:
        release = self._deploy(deployment, PREVIEW_TIMEOUT, "--dry-run=server", *extra)
        return Rendering(release.get("manifest", ""), release.get("hooks") or (), records.stored_size(release))

    def _template(self, deployment: Deployment, *extra: str) -> Rendering:
        command = self._command(PREVIEW_TIMEOUT, *extra)
        options = {"namespace": self._namespace, "is_upgrade": not deployment.is_install}
        _finish(command.template(self._name, deployment.chart, deployment.values, **options))
        return Rendering(*manifests.split_hooks(command.stdout.decode(errors="replace")))

    def _deploy(self, deployment: Deployment, timeout: float, *extra: str) -> Tree:
        rules, flags = deployment.post_render, deployment.flags
        switches = {
            "--skip-crds": True,
            "--take-ownership": flags.take_ownership,
            "--force-conflicts": flags.force_conflicts,
            "--no-hooks": flags.no_hooks,
        }
        plain: tuple[list[str], dict[str, str]] = [], {}
        with postrenderer.attached(rules, self._namespace, self.major) if rules else nullcontext(plain) as attached:
            added = [*(switch for switch, is_on in switches.items() if is_on), *extra, *attached[0]]
            command = self._command(timeout, *added, flags=flags, environment=attached[1])
            if deployment.is_install:
                call = command.install(self._name, self._namespace, deployment)
            else:
                call = command.install_or_upgrade(
                    self._name,
                    deployment.chart,
                    deployment.values,
                    namespace=self._namespace,
                    create_namespace=False,
                    reset_values=True,  # or empty values would bring the old ones back
                )
            release: Tree = _finish(call)
        return release

    def _command(
        self, timeout: float, *add: str, flags: Flags | None = None, environment: Mapping[str, str] | None = None
    ) -> _Command:
        def start(arguments: list[str], stdin: bytes) -> bytes:
            self._log(f"$ helm {' '.join(each for each in arguments if not each.startswith('--api-versions='))}")
            finished = children.run(
                [self._path, *arguments],
                name="Helm",
                permit=self._permit,
                timeout=timeout,
                env={**self._environment, **(environment or {})},
                stdin=stdin,
            )
            if finished.exit_code:
                raise HelmFailed(finished)
            if warnings := finished.stderr.decode(errors="replace").strip():
                self._log(warnings)
            return finished.stdout

        return _Command(start, add, flags)
