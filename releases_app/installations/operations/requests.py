"""What an operation on an installation is asked, and what its steps note."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from project.common import waves
from project.common.trees import Tree
from project.operations.run import Run
from project.operations.stored import Request, Stored
from releases_app.specs.saving import SavingMemo


class Reconciling(Request):
    """What the controller asks."""

    edition: str = ""
    is_repair: bool = False


class InstallationRequest(Reconciling):
    namespace: str
    name: str
    # The rest is what a person asks.
    inputs: dict[str, str] = {}  # of the plan that it was checked with
    is_planned: bool = False  # so all of those must still hold
    manifest: Tree = {}
    templates: list[Tree] = []  # to write first
    pinned: list[Tree] | None = None  # the templates to use, in place of the cluster's
    is_edit: bool = False  # the manifest is the resource's own, with a field changed
    restarts: bool = False
    plan: Tree = {}  # as it is shown, if only templates are applied

    @property
    def uncompared(self) -> set[str]:
        """The inputs tell better why an edit has come to another manifest."""
        return {*super().uncompared, "inputs", "plan", *["manifest"] * self.is_edit}

    def bound_to(self, inputs: Mapping[str, str]) -> Self:
        return self.but(is_planned=True)


class Due(NamedTuple):
    action: str
    reason: str


class Removed(NamedTuple):
    kind: str
    name: str
    uid: str


class HostProgress(Stored):
    step: str = ""  # of `models.STEPS`
    reason: str = ""  # what it waits for there
    began: float = 0
    since: float = 0  # at this step
    out_since: float | None = None  # of traffic
    keeps_pod: bool = False  # its StatefulSet is being made anew, for a larger claim template


class InstallationMemo(SavingMemo):
    uid: str = ""  # of the resource
    edition: str = ""
    is_checked: bool = False  # the manifest was, before it was saved
    is_accepted: bool = False  # into the ledger
    took_over: bool = False  # from an operation that had begun
    started: float | None = None
    approved: list[str] = []  # the uids of the data that may go
    spared: list[str] = []  # and of the claims that are to be kept
    # The plan, for the person's request that is named here.
    planned_for: str = ""
    due: dict[str, Due] | None = None  # by StatefulSet, as all below
    stages: list[waves.Stage] = []
    removed: list[Removed] = []
    # How far it has got.
    done: list[str] = []
    progress: dict[str, HostProgress] = {}
    failure: str = ""
    loaded: dict[str, str] = {}  # the digest of the shared configuration that each server is known to have
    out_since: dict[str, float] = {}  # of hosts that are being removed
    idle_shards: list[str] = []  # a look need not read these,
    idle_until: float = 0  # until then
    untold: list[tuple[str, str]] = []  # the reason and the message of each Event that is still to be written


InstallationRun = Run[InstallationRequest, InstallationMemo]
