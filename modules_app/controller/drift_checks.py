"""Compares each module's release with the cluster. What is missing comes back; what was edited is shown."""

import logging
import time

from django.conf import settings
from django.db import connection
from django.utils import timezone

from modules_app.config import places
from modules_app.controller import startup
from modules_app.folders.chart import has_chart
from modules_app.metrics import store as metrics
from modules_app.models import Global, Module, Phase
from modules_app.operations import run_module
from project.clusters import access, observing
from project.common.errors import Problem
from project.common.trees import Tree
from project.live import feed
from project.operations.models import Operation
from project.storage import keys
from project.storage.transactions import writing
from releases_app.helm import archives, drift
from releases_app.releases.observed import known_drift

log = logging.getLogger(__name__)

RELEASE = "Release"


def is_at_rest(module: Module) -> bool:
    key = places.release_of(module.name).key
    return module.phase == Phase.READY and not Operation.objects.unfinished().filter(lanes__has_key=key).exists()


def is_monitored(module: Module) -> bool:
    return bool(module.enabled) and not module.is_held and not module.in_maintenance and has_chart(module.folder)


def check(module: Module) -> list[Tree]:
    """Also stores what it finds, unless the module has run meanwhile."""
    release, began = places.release_of(module.name), timezone.now()
    history = release.history()
    if history and history[-1].status == "deployed":
        record = release.read(history[-1].revision)
        masker = archives.side_of(record).teach(keys.new_masker())
        findings = drift.certain_survey(access.client(places.CLUSTER), record.objects, masker)
        known_drift.note(release, history, findings, began)
        found = drift.entries(findings, masker)
    else:
        state = history[-1].status if history else "missing"
        place = {"api_version": "", "kind": RELEASE, "namespace": release.namespace, "name": release.name}
        found = [{**place, "state": state, "paths": [], "diff": ""}]
    with writing() as now:
        current = Module.objects.filter(id=module.id, operation=module.operation_id).first()
        if current and is_at_rest(current) and not current.would_change:
            Module.objects.filter(id=module.id).update(drift=found, drift_checked_at=now)
            if current.drift != found:
                feed.publish(places.TOPIC, module.target)
    return found


def _repair(module: Module, found: list[Tree]) -> None:
    repairs_edits = settings.REPAIR_DRIFT if module.repairs_drift is None else module.repairs_drift
    if observing.is_on() or not (due := [each for each in found if repairs_edits or each["state"] != "edited"]):
        return
    if due[0]["state"].startswith(("pending-", "uninstalling")) and found != module.drift:
        return  # someone's Helm is probably still at work
    with writing():
        current = Module.objects.filter(id=module.id, operation=module.operation_id).first()
        if not current or not is_at_rest(current):
            return
        first = due[0]
        run_module.request(Global.get(), current, f"{first['kind']} {first['name']} is {first['state']}.", force=True)
        if first["kind"] == RELEASE:
            metrics.record(metrics.count(f"{metrics.ADDON}modules_helm_release_redeployed_total", module=module.name))
        elif absent := sum(each["state"] == "missing" for each in due):
            metrics.record(metrics.count(f"{metrics.ADDON}modules_absent_resources_total", absent, module=module.name))


def keep_checking() -> None:
    if not startup.ensure() or not places.is_configured():
        return
    while True:
        connection.close()  # one that broke during the pause would cost a whole check
        time.sleep(settings.DRIFT_INTERVAL)
        for name in list(Module.objects.values_list("name", flat=True)):
            module = Module.named(name)
            try:
                if module and is_monitored(module) and is_at_rest(module):
                    _repair(module, check(module))
            except Problem as problem:
                log.warning("Could not compare the module %s with the cluster: %s", name, problem)
