"""Installing, upgrading and uninstalling a module's Helm release."""

import time
from contextlib import suppress

from django.conf import settings

from modules_app.folders.chart import has_chart
from modules_app.lifecycle import inputs, places, previews
from modules_app.lifecycle.desired import ADDON_OPERATOR_LABEL, Desired, Installed, is_a_modules
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module
from project.clusters import access
from project.common.errors import Problem, Unavailable
from project.common.trees import Tree
from project.live import feed
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.run import Run
from releases_app.helm import drift, plans, records
from releases_app.helm.commands import HelmFailed
from releases_app.helm.records import Header, Record
from releases_app.releases import changes, locks


def _note_secrets(run: Run, module: Module) -> None:
    for scope in (module, Global.get()):
        scope.note_secrets(run.masker)


def note_observed(run: Run, module: Module, plan: Tree) -> Outcome:
    counts = {action: count for action, count in plan["summary"].items() if count and action != "unchanged"}
    run.record_plan(plan)
    with run.writing():
        _note_secrets(run, module)
        Module.objects.filter(id=module.id).update(would_change=counts)
        feed.publish(places.TOPIC, module.target)
    return Done("Only planned, since Quarterdeck is observing." if counts else "Nothing would change.")


def deploy(run: Run, module: Module, *, force: bool) -> Outcome:
    release = places.release_of(module.name)
    if settings.OBSERVE:
        plan = previews.of_run(Global.get(), module, changes.helm_for(run, release), run.masker, force=force)
        return note_observed(run, module, plan)
    if not has_chart(module.folder):
        return Skipped("The module has no chart.")
    if module.in_maintenance:
        return Skipped("The module is in maintenance, so its release is left alone.")
    if isinstance(found := observe(run, module), Wait):
        return found
    return apply(run, module, *found, force=force, labels={})


def observe(run: Run, module: Module) -> tuple[Desired, list[Header]] | Wait:
    module.layers.schemas.check_for_helm(module.values, module.key, "The values for Helm")
    if isinstance(history := _writable_history(run, module), Wait):
        return history
    desired = Desired.of(Global.get(), module, Installed.read(module.name, history))
    teach(run, module)
    plans.Side.of(desired.installed.base if desired.installed else None).teach(run.masker)
    return desired, history


def teach(run: Run, module: Module) -> None:
    shared = Global.get()
    run.masker.learn_values(inputs.values(shared, module)).learn_secrets(inputs.secrets(shared, module))


def is_deployed(run: Run, module: Module, desired: Desired) -> bool:
    if not desired.installed or (latest := desired.installed.latest).header.status != "deployed":
        return False
    return is_a_modules(latest.header) and _is_same(run, module, desired, latest)


def apply(
    run: Run, module: Module, desired: Desired, history: list[Header], *, force: bool, labels: dict[str, str]
) -> Outcome:
    started = time.monotonic()
    outcome = _unless_current(run, module, desired, force) or _upgrade(run, module, desired, history, labels)
    with run.writing():
        _note_secrets(run, module)
        seconds = time.monotonic() - started
        metrics.record(metrics.timing(f"{metrics.ADDON}module_helm_seconds", seconds, module=module.name))
    return outcome


def _writable_history(run: Run, module: Module) -> list[Header] | Wait:
    release = places.release_of(module.name)
    history = release.history()
    is_foreign = history and history[-1].status != "uninstalled" and not is_a_modules(history[-1])
    if is_foreign and not run.approver_of("replace"):
        reason = f"The release {release} exists, and no module made it. Approve to replace it with this module's chart."
        return Wait(reason, for_approval=True, question="replace")
    if history and history[-1].is_pending:
        return locks.clear(run, release, sole_writer=True)
    if history and history[-1].status == "uninstalling":
        run.log("An uninstall was interrupted, and is finished first.")
        changes.helm_for(run, release).uninstall()
        return release.history()
    return history


def _unless_current(run: Run, module: Module, desired: Desired, force: bool) -> Outcome | None:
    if not desired.installed or (latest := desired.installed.latest).header.status != "deployed":
        return None
    is_own, note = locks.is_own(run, latest.header), f"Revision {latest.header.revision} is up to date."
    if (force and not is_own) or not is_a_modules(latest.header) or not _is_same(run, module, desired, latest):
        return None
    if is_own:
        return Done(note)
    if gone := drift.missing(access.client(places.CLUSTER), latest.objects):
        run.log(f"Missing: {', '.join(f'{item.kind} {item.name}' for item in gone)}")
        return None
    return Skipped(note)


def _is_same(run: Run, module: Module, desired: Desired, latest: Record) -> bool:
    """A revision that changes no object would still run the chart's hooks, so it is worth a rendering to avoid."""
    if desired.is_known_to_be_in(latest, module):
        return True
    rendering = desired.rendered_by(changes.helm_for(run, places.release_of(module.name)))
    if is_same := desired.is_rendered_in(latest, rendering):
        with run.writing():
            Module.objects.filter(id=module.id).update(renders_as=desired.match(latest))
    return is_same


def _upgrade(run: Run, module: Module, desired: Desired, history: list[Header], more: dict[str, str]) -> Outcome:
    release, revision, started = places.release_of(module.name), locks.next_revision(history), time.monotonic()
    labels = {
        **locks.stamp(run, history),
        records.MODULE_LABEL: module.name,
        records.INPUTS_LABEL: desired.fingerprint,
        records.CHART_LABEL: "none",
        **more,
    }
    if not more and history and history[-1].labels.get(records.GATE_LABEL) == records.AT_GATE:
        labels[records.GATE_LABEL] = "passed"  # it is no longer guarded, and would inherit the label
    if history and ADDON_OPERATOR_LABEL in history[-1].labels:
        labels[ADDON_OPERATOR_LABEL] = "none"  # inherited, it would tell addon-operator that nothing has changed
    if not history:
        places.ensure_namespace()
    helm = changes.helm_for(run, release)
    is_checked = desired.needs_openapi_check(helm)
    run.require_cleanup()
    try:
        with desired.deployment() as deployment:
            description = run.masker.text(run.operation.cause).removesuffix(".")
            helm.upgrade(deployment, labels, description, with_openapi_check=is_checked)
    except HelmFailed:
        with suppress(Problem):  # the error may quote a rendered Secret
            plans.Side.of(release.read(revision)).teach(run.masker)
        raise
    if (made := release.read(revision)).header.status != "deployed":
        raise Unavailable(f"Helm reported success, but revision {revision} is {made.header.status}.")
    plan = {"chart": desired.chart.label, **previews.between(desired.installed, plans.Side.of(made), run.masker, [])}
    run.record_plan({**run.operation.plan, **plan})  # with its premises, if it is guarded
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
    changes.helm_for(run, release).uninstall()
    return Done(f"Uninstalled {release}.")
