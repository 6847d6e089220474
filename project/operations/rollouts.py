"""The plan of a rollout: the plans of many releases, in stages."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from project.common.trees import Tree
from project.operations.planning import Plan


class Action(StrEnum):
    INSTALL = "install"
    UPGRADE = "upgrade"
    REPAIR = "repair"  # its record is as declared, but its objects were edited
    ROLLBACK = "rollback"
    UNINSTALL = "uninstall"
    UNCHANGED = "unchanged"
    ADOPT = "adopt"  # unchanged, but its record has yet to say whose it is
    ORPHAN = "orphan"  # it has left the stack, and stays installed


CHANGING = (Action.INSTALL, Action.UPGRADE, Action.REPAIR, Action.ROLLBACK, Action.UNINSTALL)
UNDO_STAGE = "undo"  # the one stage of an undo. It is open to all its clusters, but goes release by release

_HUNK = re.compile(r"^@@ [-+0-9, ]+ @@$", re.MULTILINE)


def diff_essence(diff: str) -> str:
    """Without line numbers, which differ between clusters whose objects differ elsewhere."""
    return _HUNK.sub("@@", diff)


@dataclass(frozen=True)
class PlannedStage:
    name: str
    clusters: list[str]
    soak: float = 0  # seconds
    tests: bool = False
    at_once: int = 1  # clusters
    approval: bool = False
    is_checked: bool = False  # otherwise it has passed its tests and its soak as it is


@dataclass(frozen=True)
class PlannedRelease:
    stage: str
    cluster: str
    namespace: str
    name: str
    action: Action
    chart: str = ""
    from_chart: str = ""
    plan: Tree = field(default_factory=dict)  # as `Plan.shown` has it; if nothing changes, empty or only unknowns

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def is_changed(self) -> bool:
        return self.action in CHANGING


@dataclass
class RolloutPlan(Plan):
    """Its own `changes` are whole releases. Its `losses` and `refusals` are those of all of them."""

    accepts_refusals: ClassVar[bool] = False

    stack: str = ""  # empty for a promotion
    stages: list[PlannedStage] = field(default_factory=list)
    releases: list[PlannedRelease] = field(default_factory=list)  # an operation keeps them apart from its plan
    places: list[str] = field(default_factory=list)  # each `cluster/namespace` that it writes to

    @property
    def namespaces(self) -> set[str]:
        return set(self.places)

    @property
    def headline(self) -> str:
        return super().headline.replace("Objects", "Releases").replace("object", "release")
