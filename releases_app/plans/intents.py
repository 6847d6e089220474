"""What a release is to become."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from project.common.trees import Path, Tree
from releases_app.helm.charts import Chart
from releases_app.helm.commands import Flags
from releases_app.helm.crd_specs import UPDATE_CRDS
from releases_app.helm.drift import Finding
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef


@dataclass(frozen=True)
class KeptRendering:
    """From an earlier plan of the same change."""

    basis: str  # the fingerprint of all that it depends on
    manifest: str
    hooks: list[Tree]
    record_bytes: int
    needs_openapi_check: bool


@dataclass(frozen=True)
class _Intent:
    release: ReleaseRef
    history: list[Header]
    base: Record | None  # what Helm takes the cluster to hold; None if nothing is installed


@dataclass(frozen=True)
class Deploy(_Intent):
    """An install, or with a `base` an upgrade."""

    chart: Chart
    values: Tree
    flags: Flags
    crds: str = UPDATE_CRDS
    is_rebuilt: bool = False  # the chart comes from the record, and so lacks any subchart
    object_labels: Mapping[str, str] = field(default_factory=dict)
    # A module is the authority on its objects: one that was edited so that Helm cannot apply it is restored first.
    is_module: bool = False
    repairs: bool = False  # and so is one whose edits Helm would leave in place
    coming_crds: Sequence[Tree] = ()  # definitions that something else will have written by then
    coming_names: Sequence[str] = ()  # of other objects that it will have made
    has_plain_namespace: bool = False  # this very plan has found that it exists, and has no releases in ConfigMaps
    rendered: KeptRendering | None = None
    sent: Tree = field(default_factory=dict)  # those of the values that the request holds
    secrets: Mapping[Path, str] = field(default_factory=dict)  # those of the values that were read from Secrets
    # For an upgrade: the other releases of a chart, with their revisions. One of them may have brought a CRD.
    siblings: Callable[[ReleaseRef, str], Iterable[tuple[ReleaseRef, int]]] = lambda release, chart: ()

    @property
    def event(self) -> str:
        return "upgrade" if self.base else "install"

    @cached_property
    def templates(self) -> Chart:
        """Those of the chart and of the values."""
        return self.chart.given(self.values)


@dataclass(frozen=True)
class Rollback(_Intent):
    target: Record
    flags: Flags
    event = "rollback"


@dataclass(frozen=True)
class Uninstall(_Intent):
    keep_history: bool = False
    flags = Flags()
    event = "delete"


@dataclass(frozen=True)
class Repair(_Intent):
    """Helm does not run: these objects are written back as the stored manifest has them."""

    findings: Sequence[Finding]


Intent = Deploy | Rollback | Uninstall | Repair
