"""A module's Helm release: whose it is, and installing, previewing and uninstalling it."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from django.conf import settings

from modules_app.folders import chart as module_chart
from modules_app.lifecycle import inputs, places
from modules_app.models import Global, Module
from project.clusters import access
from project.common.errors import NotFound, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.run import Run
from releases_app.helm import manifests, plans, records, store
from releases_app.helm.charts import Chart
from releases_app.helm.commands import Deployment, Helm
from releases_app.helm.records import Header, Record
from releases_app.releases import changes, locks

_ADDON_OPERATOR_LABEL = "moduleChecksum"
_OLD_ADDON_OPERATOR_VALUE = "_addonOperatorModuleChecksum"


def is_a_modules(latest: Header) -> bool:
    """Whether Quarterdeck or addon-operator made this release for a module."""
    if latest.labels.get(records.MODULE_LABEL) == latest.name or _ADDON_OPERATOR_LABEL in latest.labels:
        return True
    with suppress(records.Damaged, NotFound):
        return _OLD_ADDON_OPERATOR_VALUE in places.release_of(latest.name).read(latest.revision).values
    return False


def installed_modules() -> set[str]:
    latest = {header.name: header for header in store.headers_in(places.CLUSTER, settings.MODULES_NAMESPACE)}
    return {name for name, header in latest.items() if header.status != "uninstalled" and is_a_modules(header)}


@dataclass(frozen=True)
class Desired:
    name: str
    chart: Chart
    values: Tree

    @classmethod
    def of(cls, module: Module) -> "Desired":
        return cls(module.name, module_chart.read(module.folder, module.name), inputs.values(Global.get(), module))

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a rendering depends on, short of `lookup`."""
        values = self.values
        if not self.chart.mentions(b"enabledModules"):  # or enabling one module would make a revision of every other
            values = {**values, "global": {**values["global"], "enabledModules": None}}
        contents = {name: hashlib.sha256(content).hexdigest() for name, content in self.chart.files.items()}
        return digest(contents, values, _capabilities() if self.chart.mentions(b"Capabilities") else None)

    @contextmanager
    def deployment(self, latest: Record | None) -> Iterator[Deployment]:
        # The module's chart is the authority on its objects. Helm refuses to force a release applied client-side.
        force = latest is None or latest.payload.get("apply_method") == "ssa"
        with tempfile.TemporaryDirectory(prefix="quarterdeck-") as folder:
            chart = self.chart.write_to(Path(folder))
            yield Deployment(chart, self.values, may_install=True, take_ownership=True, force_conflicts=force)


def _capabilities() -> Tree:
    client = access.client(places.CLUSTER)
    groups = client.get(
        "/apis", accept="application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
    )
    kinds = [
        f"{group['metadata']['name']}/{version['version']}/{resource['resource']}"
        for group in groups.get("items", [])
        for version in group.get("versions", [])
        for resource in version.get("resources", [])
    ]
    return {"version": client.get("/version").get("gitVersion"), "kinds": sorted(kinds), "groups": groups.get("groups")}


def _records(name: str, history: list[Header]) -> tuple[Record | None, Record | None]:
    """The newest record, and the one that Helm upgrades from."""
    if not history or history[-1].status == "uninstalled":
        return None, None
    release, base = places.release_of(name), store.last_deployed(history)
    latest = release.read(history[-1].revision)
    return latest, latest if base == history[-1] else release.read(base.revision)


def _plan(base: Record | None, after: plans.Side, hooks: list[Tree], masker: Masker, notes: list[str]) -> Tree:
    event = "upgrade" if base else "install"
    return {
        "from_revision": base.header.revision if base else None,
        **plans.compare(plans.Side.of(base), after, masker, hooks=hooks, event=event, notes=notes),
    }


def preview(module: Module, history: list[Header], helm: Helm, masker: Masker) -> Tree:
    desired = Desired.of(module)
    masker.learn_values(desired.values)
    latest, base = _records(module.name, history)
    with desired.deployment(latest) as deployment:
        rendering = helm.render(deployment, locked=bool(history) and history[-1].is_pending)
    notes = [plans.UNREPEATABLE] if desired.chart.is_unrepeatable else []
    if module.hooks.exists():
        notes.append("The module's hooks run first, and may set other values than those used here.")
    after = plans.Side(manifests.parse(rendering.manifest, settings.MODULES_NAMESPACE), desired.values)
    return {"chart": desired.chart.label, **_plan(base, after, list(rendering.hooks), masker, notes)}


def deploy(run: Run, module: Module, *, force: bool) -> Outcome:
    if not module_chart.has_chart(module.folder):
        return Skipped("The module has no chart.")
    if module.in_maintenance:
        return Skipped("The module is in maintenance, so its release is left alone.")
    release = places.release_of(module.name)
    history = release.history()
    is_foreign = history and history[-1].status != "uninstalled" and not is_a_modules(history[-1])
    if is_foreign and not run.operation.approved_by:
        reason = f"The release {release} exists, and no module made it. Approve to replace it with this module's chart."
        return Wait(reason, for_approval=True)
    if history and history[-1].is_pending:
        if isinstance(cleared := locks.clear(run, release, sole_writer=True), Wait):
            return cleared
        history = cleared
    desired = Desired.of(module)
    run.masker.learn_values(desired.values)
    if history and history[-1].status == "uninstalling":
        run.log("An uninstall was interrupted, and is finished first.")
        changes.helm_for(run, release).uninstall()
        history = release.history()
    if history and _is_current(run, desired, history, force):
        note = f"Revision {history[-1].revision} is up to date."
        return Done(note) if locks.is_own(run, history[-1]) else Skipped(note)
    return _upgrade(run, desired, history)


def _is_current(run: Run, desired: Desired, history: list[Header], force: bool) -> bool:
    latest = history[-1]
    if (
        latest.status != "deployed"
        or not latest.writer
        or latest.labels.get(records.INPUTS_LABEL) != desired.fingerprint
    ):
        return False
    if force and not locks.is_own(run, latest):
        return False
    if not desired.chart.uses_lookup:
        return True
    release = places.release_of(desired.name)
    record = release.read(latest.revision)
    with desired.deployment(record) as deployment:
        return changes.helm_for(run, release).render(deployment).manifest == record.manifest


def _upgrade(run: Run, desired: Desired, history: list[Header]) -> Outcome:
    release = places.release_of(desired.name)
    latest, base = _records(desired.name, history)
    plans.Side.of(base).teach(run.masker)
    labels = {
        **locks.stamp(run, history),
        records.MODULE_LABEL: desired.name,
        records.INPUTS_LABEL: desired.fingerprint,
        records.CHART_LABEL: "none",
    }
    helm = changes.helm_for(run, release)
    if not history:
        places.ensure_namespace()
    run.require_cleanup()
    with desired.deployment(latest) as deployment:
        helm.upgrade(deployment, labels, run.masker.text(run.operation.cause).removesuffix("."))
    made = release.read(locks.next_revision(history))
    if made.header.status != "deployed":
        raise Unavailable(f"Helm reported success, but revision {made.header.revision} is {made.header.status}.")
    run.record_plan({"chart": desired.chart.label, **_plan(base, plans.Side.of(made), made.hooks, run.masker, [])})
    return Done(f"Revision {made.header.revision} is deployed.")


def removal_plan(name: str, masker: Masker) -> Tree | None:
    """None if the module has no release of its own."""
    history = places.release_of(name).history()
    if not history or not is_a_modules(history[-1]) or not (latest := _records(name, history)[0]):
        return None
    plan = plans.compare(plans.Side.of(latest), plans.Side(), masker, hooks=latest.hooks, event="delete")
    return {"from_revision": latest.header.revision, **plan}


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
