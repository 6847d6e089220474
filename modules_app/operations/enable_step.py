"""The converge's step that settles which modules are enabled. One whose answer cannot be had keeps its state."""

from collections.abc import Iterable

from django.conf import settings
from django.db.models import Q

from modules_app import desired, observed
from modules_app.config import inputs, places
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module, Phase
from modules_app.operations import consent, steps
from modules_app.plan.enabled import Verdict, decide
from project.common.errors import Problem
from project.live import feed
from project.operations.run import Run
from project.storage.transactions import storable

Answer = Verdict | str | None  # a verdict, why its script gave none, or None for a module that cannot be asked


def settle_all(run: Run, shared: Global) -> None:
    installed, enabled, answers = observed.installed_modules(), list[str](), {}
    for module in Module.objects.present():
        answers[module.name] = answer = _ask(run, shared, module, enabled)
        if answer.enabled if isinstance(answer, Verdict) else module.enabled:
            enabled.append(module.name)
    with run.writing():
        chosen = consent.removed_by_versions() if settings.MODULE_SOURCES else ()
        for module in Module.objects.filter(name__in=answers):
            name = module.name
            _store(shared, module, answers[name], is_installed=name in installed, is_chosen=name in chosen)
        _note_orphans(installed)
        # A module that could not be decided still has to learn that something vanished.
        undecided = shared.something_vanished and any(isinstance(answer, str) for answer in answers.values())
        Global.objects.update(enabled_modules=enabled, something_vanished=undecided)
        feed.publish(places.TOPIC)


def settle_edited(run: Run, shared: Global) -> bool:
    """False, with nothing stored, if one comes or goes. Only then can another module's script answer otherwise."""
    answers = {}
    for module in Module.objects.due(shared):
        earlier = Q(order__lt=module.order) | Q(order=module.order, name__lt=module.name)
        enabled = Module.objects.present().filter(earlier, enabled=True).values_list("name", flat=True)
        answers[module.name] = answer = _ask(run, shared, module, enabled)
        if isinstance(answer, Verdict) and answer.enabled != module.enabled:
            return False
    with run.writing():
        for module in Module.objects.filter(name__in=answers):
            _store(shared, module, answers[module.name], is_installed=False)
    return True


def _ask(run: Run, shared: Global, module: Module, enabled_so_far: Iterable[str]) -> Answer:
    if module.is_unreadable or not module.config_is_known:
        return None
    try:
        return decide(shared, module, enabled_so_far, run, run.masker, run.log)
    except Problem as problem:
        return storable(run.masker.text(str(problem)))


def _store(shared: Global, module: Module, answer: Answer, *, is_installed: bool, is_chosen: bool = False) -> None:
    """`is_chosen` says that it goes with a version that an admin has chosen."""
    if isinstance(answer, str):
        steps.change(module, script_error=answer)
        metrics.record(metrics.count(f"{metrics.ADDON}modules_discover_errors_total"))
    elif answer:
        is_asked = desired.removal_is_asked(
            was_enabled=module.enabled,
            earlier_source=module.flag_source,
            flag=answer.flag,
            something_vanished=shared.something_vanished,
        )
        is_asked = module.removal_is_asked or is_chosen or (is_asked and not module.dropped_by)
        # Otherwise the release that was listed before the scripts ran may be one that has been uninstalled since.
        is_newly_seen = module.requested_with.get(inputs.START) != str(shared.epoch)
        is_going = not answer.enabled and (module.phase != Phase.DISABLED or (is_installed and is_newly_seen))
        steps.change(
            module,
            enabled=answer.enabled,
            flag_source=answer.flag.source,
            reason=answer.reason,
            script_error="",
            phase=Phase.DELETING.value if is_going else module.phase,
            removal_is_asked=is_going and is_asked,
        )


def _note_orphans(installed: set[str]) -> None:
    Module.objects.exclude(dropped_by="").filter(enabled=False, phase=Phase.DISABLED).delete()  # it never got to run
    Module.objects.filter(path="").exclude(name__in=installed).delete()
    for name in installed - set(Module.objects.values_list("name", flat=True)):
        Module.objects.create(name=name, order=settings.UNNUMBERED_MODULES_ORDER)
