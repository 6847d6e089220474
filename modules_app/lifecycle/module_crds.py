"""When a module's CRD folder is installed."""

from django.conf import settings

from modules_app.folders import crds as crd_files
from modules_app.lifecycle import crds, places
from modules_app.models import Global, Module
from project.clusters import access
from project.common.errors import Problem
from project.common.trees import digest
from project.operations.kinds import Done, Outcome, Skipped
from project.operations.run import Run


def _version(module: Module) -> str:
    return digest(module.files, Global.current_epoch())


def are_due(module: Module) -> bool:
    return (module.folder / "crds").is_dir() and module.crds_installed_with != _version(module)


def pending(module: Module) -> list[str]:
    definitions = crd_files.read(module.folder, settings.CRD_SKIPPED_PREFIXES)
    return crds.pending(access.client(places.CLUSTER), definitions, settings.CRD_LABELS)


def install(run: Run, module: Module) -> Outcome:
    if settings.OBSERVE:
        return Skipped("They are not installed while observing.")
    definitions, client = crd_files.read(module.folder, settings.CRD_SKIPPED_PREFIXES), access.client(places.CLUSTER)
    changed = crds.install(client, definitions, settings.CRD_LABELS, check=run.check, log=run.log)
    with run.writing():
        Module.objects.filter(id=module.id).update(crds_installed_with=_version(module))
    return Done(f"Installed {', '.join(changed)}." if changed else "They are up to date.")


def install_all(run: Run) -> Outcome:
    """Before any module runs, since an early one may use a later one's kinds."""
    due = [module for module in Module.objects.filter(enabled=True) if not module.is_held and are_due(module)]
    if not due or settings.OBSERVE:
        return Skipped("Nothing to do.")
    for module in due:
        try:
            install(run, module)
        except Problem as problem:  # the module's own run tries again, and fails alone
            run.log(f"{module.name}: {problem}")
    return Done(f"Of {', '.join(module.name for module in due)}.")
