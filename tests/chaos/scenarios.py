"""For each step of each kind of operation, a change that goes through it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.chaos.moments import Boundary, Write
from tests.chaos.subjects.dogus import Dogu
from tests.chaos.subjects.hooks import GlobalHook, ShellHook
from tests.chaos.subjects.installations import Installation, Template
from tests.chaos.subjects.modules import Guarded, Module, Source
from tests.chaos.subjects.releases import Release
from tests.chaos.subjects.stacks import Stack


def cancel(world, subject, sighting):
    """The round retries it afterwards."""
    return world.api.post(f"/operations/{subject.operation_of(sighting)}/cancel")


def run_module(world, subject, sighting):
    return world.api.post(f"{subject.path}/run")


@dataclass(frozen=True)
class Scenario:
    family: type
    action: str
    kind: str
    steps: str
    prepare: str = ""  # an action that has to be through first
    writes: int = 0  # about the subject, at least
    may_fail_with: str = ""
    interlude_at: Boundary | Write | None = None  # where a person steps in
    interlude: Callable = cancel

    def __str__(self):
        cancelled = ", cancelled" if self.interlude_at and self.interlude is cancel else ""
        return f"{self.family.__name__.lower()}: {self.action.replace('_', ' ')}{cancelled}"

    @property
    def needs_new_subject(self):
        return self.action == "create" and not self.family.is_single

    def cancelled(self, cleanup, after="", during=""):
        moment = Boundary(self.kind, after, "after") if after else Write(2, during)
        return replace(self, steps=cleanup, writes=0, interlude_at=moment)


_GUARDS = "pre-upgrade post-upgrade gate commit"
_ROLLING = "plan hosts publish finish"

_INSTALL = Scenario(Release, "create", "release.install", "plan apply gate commit confirm", writes=5)
_UPGRADE = Scenario(Release, "upgrade", "release.upgrade", f"plan apply {_GUARDS} confirm", writes=12)
_ROLL_BACK = Scenario(Release, "roll_back", "release.rollback", "plan apply gate confirm", "change_values", writes=5)
_UNINSTALL = Scenario(Release, "uninstall", "release.uninstall", "plan apply confirm", writes=5)
_REPAIR_RECORD = Scenario(Release, "repair_record", "release.repair-record", "plan apply confirm", writes=2)
_CONFIGURE = Scenario(Module, "configure", "module.run", "prepare beforeHelm helm afterHelm finish", writes=5)
_GUARDED = Scenario(Guarded, "upgrade", "module.run", f"premises {_GUARDS}", writes=12)
_DOGU_INSTALL = Scenario(Dogu, "create", "dogu.install", "resolve premises image accounts apply gate commit", writes=12)
_DOGU_UPGRADE = Scenario(
    Dogu, "upgrade", "dogu.upgrade", f"resolve premises image notification accounts apply {_GUARDS}", writes=10
)
_DOGU_ADJUST = Scenario(Dogu, "start_and_grow", "dogu.adjust", "resolve mode volume", "stop", writes=3)
_DOGU_DELETE = Scenario(Dogu, "delete", "dogu.delete", "resolve premises accounts objects release", writes=6)
_ROLLOUT = Scenario(Installation, "change_pods", "installation.rollout", f"apply {_ROLLING}", writes=20)
_REPAIR = Scenario(Installation, "lose_stateful_set", "installation.repair", f"{_ROLLING} remove drop", writes=4)
_DELETE = Scenario(Installation, "delete", "installation.delete", "plan stop release", writes=12)
_STACK = Scenario(Stack, "upgrade", "stack.rollout", "begin approve check deploy test soak finish", writes=12)

ALL = (
    _INSTALL,
    _INSTALL.cancelled("unlock", during="apply"),
    _UPGRADE,
    Scenario(Release, "upgrade_in_vain", "release.upgrade", "unlock", writes=10, may_fail_with="Not healthy within"),
    _ROLL_BACK,
    _ROLL_BACK.cancelled("unlock", during="apply"),
    _UNINSTALL,
    _UNINSTALL.cancelled("unlock", during="apply"),
    Scenario(Release, "test", "release.test", "plan test", writes=2),
    Scenario(Release, "repair", "release.repair", "plan restore", writes=1),
    Scenario(Release, "recover", "release.recover", "unlock confirm", writes=1),
    _REPAIR_RECORD,
    _REPAIR_RECORD.cancelled("supersede", after="apply"),
    Scenario(Module, "create", "module.run", "onStartup synchronize", writes=4),
    _CONFIGURE,
    # The save may report the cancelled run before the round has retried it.
    replace(_CONFIGURE.cancelled("unlock", during="helm"), may_fail_with="was cancelled. Retry that"),
    # A converge installs CRDs itself, unless a person's run gets there first.
    Scenario(
        Module,
        "change_crd",
        "module.run",
        "crds",
        interlude_at=Boundary("modules.converge", "load", "after"),
        interlude=run_module,
    ),
    _GUARDED,
    Scenario(Guarded, "upgrade_in_vain", "module.run", "undo", writes=10),
    Scenario(Module, "configure", "module.configure", "save follow"),
    Scenario(Module, "disable", "module.remove", "prepare beforeDeleteHelm helm afterDeleteHelm forget", writes=5),
    Scenario(Source, "upgrade", "module-source.upgrade", "keep switch follow"),
    Scenario(Source, "roll_back", "module-source.rollback", "keep switch follow", "upgrade"),
    Scenario(
        GlobalHook,
        "edit",
        "modules.converge",
        "load onStartup synchronize beforeAll settle crds remove run afterAll check",
    ),
    Scenario(GlobalHook, "edit", "global.hooks", "load run"),
    Scenario(ShellHook, "edit", "shell.start", "load onStartup synchronize check"),
    Scenario(ShellHook, "send_event", "hook.run", "run"),
    Scenario(ShellHook, "replay", "hook.replay", "run", may_fail_with="The replay was interrupted"),
    _DOGU_INSTALL,
    _DOGU_INSTALL.cancelled("clean-up", after="apply"),
    _DOGU_UPGRADE,
    _DOGU_UPGRADE.cancelled("clean-up", after="apply"),
    _DOGU_ADJUST,
    _DOGU_ADJUST.cancelled("clean-up", after="mode"),
    Scenario(Dogu, "revert_stop", "dogu.adjust", "resolve mode", "stop", writes=2),
    _DOGU_DELETE,
    _DOGU_DELETE.cancelled("clean-up", after="objects"),
    Scenario(Dogu, "delete_resource", "dogu.delete-volume", "volume"),
    _ROLLOUT,
    _ROLLOUT.cancelled("halt", during="hosts"),
    Scenario(Installation, "remove_replica", "installation.rollout", "remove drop", "add_replica", writes=8),
    _REPAIR,
    _REPAIR.cancelled("halt", after="plan"),
    _DELETE,
    _DELETE.cancelled("halt", after="stop"),
    Scenario(Template, "create", "installation.templates", "apply", writes=1),
    _STACK,
    # A child that is held cannot end, so its cancelled parent has to wait for it.
    replace(_STACK, steps="children", writes=0, interlude_at=Boundary("release.upgrade", "plan", "after")),
    Scenario(Stack, "upgrade_in_vain", "stack.rollout", "undo", writes=10, may_fail_with="Not healthy within"),
)


def of(kind, step):
    """None if no scenario goes through this step."""
    return next((each for each in ALL if each.kind == kind and step in each.steps.split()), None)
