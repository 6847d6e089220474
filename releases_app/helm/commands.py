"""Helm's commands on one release."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from django.conf import settings
from django.utils.functional import cached_property

from project.clusters import access, observing
from project.common.trees import Tree
from project.kube.client import KubeClient
from project.processes import children
from releases_app.helm import binary, manifests, offline, openapi_check, records
from releases_app.helm.postrender import edits, last_newlines, relay
from releases_app.helm.process import PREVIEW_TIMEOUT, Command, finish

LONGEST_PHASE = max(settings.HELM_TIMEOUT, 3600)  # that a request may ask for
# Helm's timeout holds for each of its phases apart: hooks before, applying, hooks after.
CHANGE_TIMEOUT = 3 * LONGEST_PHASE + 60
# With a small chart, a quarter of Helm's time goes into collecting a few megabytes. With a large one, memory counts.
SMALL_CHART_BYTES, _FEWER_COLLECTIONS = 256 << 10, {"GOGC": os.environ.get("GOGC", "400")}


@dataclass(frozen=True)
class Rendering:
    manifest: str
    hooks: Sequence[Tree] = ()
    record_bytes: int = 0  # where known
    needs_openapi_check: bool = True
    paused: relay.Paused | None = None  # the run that made it, if that is no dry run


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
class Signature:
    """What a new revision's record says of its origin."""

    description: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        pairs = ",".join(f"{key}={value}" for key, value in self.labels.items())
        return [f"--labels={pairs}", f"--description={self.description}"]


@dataclass(frozen=True)
class Deployment:
    """What a release is to become. Helm leaves the chart's crds/ folder alone."""

    chart: Path
    values: Tree
    is_install: bool = False
    # A rendering must not stop at an object that is someone else's. The plan says what becomes of those.
    flags: Flags = Flags(take_ownership=True)
    is_small: bool = False
    is_first: bool = False  # it has no records that an install could replace, so Helm need not list them again


def _limit(flags: Flags) -> float:
    return 3 * flags.phase_seconds + 60


def _rendering_of(release: Tree) -> Rendering:
    return Rendering(release.get("manifest", ""), release.get("hooks") or (), records.stored_size(release))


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
        self.major = binary.find()[1]
        # The mirror, the unlocking and the previews all read Secrets, whatever the environment prefers.
        self._environment = {**access.child_environment(cluster), "HELM_DRIVER": "secret"}
        self._cluster, self._namespace, self._name = cluster, namespace, name
        self._permit, self._log = permit or children.Unconditional(), log

    def deploy(
        self, deployment: Deployment, signature: Signature, planned: Rendering, rules: edits.Rules | None
    ) -> None:
        observing.refuse_writes()
        extra = [*signature.arguments, *[openapi_check.SKIP] * (not planned.needs_openapi_check)]
        if not rules:
            self._deploy(deployment, _limit(deployment.flags), extra)
            return
        with self._paused(deployment, extra) as paused:
            texts = manifests.with_hooks(planned.manifest, planned.hooks)
            paused.go_on(edits.apply(last_newlines.restored(paused.manifest, texts), self._namespace, rules).text)

    def start(self, deployment: Deployment, signature: Signature) -> AbstractContextManager[relay.Paused]:
        """Deploys as far as the rendering, without the OpenAPI check. See `skips_openapi_check`."""
        observing.refuse_writes()
        return self._paused(deployment, [*signature.arguments, openapi_check.SKIP])

    def skips_openapi_check(self, manifest: str = "") -> bool:
        """Without a manifest, whether it may for some."""
        aggregated = partial(openapi_check.aggregated_groups, self._client)
        return openapi_check.validates_fields(self._client) and openapi_check.is_needless(manifest, aggregated)

    def render(self, deployment: Deployment) -> Rendering:
        """With the cluster's capabilities and `lookup` results, and without changing anything."""
        if self.skips_openapi_check():
            rendering = self._dry_run(deployment, openapi_check.SKIP)
            if self.skips_openapi_check(rendering.manifest):
                return replace(rendering, needs_openapi_check=False)
        return self._dry_run(deployment)

    def render_new(self, deployment: Deployment) -> Rendering:
        """An install, by Helm 4 and without the cluster. Unlike `helm template`, it gives the manifest to the byte."""
        release = self._deploy(deployment, PREVIEW_TIMEOUT, ["--dry-run=client"], offline.NO_CLUSTER)
        return replace(_rendering_of(release), needs_openapi_check=False)

    def render_apart(self, deployment: Deployment) -> Rendering:
        """Without reading the release's records, as revision 1. Helm refuses any other dry run while one is pending."""
        return self._template(deployment, "--dry-run=server", "--take-ownership", *["--validate"] * (self.major == 3))

    def render_for(self, deployment: Deployment, api_versions: Collection[str]) -> Rendering:
        """For a cluster that also serves kinds which it lacks yet. Only under Helm 3 does `lookup` find anything."""
        return self._template(deployment, *self._capabilities(api_versions), *["--dry-run=server"] * (self.major == 3))

    def render_blind(self, deployment: Deployment, api_versions: Collection[str]) -> Rendering:
        """As revision 1, and with no way to reach the cluster, so that `lookup` finds nothing."""
        return self._template(deployment, *self._capabilities(api_versions), environment=offline.NO_CLUSTER)

    def rollback(self, revision: int, flags: Flags) -> None:
        observing.refuse_writes()
        command = self._command(_limit(flags), *["--force-conflicts"] * flags.force_conflicts, seconds=flags.timeout)
        finish(command.rollback(self._name, revision, namespace=self._namespace, no_hooks=flags.no_hooks))

    def uninstall(self, *, keep_history: bool = False) -> None:
        observing.refuse_writes()
        command = self._command(_limit(Flags()))
        finish(command.uninstall(self._name, namespace=self._namespace, keep_history=keep_history))

    def test(self) -> None:
        observing.refuse_writes()
        command = self._command(_limit(Flags()))
        finish(command.run(["test", self._name, "--namespace", self._namespace, "--timeout", command.timeout]))

    def _dry_run(self, deployment: Deployment, *extra: str) -> Rendering:
        return _rendering_of(self._deploy(deployment, PREVIEW_TIMEOUT, ["--dry-run=server", *extra]))

    def _capabilities(self, api_versions: Collection[str]) -> list[str]:
        version = self._client.get("/version")["gitVersion"]
        return [f"--kube-version={version}", *(f"--api-versions={each}" for each in sorted(api_versions))]

    def _template(self, deployment: Deployment, *extra: str, environment: Mapping[str, str] | None = None) -> Rendering:
        command = Command(environment or self._environment, extra, permit=self._permit, log=self._log)
        options = {"namespace": self._namespace, "is_upgrade": not deployment.is_install}
        finish(command.template(self._name, deployment.chart, deployment.values, **options))
        return Rendering(*manifests.split_hooks(command.stdout.decode(errors="replace")))

    def _paused(self, deployment: Deployment, extra: Sequence[str]) -> AbstractContextManager[relay.Paused]:
        def start(arguments: Sequence[str], environment: Mapping[str, str], permit: children.Permit) -> None:
            self._deploy(deployment, _limit(deployment.flags), [*extra, *arguments], environment, permit)

        return relay.paused(start, self.major, self._permit, PREVIEW_TIMEOUT)

    def _deploy(
        self,
        what: Deployment,
        limit: float,
        extra: Sequence[str],
        environment: Mapping[str, str] | None = None,
        permit: children.Permit | None = None,
    ) -> Tree:
        switches = {
            "--skip-crds": True,
            "--replace": what.is_install and not what.is_first,
            "--take-ownership": what.flags.take_ownership,
            "--force-conflicts": what.flags.force_conflicts,
            "--no-hooks": what.flags.no_hooks,
        }
        command = Command(
            {**(_FEWER_COLLECTIONS if what.is_small else {}), **self._environment, **(environment or {})},
            [*(switch for switch, is_on in switches.items() if is_on), *extra],
            limit=limit,
            phase_seconds=what.flags.timeout,
            permit=permit or self._permit,
            log=self._log,
        )
        # Without the reset, empty values would bring the old ones back.
        upgrade = partial(command.install_or_upgrade, create_namespace=False, reset_values=True)
        call = command.install if what.is_install else upgrade
        release: Tree = finish(call(self._name, what.chart, what.values, namespace=self._namespace))
        return release

    def _command(self, limit: float, *add: str, seconds: float | None = None) -> Command:
        return Command(self._environment, add, limit=limit, phase_seconds=seconds, permit=self._permit, log=self._log)

    @cached_property
    def _client(self) -> KubeClient:
        return access.client(self._cluster)
