"""What hooks and charts are given, and the fingerprints by which a change in it is noticed."""

from modules_app.models import Global, Module, Scope
from modules_app.values.names import GLOBAL
from project.common.trees import Tree, digest

CONFIG = "Its section of the ConfigMap changed"
START = "The controller started"


def values(shared: Global, scope: Scope, enabled_modules: list[str] | None = None) -> Tree:
    """The content of `VALUES_PATH`, and a chart's values."""
    enabled = shared.enabled_modules if enabled_modules is None else enabled_modules
    return {scope.key: scope.values, GLOBAL: {**shared.values, "enabledModules": enabled}}


def config_values(shared: Global, scope: Scope) -> Tree:
    return {GLOBAL: shared.config_values, scope.key: scope.config_values}


def of_global(shared: Global) -> str:
    """When this changes, `beforeAll` and `afterAll` run again."""
    return digest(
        shared.epoch,
        shared.reloads,
        shared.file_values,
        shared.config_values,
        shared.hook_files,
        shared.enabled_modules,
    )


def of_config(module: Module) -> str:
    return digest(module.config_values, module.in_maintenance)


def of_run(shared: Global, module: Module) -> dict[str, str]:
    """Each is named for what it means when it changes."""
    return {
        START: str(shared.epoch),
        "All modules were reloaded": str(shared.reloads),
        "The global values changed": digest(shared.values),
        "The set of enabled modules changed": digest(shared.enabled_modules),
        CONFIG: of_config(module),
        "Its files changed": digest(module.files, module.file_values),
    }
