"""When a module's CRD folder is installed."""

from dataclasses import replace

from django.conf import settings

from modules_app.folders import crds as crd_files
from modules_app.lifecycle import consent, places
from modules_app.models import Global, Module
from project.common.errors import Problem
from project.common.masking import Masker
from project.common.trees import digest
from project.operations.kinds import Done, Outcome, Skipped
from project.operations.run import Run
from releases_app.helm.crds import Marks
from releases_app.plans import applier, clearance, crds


def _version(module: Module) -> str:
    return digest(module.files, Global.current_epoch())


def are_due(module: Module) -> bool:
    return (module.folder / "crds").is_dir() and module.crds_installed_with != _version(module)


def draft(module: Module, masker: Masker) -> crds.Draft:
    definitions = crd_files.read(module.folder, settings.CRD_SKIPPED_PREFIXES)
    return crds.of_module(places.CLUSTER, definitions, Marks(settings.MODULE_LABELS), masker)


def install(run: Run, module: Module) -> Outcome:
    if settings.OBSERVE:
        return Skipped("They are not installed while observing.")
    return _install(run, module, draft(module, run.masker))


def install_all(run: Run) -> Outcome:
    """Before any module runs, since an early one may use a later one's kinds."""
    due = [module for module in Module.objects.filter(enabled=True) if not module.is_held and are_due(module)]
    if not due or settings.OBSERVE:
        return Skipped("Nothing to do.")
    done = []
    for module in due:
        try:
            if (planned := draft(module, run.masker)).plan.losses or planned.plan.refusals:
                run.log(f"{module.name}: left to its own run, since they would lose data or be refused.")
            else:
                _install(run, module, planned)
                done.append(module.name)
        except Problem as problem:  # the module's own run tries again, and fails alone
            run.log(f"{module.name}: {problem}")
    return Done(f"Of {', '.join(done)}." if done else "None.")


def _install(run: Run, module: Module, planned: crds.Draft) -> Outcome:
    if planned.due:
        if question := clearance.clear(run, planned.plan, consent.given()):
            return question
        applier.write_crds(run, places.CLUSTER, planned)
        clearance.settle(run, replace(planned.plan, applied=True))
    with run.writing():
        Module.objects.filter(id=module.id).update(crds_installed_with=_version(module))
    changed = [change.name for change in planned.plan.changes]
    return Done(f"Installed {', '.join(changed)}." if changed else "They are up to date.")
