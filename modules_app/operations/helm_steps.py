"""Installing, upgrading and uninstalling a module's Helm release."""

import time
from collections.abc import Callable
from functools import partial

from modules_app.config import inputs, places
from modules_app.folders.chart import has_chart
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module
from modules_app.observed import is_a_modules, is_installed
from modules_app.operations import consent, steps
from modules_app.operations.requests import ModuleRun
from modules_app.plan import one_module
from modules_app.plan.comparison import Comparison
from project.clusters import observing
from project.common.errors import Problem
from project.operations.kinds import Done, Outcome, Skipped, Wait, ask
from project.operations.planning import Plan
from project.operations.questions import Choice, Question, Type
from releases_app.helm import archives, records
from releases_app.helm.commands import Signature
from releases_app.helm.records import ADDON_OPERATOR_LABEL, Header
from releases_app.plans import applier, clearance, locks
from releases_app.plans.memo import HelmRun
from releases_app.plans.single_run import SingleRun
from releases_app.releases.operations import guarded
from releases_app.releases.plan import remedies

IN_MAINTENANCE = "It is in maintenance, so its release is left alone. End the maintenance to go on."


def _note_secrets(run: HelmRun, module: Module) -> None:
    for scope in filter(None, (Module.named(module.name), Global.get())):
        scope.note_secrets(run.masker)


def note_observed(run: HelmRun, module: Module, plan: Plan) -> Outcome:
    counts = {action: count for action, count in plan.summary.items() if count and action != "unchanged"}
    run.record_plan(plan)
    with run.writing():
        _note_secrets(run, module)
        steps.show(run, module, would_change=counts)
    return Done("Only planned, since Quarterdeck is observing." if counts else "Nothing would change.")


def deploy(run: ModuleRun, module: Module, *, force: bool) -> Outcome:
    release = places.release_of(module.name)
    if observing.is_on():
        plan = one_module.of_run(Global.get(), module, applier.helm_for(run, release), run.masker, force=force)
        return note_observed(run, module, plan)
    if not has_chart(module.folder):
        return Skipped("The module has no chart.")
    if module.in_maintenance:
        if not _is_in_force(run, module):
            steps.show(
                run, module, not_applied=f"Its settings or files have changed since its last revision. {IN_MAINTENANCE}"
            )
        return Skipped("The module is in maintenance, so its release is left alone.")
    if isinstance(compared := observe(run, module), Wait):
        return compared
    return apply(run, module, compared, force=force, gate=records.NO_GATE)


def observe(run: HelmRun, module: Module) -> Comparison | Wait:
    module.layers.schemas.check_for_helm(module.values, module.key, "The values for Helm")
    if isinstance(history := _writable_history(run, module), Wait):
        return history
    compared = Comparison.of(teach(run, module), module, history)
    archives.side_of(compared.installed.base if compared.installed else None).teach(run.masker)
    return compared


def teach(run: HelmRun, module: Module) -> Global:
    """Tells the masker the module's secrets. Returns the global section that it has read for that."""
    shared = Global.get()
    run.masker.learn_values(inputs.values(shared, module)).learn_secrets(inputs.secrets(shared, module))
    return shared


def is_deployed(run: HelmRun, module: Module, compared: Comparison) -> bool:
    if not compared.installed or not compared.is_deployed(module, applier.helm_for(run, compared.release), run.masker):
        return False
    if not compared.is_known_to_be_in(latest := compared.installed.latest, module):
        with run.writing():  # so that the next run needs no rendering
            Module.objects.filter(id=module.id).update(renders_as=compared.match(latest))
    return True


def apply(run: ModuleRun, module: Module, compared: Comparison, *, force: bool, gate: str) -> Outcome:
    started = time.monotonic()
    signature = partial(_signature, run, module, compared, gate)
    with SingleRun(run, signature) as single_run:
        compared.render = single_run.output
        current, compared_at = _unless_current(run, module, compared, force), time.monotonic()
        outcome = current or _upgrade(run, compared, signature)
    ended, own = time.monotonic(), {"module": module.name}
    samples = [metrics.timing(f"{metrics.ADDON}module_helm_seconds", ended - started, **own)]
    with run.writing():
        _note_secrets(run, module)
        if not current and isinstance(outcome, Done):
            steps.show(run, module, drift=[])
            name = f"{metrics.ADDON}helm_operation_seconds"
            samples.append(metrics.timing(name, ended - compared_at, operation="upgrade", **own))
        metrics.record(*samples)
    return outcome


def _is_in_force(run: HelmRun, module: Module) -> bool:
    shared = teach(run, module)
    try:
        return is_deployed(run, module, Comparison.of(shared, module, places.release_of(module.name).history()))
    except Problem as problem:
        if problem.transient:
            raise
        return False


def _writable_history(run: HelmRun, module: Module) -> list[Header] | Wait:
    release = places.release_of(module.name)
    history = release.history()
    is_foreign = is_installed(history) and not is_a_modules(history[-1])
    if is_foreign and not run.approver_of("replace"):
        text = f"The release {release} exists, and no module made it. Replace it with this module's chart?"
        return ask(Question(Type.RISK, "replace", text, Choice("Replace the release")))
    if history and history[-1].is_pending:
        return locks.clear(run, release, history, sole_writer=True)
    if history and history[-1].status == "uninstalling":
        run.log("An uninstall was interrupted, and is finished first.")
        draft = applier.redraft(run, remedies.intend_uninstall(release, history))
        return applier.apply(run, draft, consent=consent.given()) or release.history()
    return history


def _unless_current(run: HelmRun, module: Module, compared: Comparison, force: bool) -> Outcome | None:
    is_own = bool(compared.history) and locks.is_own(run, compared.history[-1])
    if (force and not is_own) or not is_deployed(run, module, compared):
        return None
    note = f"Revision {compared.history[-1].revision} is up to date."
    if is_own:
        applier.confirm(run, compared.release, compared.history[-1])
        return Done(note)
    if gone := compared.missing():
        run.log(f"Missing: {', '.join(f'{item.kind} {item.name}' for item in gone)}")
        return None
    if run.operation.plan and not run.operation.planned.applied:  # that of an attempt which was refused
        clearance.record(run, Plan(applied=True))
    return Skipped(note)


def _signature(run: HelmRun, module: Module, compared: Comparison, gate: str) -> Signature:
    labels = {
        records.MODULE_LABEL: module.name,
        records.INPUTS_LABEL: compared.fingerprint,
        records.CHART_LABEL: "none",
        records.GATE_LABEL: gate,
    }
    if compared.history and ADDON_OPERATOR_LABEL in compared.history[-1].labels:
        labels[ADDON_OPERATOR_LABEL] = "none"  # inherited, it would tell addon-operator that nothing has changed
    return Signature(run.masker.text(run.operation.cause).removesuffix("."), labels)


def _upgrade(run: ModuleRun, compared: Comparison, signature: Callable[[], Signature]) -> Outcome:
    release, history = compared.release, compared.history
    helm, revision = applier.helm_for(run, release), locks.next_revision(history)
    draft = applier.handed_on(run, history) or compared.draft(helm, run.masker, repairs=run.request.force)
    if question := applier.apply(run, draft, signature(), consent.given()):
        return question
    made = locks.own_revision(run, release.only(revision))
    return applier.confirm(run, release, made)


def uninstall(run: HelmRun, name: str) -> Outcome:
    release = places.release_of(name)
    if not is_installed(history := release.history()):
        return Skipped("There is no release.")
    if not is_a_modules(history[-1]):
        return Skipped(f"No module made the release {release}, so it is left alone.")
    if isinstance(cleared := locks.clear(run, release, history, sole_writer=True), Wait):
        return cleared
    if question := applier.apply(
        run, applier.redraft(run, remedies.intend_uninstall(release, cleared)), consent=consent.given()
    ):
        return question
    guarded.forget(release)
    return Done(f"Uninstalled {release}.")
