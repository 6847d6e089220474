"""The steps that install `crds` folders."""

from dataclasses import replace

from modules_app.config import places
from modules_app.models import Global, Module
from modules_app.operations import consent
from modules_app.plan import crd_folder
from project.clusters import observing
from project.common.errors import Problem
from project.operations.kinds import Done, Outcome, Skipped
from releases_app.plans import applier, clearance, crds
from releases_app.plans.memo import HelmRun


def install(run: HelmRun, module: Module) -> Outcome:
    if observing.is_on():
        return Skipped("They are not installed while observing.")
    return _install(run, module, crd_folder.draft(module, run.masker))


def install_all(run: HelmRun) -> Outcome:
    """Before any module runs, since an early one may use a later one's kinds."""
    enabled = Module.objects.due(Global.get()).filter(enabled=True)
    due = [module for module in enabled if not module.is_held and crd_folder.are_due(module)]
    if not due or observing.is_on():
        return Skipped("Nothing to do.")
    done = []
    for module in due:
        try:
            if (planned := crd_folder.draft(module, run.masker)).plan.losses or planned.plan.refusals:
                run.log(f"{module.name}: left to its own run, since they would lose data or be refused.")
            else:
                _install(run, module, planned)
                done.append(module.name)
        except Problem as problem:  # the module's own run tries again, and fails alone
            run.log(f"{module.name}: {problem}")
    return Done(f"Of {', '.join(done)}." if done else "None.")


def _install(run: HelmRun, module: Module, planned: crds.Draft) -> Outcome:
    if planned.due:
        if question := clearance.clear(run, planned.plan, consent.given()):
            return question
        applier.write_crds(run, places.CLUSTER, planned)
        clearance.settle(run, replace(planned.plan, applied=True))
    with run.writing():
        Module.objects.filter(id=module.id).update(crds_installed_with=crd_folder.version(module))
    changed = [change.name for change in planned.plan.changes]
    return Done(f"Installed {', '.join(changed)}." if changed else "They are up to date.")
