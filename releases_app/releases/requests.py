"""What each operation on a release is asked."""

from dataclasses import dataclass
from typing import Self

from project.common.trees import Tree
from project.operations.stored import Request
from releases_app.helm.commands import Flags
from releases_app.helm.crd_specs import UPDATE_CRDS
from releases_app.helm.store import ReleaseRef
from releases_app.plans.intents import KeptRendering
from releases_app.releases.desired import Gate, SecretValue


@dataclass(frozen=True)
class UnfetchedChart:
    chart: str
    version: str


@dataclass(frozen=True)
class FoundChart:
    """A repository's chart that renders what is installed."""

    archive: str
    repository: str
    record: str  # the uid of the record that it was checked against


@dataclass(frozen=True)
class Expected:
    """The plan that a rollout made for this change. If that no longer holds, a person is asked."""

    inputs: dict[str, str]
    created: list[str]  # the kinds of the new objects, whose names may be random


class ReleaseRequest(Request):
    cluster: str
    namespace: str
    name: str
    known_records: list[str] = []  # the uids of its history when this was requested
    seen_warnings: list[str] | None = None  # the premises that its preview warned of, if it had one
    expected: Expected | None = None

    @classmethod
    def about(cls, release: ReleaseRef, **fields: object) -> Self:
        return cls.read({"cluster": release.cluster, "namespace": release.namespace, "name": release.name, **fields})

    @property
    def release(self) -> ReleaseRef:
        return ReleaseRef(self.cluster, self.namespace, self.name)

    @property
    def uncompared(self) -> set[str]:
        return {*super().uncompared, "found"}


class ApplyRequest(ReleaseRequest):
    take_ownership: bool = False
    force_conflicts: bool = False
    no_hooks: bool = False
    wait: bool = True  # at the health gate
    timeout: float | None = None

    @property
    def flags(self) -> Flags:
        return Flags(**self.model_dump(include={"take_ownership", "force_conflicts", "no_hooks", "timeout"}))

    @property
    def gate(self) -> Gate:
        return Gate(self.wait, self.timeout)


class DeployRequest(ApplyRequest):
    values: Tree | None = None
    archive: str = ""  # the chart's digest
    repository: str = ""
    source: UnfetchedChart | None = None  # instead of those two, if its server was away
    found: FoundChart | None = None  # if it names no chart, and the record does not hold the whole one
    crds: str = UPDATE_CRDS
    description: str = ""
    values_from: list[SecretValue] = []  # laid over `values` each time that it is planned
    rendered: KeptRendering | None = None
    labels: dict[str, str] = {}  # for Helm's record


class InstallRequest(DeployRequest):
    server: str  # the cluster's address when this was requested
    is_again: bool = False  # its known records are of installs that failed


class UpgradeRequest(DeployRequest):
    reuse_values: bool = False
    takes_newest: bool = False  # since it names a chart and no version


class RollbackRequest(ApplyRequest):
    revision: int


class UninstallRequest(ReleaseRequest):
    keep_history: bool = False


class RecoveryRequest(ReleaseRequest):
    lock: str  # the fingerprint of the locked record


class RepairRequest(ReleaseRequest):
    objects: list[str] | None = None  # None for all that have drifted
    known_record: str
