from modules_app.models.bindings import Binding, SnapshotEntry, Task
from modules_app.models.dependencies import DependencyChoice
from modules_app.models.history import ConfigChange, ConfigWrite, HookError, SeenConfig
from modules_app.models.hooks import Hook, HookRun, Series
from modules_app.models.modules import Module, Owner, Phase, owner_of
from modules_app.models.scopes import Global, Scope, ShellFolder
from modules_app.models.sources import InstalledVersion, SourceTree

__all__ = [
    "Binding",
    "ConfigChange",
    "ConfigWrite",
    "DependencyChoice",
    "Global",
    "Hook",
    "HookError",
    "HookRun",
    "InstalledVersion",
    "Module",
    "Owner",
    "Phase",
    "Scope",
    "SeenConfig",
    "Series",
    "ShellFolder",
    "SnapshotEntry",
    "SourceTree",
    "Task",
    "owner_of",
]
