"""What hooks and charts are given, and the fingerprints by which a change in it is noticed."""

from modules_app.models import Global, Module, Scope
from modules_app.values.names import ENABLED_MODULES, GLOBAL
from project.common.trees import Tree, digest

CONFIG = "Its section of the ConfigMap changed"
START = "The controller started"
RELOAD = "All modules were reloaded"
ENABLED_SET = "The set of enabled modules changed"
FILES = "Its files changed"
PATCHED = "Its hooks changed its values"


def values(shared: Global, scope: Scope, enabled_modules: list[str] | None = None) -> Tree:
    """The content of `VALUES_PATH`, and a chart's values."""
    enabled = shared.enabled_modules if enabled_modules is None else enabled_modules
    return {scope.key: scope.values, GLOBAL: {**shared.values, ENABLED_MODULES: enabled}}


def secrets(shared: Global, scope: Scope) -> list[str]:
    return [*shared.secrets_in(), *scope.secrets_in()]


def config_values(shared: Global, scope: Scope) -> Tree:
    return {GLOBAL: shared.config_values, scope.key: scope.config_values}


def of_global_settings(shared: Global) -> str:
    return digest(shared.epoch, shared.file_values, shared.schemas, shared.config_values, shared.hook_files)


def of_global(shared: Global) -> str:
    """When this changes, `beforeAll` and `afterAll` run again."""
    return digest(of_global_settings(shared), shared.enabled_modules)


def of_config(module: Module) -> str:
    return digest(module.config_values, module.in_maintenance)


def of_run(shared: Global, module: Module) -> dict[str, str]:
    """Each is named for what it means when it changes."""
    return {
        START: str(shared.epoch),
        RELOAD: str(shared.reloads),
        "The global values changed": digest(shared.values),
        "The global settings changed": digest(shared.config_values),
        ENABLED_SET: digest(shared.enabled_modules),
        CONFIG: of_config(module),
        PATCHED: "",  # differs only if a run could not be requested at the time
        FILES: digest(module.files, module.file_values, module.schemas),
    }


def changed_since_request(shared: Global, module: Module) -> list[str]:
    wanted = of_run(shared, module)
    return [cause for cause, fingerprint in wanted.items() if module.requested_with.get(cause) != fingerprint]
