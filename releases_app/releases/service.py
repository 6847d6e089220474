"""Previewing and requesting changes to a release."""

import json
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from project.accounts.roles import Actor, Role
from project.common import yaml
from project.common.errors import Invalid, StalePlan, TooLarge, Unavailable
from project.common.masking import Masker
from project.common.trees import Tree, digest, require_portable
from project.operations import kinds, plans
from project.operations import service as operations
from project.operations.lanes import EXCLUSIVE
from project.operations.models import Operation
from project.storage import keys
from releases_app.helm.commands import Helm
from releases_app.helm.plans import Side
from releases_app.helm.records import Damaged, Header
from releases_app.helm.store import ReleaseRef
from releases_app.releases import archives, changes, rollback, upgrade

# Each preview starts Helm in the web process.
_previews = threading.BoundedSemaphore(4)
PREVIEW_QUEUE_SECONDS = 20


@dataclass(frozen=True)
class Change:
    """A checked request. Previewing it and submitting it lead to the same plan function."""

    actor: Actor
    kind: kinds.Kind
    title: str
    request: Tree
    history: list[Header]
    compute: Callable[[Masker], Tree]

    def preview(self) -> Tree:
        masker = keys.new_masker()
        body = limited(lambda: changes.masked(masker, lambda: self.compute(masker)))
        target = changes.release_of(self.request).key
        return plans.keep(self.kind, target, self.request, changes.inputs(self.history), body)

    def submit(self) -> Operation:
        target = changes.release_of(self.request).key
        return operations.submit(
            self.kind,
            target=target,
            title=self.title,
            lanes={target: EXCLUSIVE},
            request={**self.request, "known_records": [header.uid for header in self.history]},
            actor=self.actor,
        )


def limited(preview: Callable[[], Tree]) -> Tree:
    if not _previews.acquire(timeout=PREVIEW_QUEUE_SECONDS):
        raise Unavailable("Too many previews are running. Try again in a moment.")
    try:
        return preview()
    finally:
        _previews.release()


def upgrading(
    actor: Actor,
    release: ReleaseRef,
    *,
    values: Tree | str | None = None,
    chart: str = "",
    version: str = "",
    plan: uuid.UUID | None = None,
) -> Change:
    actor.require(Role.OPERATOR, "upgrade a release")
    parsed = None if values is None else _parse_values(values)
    history = release.existing_history()
    unmasked, origins = _unmask(parsed, release, history)
    asked = {
        "values": unmasked,
        "archive": _fetch(actor, release, chart.strip(), version.strip()) if chart.strip() else None,
    }
    request = _request(upgrade.KIND, release, history, asked, plan)
    resolved = upgrade.Upgrade.resolve(request, history)  # refuses now what would be refused later
    if version.strip() not in ("", found := resolved.chart.label.rpartition(" ")[2]):
        raise Invalid(
            f"The chart has version {found}, not {version}. For another version, name its address in `chart`."
        )

    def compute(masker: Masker) -> Tree:
        for origin in origins:  # or a preview would show an older secret that was moved under an ordinary name
            origin.teach(masker)
        return upgrade.plan(request, history, Helm(release.cluster, release.namespace, release.name), masker)

    return Change(actor, upgrade.KIND, f"Upgrade {release}", request, history, compute)


def rolling_back(
    actor: Actor, release: ReleaseRef, *, revision: int | None = None, plan: uuid.UUID | None = None
) -> Change:
    actor.require(Role.OPERATOR, "roll back a release")
    history = release.existing_history()
    asked = None if plan and revision is None else rollback.target_revision(release, history, revision)
    request = _request(rollback.KIND, release, history, {"revision": asked}, plan)
    title = f"Roll back {release} to revision {request['revision']}"
    return Change(actor, rollback.KIND, title, request, history, lambda masker: rollback.plan(request, history, masker))


def _request(kind: kinds.Kind, release: ReleaseRef, history: list[Header], asked: Tree, plan: uuid.UUID | None) -> Tree:
    """A named plan supplies what the request leaves out, and must agree with the rest."""
    if plan is None:
        return {"cluster": release.cluster, "namespace": release.namespace, "name": release.name, **asked}
    kept = plans.find(plan, kind, release.key)
    for field, value in asked.items():
        if value is not None and digest(value) != digest(kept.request[field]):
            name = "chart" if field == "archive" else field
            raise StalePlan(f"The plan is stale: it was not previewed with this `{name}`. Preview again.")
    plans.require_fresh(kept.inputs, changes.inputs(history))
    return {**kept.request, "planned_inputs": kept.inputs}


def _parse_values(values: Tree | str) -> Tree:
    if isinstance(values, str):
        return yaml.load_mapping(values, "Values")
    require_portable(values, "Values")
    if len(json.dumps(values, ensure_ascii=False)) > yaml.MAX_BYTES:
        raise TooLarge(f"Values are larger than the limit of {yaml.MAX_BYTES >> 20} MiB.")
    return values


def _unmask(values: Tree | None, release: ReleaseRef, history: list[Header]) -> tuple[Tree | None, list[Side]]:
    """Puts back the secrets that were masked while editing, and says which revisions were read to find them."""
    masker, unread = keys.new_masker(), list(history)
    read: list[Side] = []
    while True:
        try:
            return masker.restore(values), read
        except Invalid:
            if not unread:
                raise
        with suppress(Damaged):
            read.append(side := Side.of(release.read(unread.pop().revision)))
            side.teach(masker.forget_searched()).values(side.values)


def _fetch(actor: Actor, release: ReleaseRef, address: str, version: str) -> str:
    if not address.startswith(("http://", "https://", "oci://")) or not (address + version).isprintable():
        raise Invalid("`chart` must be the URL of a chart archive, or an oci:// address.")
    actor.require(Role.ADMIN, "name a chart's address")
    try:
        has_login = urlsplit(address).username is not None
    except ValueError as error:
        raise Invalid(f"`chart` is not a valid address: {error}.") from None
    if has_login:
        raise Invalid("`chart` must not hold a user name or password, which would show in the process list.")
    return archives.keep(Helm(release.cluster, release.namespace, release.name).pull(address, version))
