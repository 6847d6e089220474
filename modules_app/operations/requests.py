"""What the operations on modules are asked, and what they note between their steps."""

from modules_app.sources.pins import Pin
from modules_app.values.names import values_key
from project.common.trees import Tree
from project.operations.run import Run
from project.operations.stored import Memo, Request
from releases_app.plans.memo import HelmMemo
from releases_app.releases.operations.guarded import GuardMemo


class ConvergeRequest(Request):
    shown_removals: list[str] | None = None  # the modules that go in the plan that it is bound to, if it is


class ModuleRequest(Request):
    module: str


class RunRequest(ModuleRequest):
    force: bool = False  # applies the chart even if nothing changed, which restores missing and edited objects
    afresh: bool = False  # forgets what its hooks have patched, and runs `onStartup` and Synchronization again
    guarded: bool = False

    @property
    def uncompared(self) -> set[str]:
        return {*super().uncompared, "afresh"}


class SaveRequest(ModuleRequest, ConvergeRequest):
    """`module` may be `global`."""

    data: dict[str, str | None]  # the keys to write. None removes one
    expected: dict[str, str | None]  # what all of the section's keys must still be
    plan: Tree | None = None  # as it was shown

    @property
    def key(self) -> str:
        return values_key(self.module)


class VersionRequest(ConvergeRequest):
    source: str
    pin: Pin
    plan: Tree  # as it was shown


class LoopMemo(Memo):
    loops: int = 0  # how often hooks have changed values, and so had to run again


class ConvergeMemo(LoopMemo, HelmMemo):
    awaited: dict[str, int] = {}  # by binding, the operation with its global hooks
    reloading: bool = False
    reloads: int = 0  # `Global.reloads` when this pass began
    reloaded_with: str = ""
    asked: list[str] = []  # the modules that have had their turn in this pass
    passed: list[tuple[str, int]] = []  # each kind of operation and order number that it no longer waits for
    global_values: Tree = {}  # these two as they were before `afterAll`
    reloads_before: int = 0


class RunMemo(LoopMemo, GuardMemo):
    source_digest: str = ""  # of the version whose hooks it has loaded
    afresh: bool = False  # whether it has forgotten the patches, as its request asks
    assessed: str | None = None  # the fingerprint of the inputs that the premises were checked for


class RemoveMemo(HelmMemo):
    was_left_out: bool = False  # of the plan that someone is applying


class FollowMemo(Memo):
    converge: int = 0  # the operation that it has requested
    asks_for: list[int] = []  # the operations whose questions it repeats


class VersionMemo(FollowMemo):
    troubled: list[str] = []  # the modules that needed attention before
    gave_others: str = ""  # a fingerprint of what other modules got from the source before
    reached: list[str] = []  # other modules that it has to be in force in, also those of a failed change before it


class SaveMemo(FollowMemo):
    enabled: list[str] | None = None  # the modules before the save
    troubled: list[str] | None = None  # those that needed attention then. None if it can reach only its own
    # What has to be in force: the path and a fingerprint of each value that it wrote or removed, and its flag.
    set: list[tuple[tuple[str, ...], str]] = []
    unset: list[tuple[tuple[str, ...], str]] = []
    flag: bool | None = None
    only_maintenance: bool = False


ConvergeRun = Run[ConvergeRequest, ConvergeMemo]
ModuleRun = Run[RunRequest, RunMemo]
RemoveRun = Run[ModuleRequest, RemoveMemo]
SaveRun = Run[SaveRequest, SaveMemo]
VersionRun = Run[VersionRequest, VersionMemo]
FollowRun = Run[Request, FollowMemo]
