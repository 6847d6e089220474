"""What `serve` runs for the apps."""

import time
from collections.abc import Callable
from functools import wraps

from django.conf import settings

from modules_app.controller import bindings, drift_checks
from modules_app.controller import watches as modules
from modules_app.runner import records
from modules_app.sources import setting as module_sources
from modules_app.webhooks import controller as webhooks
from modules_app.webhooks import server
from project.common import scratch
from project.common.masking import shapes
from project.controls import freezes
from project.notifications import delivery
from project.operations import upkeep as operations
from project.operations.planning import Plan
from project.site.accounts import oidc
from project.timeline import retention
from project.web.idempotency import once
from releases_app.charts import upkeep as charts
from releases_app.dogus.controller import watches as dogus
from releases_app.helm import binary
from releases_app.installations.controller.watches import InstallationController
from releases_app.installations.server_metrics import reader
from releases_app.registries import upkeep as registries
from releases_app.releases.controller import drift_rounds, mirror, workloads
from releases_app.releases.operations import recover
from releases_app.stacks import controller as stacks

Task = Callable[[], object]


def _every(seconds: float, *chores: Task) -> Task:
    """They share a thread, and so one connection to the database."""

    @wraps(chores[0])
    def repeat() -> None:
        while True:
            for chore in chores:
                chore()
            time.sleep(seconds)

    return repeat


def _warm_up() -> None:
    """Loads what each worker would otherwise load for itself, at its first operation."""
    shapes.is_token("")
    Plan.read({})


# Once, before any role starts.
STARTUP: list[Task] = [oidc.check_settings, module_sources.check, scratch.sweep, binary.prepare, _warm_up]

# Each in a thread of the controller that leads.
CONTROLLER: list[Task] = [
    operations.keep_time,
    operations.keep_tidy,
    delivery.keep_delivering,
    _every(300, once.prune, delivery.tidy, stacks.drop_previews, retention.prune),
    _every(settings.DRIFT_INTERVAL, stacks.check_drift),
    _every(30, scratch.sweep),
    _every(5, freezes.expire),
    _every(5, binary.update_notice),
    mirror.watch_releases,
    workloads.watch_workloads,
    drift_rounds.keep_checking,
    recover.keep_unlocking,
    charts.keep_fresh,
    registries.keep_renewing,
    dogus.watch_dogus,
    dogus.keep_versions_fresh,
    InstallationController.keep_running,
    reader.keep_reading,
    modules.watch_config_map,
    modules.watch_folders,
    modules.keep_ticking,
    drift_checks.keep_checking,
    bindings.keep_watching,
    bindings.keep_schedules,
    records.keep_tidy,
    webhooks.keep_registered,
]

# More processes of the web role, by name.
WEB_SERVICES = {"webhooks": server.serve} if settings.SHELL_HOOKS_DIR else {}
