"""Previewing and requesting changes to a release."""

import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from project.accounts import scopes_gate
from project.accounts.roles import Actor, Role
from project.clusters import access, confinement
from project.common.errors import Conflict, Invalid, StalePlan, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.controls import reach
from project.operations import kinds, limits, plans
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation
from project.storage.transactions import writing
from releases_app.helm.charts import Chart, SourceNeeded
from releases_app.helm.commands import Helm
from releases_app.helm.plans import Side
from releases_app.helm.records import Header
from releases_app.helm.store import ReleaseRef
from releases_app.inspection import secrecy
from releases_app.plans import clearance, planner
from releases_app.releases import (
    archives,
    changes,
    chart_choice,
    chart_tests,
    install,
    locks,
    options,
    owners,
    recovery,
    rollback,
    supplied,
    uninstall,
    upgrade,
)
from releases_app.releases.options import Options
from releases_app.upgrades import assessment, checklist, guards

# Each preview starts Helm in the web process.
_previews = threading.BoundedSemaphore(4)
PREVIEW_QUEUE_SECONDS = 20

# What a request calls the fields that it is compared with its plan by.
_FIELD_NAMES = dict.fromkeys(("archive", "repository", "source"), "chart")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Change:
    """A checked request. Previewing it and submitting it lead to the same plan function."""

    actor: Actor
    kind: kinds.Kind
    title: str
    request: Tree
    history: list[Header]
    compute: Callable[[Masker], changes.Planned]
    more_lanes: dict[str, bool] = field(default_factory=dict)

    @property
    def _limited_request(self) -> Tree:
        if self.actor.is_limited:
            return {**self.request, limits.SCOPES: list(self.actor.scopes)}
        if limits.SCOPES in self.request:  # the chart could do more than that plan showed
            raise StalePlan("The plan is stale: it was previewed with a limited person's rights. Preview again.")
        return self.request

    def preview(self) -> Tree:
        masker = secrecy.masker_for(changes.release_of(self.request), self.history)
        with confinement.acting(self.actor, self.request["cluster"], self.request["namespace"]):
            planned = limited(lambda: changes.masked(masker, lambda: self.compute(masker)))
        plan, found = planned.plan, planned.memo.get("found")
        inputs = {**changes.inputs(self.history), **plan.inputs}
        request = {**self._limited_request, "seen_warnings": changes.warnings_in(plan), "found": found}
        return plans.keep(self.kind, changes.release_of(request).key, request, inputs, plan.shown())

    def submit(self) -> Operation:
        release = changes.release_of(self.request)
        if archive := self.request.get("archive"):
            archives.pin(archive)
        is_harmless = self.kind in (recovery.KIND, chart_tests.KIND)
        cause = "" if is_harmless else owners.of(release, self.history).warning
        lanes = recovery.lanes(release) if self.kind is recovery.KIND else {**self.more_lanes, release.key: EXCLUSIVE}
        request, foreseen = self._limited_request, reach.foresee(self.kind, release.key, self.preview)
        if foreseen.plan:
            request = {**plans.bound_request(foreseen.plan), **request}
        with writing():
            checklist.audit_overrides(self.actor, release.key, self.request.get("overrides") or {})
            if self.kind in (rollback.KIND, uninstall.KIND):
                operations.prompt(lanes__has_key=release.key, holds_lanes=True)  # so that they give way
            return operations.submit(
                self.kind,
                target=release.key,
                title=self.title,
                lanes=lanes,
                request={**request, "known_records": [header.uid for header in self.history]},
                cause=cause,
                actor=self.actor,
                plan=foreseen.plan,
                namespaces=foreseen.namespaces,
            )


def limited(preview: Callable[[], Result]) -> Result:
    if not _previews.acquire(timeout=PREVIEW_QUEUE_SECONDS):
        raise Unavailable("Too many previews are running. Try again in a moment.")
    try:
        return preview()
    finally:
        _previews.release()


def installing(
    actor: Actor,
    release: ReleaseRef,
    *,
    chart: str = "",
    version: str = "",
    values: Tree | str | None = None,
    how: Options | None = None,
    overrides: Mapping[str, str] | None = None,
    accept_refusals: Sequence[str] | None = None,
    plan: uuid.UUID | None = None,
) -> Change:
    actor.require(Role.OPERATOR, "install a release")
    scopes_gate.require(actor, release.cluster, release.namespace)
    access.require_namespace(release.cluster, release.namespace)
    access.require_reachable(release.cluster)
    parsed, fields = None if values is None else supplied.parse(values), (how or Options()).fields
    install.require_free(release, history := release.history())
    if not chart.strip() and not plan:
        raise Invalid("`chart` is needed: `repository/name`, or for admins an archive's URL or an oci:// address.")
    choice = chart_choice.named(actor, chart, version)
    unmasked, origins = supplied.unmask(parsed, release, history, choice.defaults)
    asked = {"values": unmasked, **choice.fields, **fields, "server": access.client(release.cluster).server}
    request = _passing(actor, _request(install.KIND, release, history, asked, plan), accept_refusals, overrides)
    resolved = changes.requested_chart(request["archive"]) if request["archive"] else None
    name, lanes = _name_and_lanes(release, resolved, version, plan)
    compute = _rendering(install.plan, request, history, origins, choice, supplied.locating(values, name))
    return Change(actor, install.KIND, f"Install {release}", request, history, compute, lanes)


def upgrading(
    actor: Actor,
    release: ReleaseRef,
    *,
    values: Tree | str | None = None,
    reuse_values: bool | None = None,
    chart: str = "",
    version: str = "",
    how: Options | None = None,
    overrides: Mapping[str, str] | None = None,
    accept_refusals: Sequence[str] | None = None,
    plan: uuid.UUID | None = None,
) -> Change:
    actor.require(Role.OPERATOR, "upgrade a release")
    parsed = None if values is None else supplied.parse(values, replaces=not reuse_values)
    fields, history = (how or Options()).fields, _changeable_history(release)
    choice = chart_choice.named(actor, chart, version)
    if not chart.strip() and not plan:
        choice = chart_choice.recorded(actor, release, history, version)
    unmasked, origins = supplied.unmask(parsed, release, history, choice.defaults)
    asked = {"values": unmasked, "reuse_values": reuse_values, **choice.fields, **fields}
    request = _passing(actor, _request(upgrade.KIND, release, history, asked, plan), accept_refusals, overrides)
    request.setdefault("takes_newest", bool(chart.strip()) and "://" not in chart and not version.strip())
    if not options.waits(request) and guards.demands_a_gate(release):
        actor.require(Role.ADMIN, "skip the health gate that an admin has set for a release")
    request, resolved = _with_chart(actor, request, history)
    name, lanes = _name_and_lanes(release, resolved, version, plan)
    compute = _rendering(upgrade.plan, request, history, origins, choice, supplied.locating(values, name))
    return Change(actor, upgrade.KIND, f"Upgrade {release}", request, history, compute, lanes)


def rolling_back(
    actor: Actor,
    release: ReleaseRef,
    *,
    revision: int | None = None,
    force_conflicts: bool | None = None,
    no_hooks: bool | None = None,
    wait: bool | None = None,
    timeout: float | str | None = None,
    accept_refusals: Sequence[str] | None = None,
    plan: uuid.UUID | None = None,
) -> Change:
    actor.require(Role.OPERATOR, "roll back a release")
    history = _changeable_history(release)
    target = None if plan and revision is None else rollback.target_revision(release, history, revision)
    how = Options(force_conflicts=force_conflicts, no_hooks=no_hooks, wait=wait, timeout=timeout)
    asked = {"revision": target, **how.fields}
    request = _passing(actor, _request(rollback.KIND, release, history, asked, plan), accept_refusals)
    title = f"Roll back {release} to revision {request['revision']}"
    return Change(actor, rollback.KIND, title, request, history, lambda masker: rollback.plan(request, history, masker))


def uninstalling(
    actor: Actor,
    release: ReleaseRef,
    *,
    keep_history: bool | None = None,
    overrides: Mapping[str, str] | None = None,
    accept_refusals: Sequence[str] | None = None,
    plan: uuid.UUID | None = None,
) -> Change:
    actor.require(Role.OPERATOR, "uninstall a release")
    history = _history(release)
    asked = {"keep_history": keep_history if plan else bool(keep_history)}
    request = _passing(actor, _request(uninstall.KIND, release, history, asked, plan), accept_refusals, overrides)
    uninstall.require_something_left(request, history)
    title = f"Uninstall {release}"
    return Change(
        actor, uninstall.KIND, title, request, history, lambda masker: uninstall.plan(request, history, masker)
    )


def recovering(actor: Actor, release: ReleaseRef, *, plan: uuid.UUID | None = None) -> Change:
    """Asking for it is the person's word that the writer is gone."""
    actor.require(Role.OPERATOR, "recover a release")
    history = _history(release)
    lock = recovery.fingerprint(recovery.locked_revision(release, history))
    if plan and plans.find(plan, recovery.KIND, release.key).request["lock"] != lock:
        raise StalePlan("The plan is stale: the release was written since the preview, so its writer may be alive.")
    request = _request(recovery.KIND, release, history, {"lock": lock}, plan)
    return Change(
        actor,
        recovery.KIND,
        f"Recover {release}",
        request,
        history,
        lambda _: changes.Planned(recovery.plan(release, history)),
    )


def testing(actor: Actor, release: ReleaseRef, *, plan: uuid.UUID | None = None) -> Change:
    actor.require(Role.OPERATOR, "test a release")
    history = _changeable_history(release)
    chart_tests.tested_revision(release, history)
    request = _request(chart_tests.KIND, release, history, {}, plan)
    return Change(
        actor, chart_tests.KIND, f"Test {release}", request, history, lambda _: chart_tests.plan(request, history)
    )


def _history(release: ReleaseRef) -> list[Header]:
    access.require_namespace(release.cluster, release.namespace)
    access.require_reachable(release.cluster)
    return release.existing_history()


def _changeable_history(release: ReleaseRef) -> list[Header]:
    """Waiting makes sense for a pending revision, but an uninstall that is alive leaves nothing to change."""
    history = _history(release)
    if (newest := history[-1]).status == "uninstalling" and not locks.is_abandoned(newest):
        raise Conflict(f"The release {release} is uninstalling. If that is stuck, recover it or uninstall it again.")
    return history


def _name_and_lanes(
    release: ReleaseRef, chart: Chart | None, version: str, plan: uuid.UUID | None
) -> tuple[str, dict[str, bool]]:
    """Refuses now what would be refused later. A chart that has yet to be fetched is None."""
    if chart is None:
        return "", {}
    chart_choice.require_version(chart, version, is_planned=bool(plan))
    return chart.name, assessment.needed_lanes(release, chart)


def _rendering(
    plan: Callable[[Tree, list[Header], Helm, Masker], changes.Planned],
    request: Tree,
    history: list[Header],
    origins: list[Side],
    choice: chart_choice.Choice,
    locating: AbstractContextManager[None],
) -> Callable[[Masker], changes.Planned]:
    def compute(masker: Masker) -> changes.Planned:
        if choice.trouble:
            raise choice.trouble
        for origin in origins:  # or a preview would show an older secret that was moved under an ordinary name
            origin.teach(masker)
        with locating:
            return plan(request, history, Helm(request["cluster"], request["namespace"], request["name"]), masker)

    return compute


def _with_chart(actor: Actor, request: Tree, history: list[Header]) -> tuple[Tree, Chart | None]:
    """An upgrade's chart. None if that has yet to be fetched."""
    if request.get("source"):
        return request, None
    release = changes.release_of(request)
    base = upgrade.base_of(release, history)
    try:
        return request, upgrade.source_of(request, history, base).chart
    except SourceNeeded as lack:
        with confinement.acting(actor, release.cluster, release.namespace):
            helm = Helm(release.cluster, release.namespace, release.name)
            request = limited(partial(upgrade.with_found_chart, request, history, helm, lack))
    return request, upgrade.source_of(request, history, base).chart


def _passing(
    actor: Actor, request: Tree, refusals: Sequence[str] | None, overrides: Mapping[str, str] | None = None
) -> Tree:
    """Both can be given with a plan that showed the failure. The overrides of an admin's plan still take an admin."""
    return {
        **request,
        "overrides": checklist.checked_overrides(actor, overrides or request.get("overrides")),
        clearance.ACCEPTED: options.accepted(refusals or request.get(clearance.ACCEPTED)),
    }


def _request(kind: kinds.Kind, release: ReleaseRef, history: list[Header], asked: Tree, plan: uuid.UUID | None) -> Tree:
    """A named plan supplies what the request leaves out, and must agree with the rest."""
    if plan is None:
        return {**changes.address(release), **asked}
    kept = plans.find(plan, kind, release.key)
    for key, value in asked.items():
        planned = options.DEFAULTS.get(key, False) if kept.request.get(key) is None else kept.request[key]
        if value is not None and digest(value) != digest(planned):
            name = _FIELD_NAMES.get(key, key)
            raise StalePlan(f"The plan is stale: it was not previewed with this `{name}`. Preview again.")
    plans.require_fresh(
        kept.inputs,
        {**changes.inputs(history), **planner.registry_inputs(release.cluster), **assessment.inputs(release)},
    )
    return {**kept.request, "planned_inputs": kept.inputs}
