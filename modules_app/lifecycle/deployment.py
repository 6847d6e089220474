"""Installing, upgrading and uninstalling a module's Helm release."""

import time

from django.conf import settings

from modules_app.folders.chart import has_chart
from modules_app.lifecycle import consent, inputs, places, previews, unapplied
from modules_app.lifecycle.desired import Desired, is_a_modules
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module
from project.common.errors import Problem, Unavailable
from project.live import feed
from project.operations.kinds import Done, Outcome, Skipped, Wait, ask
from project.operations.planning import Plan
from project.operations.questions import Choice, Question, Type
from project.operations.run import Run
from releases_app.helm import plans, records
from releases_app.helm.records import ADDON_OPERATOR_LABEL, Header
from releases_app.plans import applier, clearance
from releases_app.releases import changes, locks
from releases_app.releases import uninstall as uninstalling
from releases_app.upgrades import guards

IN_MAINTENANCE = "It is in maintenance, so its release is left alone. End the maintenance to go on."


def _note_secrets(run: Run, module: Module) -> None:
    for scope in (module, Global.get()):
        scope.note_secrets(run.masker)


def note_observed(run: Run, module: Module, plan: Plan) -> Outcome:
    counts = {action: count for action, count in plan.summary.items() if count and action != "unchanged"}
    run.record_plan(plan.shown())
    with run.writing():
        _note_secrets(run, module)
        Module.objects.filter(id=module.id).update(would_change=counts)
        feed.publish(places.TOPIC, module.target)
    return Done("Only planned, since Quarterdeck is observing." if counts else "Nothing would change.")


def deploy(run: Run, module: Module, *, force: bool) -> Outcome:
    release = places.release_of(module.name)
    if settings.OBSERVE:
        plan = previews.of_run(Global.get(), module, applier.helm_for(run, release), run.masker, force=force)
        return note_observed(run, module, plan)
    if not has_chart(module.folder):
        return Skipped("The module has no chart.")
    if module.in_maintenance:
        if not _is_in_force(run, module):
            unapplied.show(run, module, f"Its settings or files have changed since its last revision. {IN_MAINTENANCE}")
        return Skipped("The module is in maintenance, so its release is left alone.")
    if isinstance(desired := observe(run, module), Wait):
        return desired
    return apply(run, module, desired, force=force, gate=records.NO_GATE)


def observe(run: Run, module: Module) -> Desired | Wait:
    module.layers.schemas.check_for_helm(module.values, module.key, "The values for Helm")
    if isinstance(history := _writable_history(run, module), Wait):
        return history
    desired = Desired.of(Global.get(), module, history)
    teach(run, module)
    plans.Side.of(desired.installed.base if desired.installed else None).teach(run.masker)
    return desired


def teach(run: Run, module: Module) -> None:
    shared = Global.get()
    run.masker.learn_values(inputs.values(shared, module)).learn_secrets(inputs.secrets(shared, module))


def is_deployed(run: Run, module: Module, desired: Desired) -> bool:
    if not desired.is_deployed(module, applier.helm_for(run, desired.release), run.masker):
        return False
    if desired.installed and not desired.is_known_to_be_in(latest := desired.installed.latest, module):
        with run.writing():  # so that the next run needs no rendering
            Module.objects.filter(id=module.id).update(renders_as=desired.match(latest))
    return True


def apply(run: Run, module: Module, desired: Desired, *, force: bool, gate: str) -> Outcome:
    started = time.monotonic()
    outcome = _unless_current(run, module, desired, force) or _upgrade(run, module, desired, gate)
    with run.writing():
        _note_secrets(run, module)
        seconds = time.monotonic() - started
        metrics.record(metrics.timing(f"{metrics.ADDON}module_helm_seconds", seconds, module=module.name))
    return outcome


def _is_in_force(run: Run, module: Module) -> bool:
    teach(run, module)
    try:
        return is_deployed(run, module, Desired.of(Global.get(), module, places.release_of(module.name).history()))
    except Problem as problem:
        if problem.transient:
            raise
        return False


def _writable_history(run: Run, module: Module) -> list[Header] | Wait:
    release = places.release_of(module.name)
    history = release.history()
    is_foreign = history and history[-1].status != "uninstalled" and not is_a_modules(history[-1])
    if is_foreign and not run.approver_of("replace"):
        text = f"The release {release} exists, and no module made it. Replace it with this module's chart?"
        return ask(Question(Type.RISK, "replace", text, Choice("Replace the release")))
    if history and history[-1].is_pending:
        return locks.clear(run, release, sole_writer=True)
    if history and history[-1].status == "uninstalling":
        run.log("An uninstall was interrupted, and is finished first.")
        draft = applier.redraft(run, uninstalling.intend(release, history))
        return applier.apply(run, draft, consent=consent.given()) or release.history()
    return history


def _unless_current(run: Run, module: Module, desired: Desired, force: bool) -> Outcome | None:
    is_own = bool(desired.history) and locks.is_own(run, desired.history[-1])
    if (force and not is_own) or not is_deployed(run, module, desired):
        return None
    note = f"Revision {desired.history[-1].revision} is up to date."
    if is_own:
        return Done(note)
    if gone := desired.missing():
        run.log(f"Missing: {', '.join(f'{item.kind} {item.name}' for item in gone)}")
        return None
    if run.operation.plan and not run.operation.plan.get("applied"):  # that of an attempt which was refused
        clearance.record(run, Plan(applied=True))
    return Skipped(note)


def _upgrade(run: Run, module: Module, desired: Desired, gate: str) -> Outcome:
    release, history, started = desired.release, desired.history, time.monotonic()
    labels = {
        records.MODULE_LABEL: module.name,
        records.INPUTS_LABEL: desired.fingerprint,
        records.CHART_LABEL: "none",
        records.GATE_LABEL: gate,
    }
    if history and ADDON_OPERATOR_LABEL in history[-1].labels:
        labels[ADDON_OPERATOR_LABEL] = "none"  # inherited, it would tell addon-operator that nothing has changed
    helm, revision = applier.helm_for(run, release), locks.next_revision(history)
    draft = applier.handed_on(run, history) or desired.draft(helm, run.masker, repairs=run.request["force"])
    signature = applier.Signature(run.masker.text(run.operation.cause).removesuffix("."), labels)
    if question := applier.apply(run, draft, signature, consent.given()):
        return question
    if not changes.stamped_by(run)([header for header in release.history() if header.revision == revision]):
        raise Unavailable(f"Helm reported success, but revision {revision} is not recorded as deployed.")
    applier.ensure_pull_secrets(run, release, after_helm=True)
    with run.writing():
        Module.objects.filter(id=module.id).update(drift=[])
        name, seconds = f"{metrics.ADDON}helm_operation_seconds", time.monotonic() - started
        metrics.record(metrics.timing(name, seconds, module=module.name, operation="upgrade"))
    return Done(f"Revision {revision} is deployed.")


def uninstall(run: Run, name: str) -> Outcome:
    release = places.release_of(name)
    if not (history := release.history()) or history[-1].status == "uninstalled":
        return Skipped("There is no release.")
    if not is_a_modules(history[-1]):
        return Skipped(f"No module made the release {release}, so it is left alone.")
    if isinstance(cleared := locks.clear(run, release, sole_writer=True), Wait):
        return cleared
    if question := applier.apply(
        run, applier.redraft(run, uninstalling.intend(release, cleared)), consent=consent.given()
    ):
        return question
    guards.forget(release)
    return Done(f"Uninstalled {release}.")
