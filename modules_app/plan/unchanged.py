"""Spares a reload the operations that would do nothing. One look at the cluster serves for all such modules.

It checks what a module's run would: the chart, the values, the newest revision and that no object is missing. At any
doubt the module gets its run.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from modules_app.config import inputs, places
from modules_app.folders.chart import has_chart
from modules_app.models import Global, Hook, Module, Phase
from modules_app.observed import Installed, is_a_modules
from modules_app.plan.comparison import Comparison
from project.clusters import access, observing
from project.common.errors import Problem
from project.operations.models import Operation
from releases_app.helm import drift, store
from releases_app.helm.records import Record


@dataclass(frozen=True)
class Verified:
    inputs_by_name: dict[str, dict[str, str]] = field(default_factory=dict)

    def passes_over(self, shared: Global, module: Module) -> bool:
        """Counts the module as run, if nothing has happened to it since it was verified. Inside a transaction."""
        verified = self.inputs_by_name.get(module.name)
        if not verified or not _is_plain(module) or verified != inputs.of_run(shared, module):
            return False
        Module.objects.filter(id=module.id).update(requested_with=verified)
        return True


def eligible_among(shared: Global, modules: list[Module]) -> list[Module]:
    """Those without hooks whose own inputs are those of their last run, which checked them and installed the CRDs."""
    hooked = set(Hook.objects.values_list("owner", flat=True)) if modules else ()
    return [
        module
        for module in modules
        if module.target not in hooked
        and _is_plain(module)
        and {*inputs.changed_since_request(shared, module)} <= {inputs.RELOAD, inputs.ENABLED_SET}
    ]


def verify(shared: Global, eligible: list[Module]) -> Verified:
    if not eligible or observing.is_on():
        return Verified()
    busy = {lane for lanes in Operation.objects.unfinished().values_list("lanes", flat=True) for lane in lanes}
    modules = {module.name: module for module in eligible if places.release_of(module.name).key not in busy}
    try:
        objects = {latest.header.name: latest.objects for latest in _current_records(shared, modules)}
        everything = [item for items in objects.values() for item in items]
        gone = {item.identity for item in drift.missing(access.client(places.CLUSTER), everything)}
    except Problem:  # each run then meets the trouble itself, and fails alone
        return Verified()
    complete = (name for name, items in objects.items() if not any(item.identity in gone for item in items))
    return Verified({name: inputs.of_run(shared, modules[name]) for name in complete})


def _is_plain(module: Module) -> bool:
    is_at_rest = module.phase == Phase.READY and not (module.operation and not module.operation.is_finished)
    return is_at_rest and not (module.is_guarded or module.requires or module.in_maintenance)


def _current_records(shared: Global, modules: dict[str, Module]) -> Iterator[Record]:
    for latest in store.settled_in(places.CLUSTER, places.namespace(), list(modules)):
        with suppress(Problem, OSError):
            if (module := modules.get(latest.header.name)) and _is_current(shared, module, latest):
                yield latest


def _is_current(shared: Global, module: Module, latest: Record) -> bool:
    if not has_chart(module.folder) or not is_a_modules(latest.header):
        return False
    return Comparison.of(shared, module, [latest.header], Installed(latest, latest)).is_known_to_be_in(latest, module)
