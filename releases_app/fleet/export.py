"""A stack file of what runs in a cluster, such that applying it changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from project.accounts import scopes, scopes_gate
from project.accounts.roles import Actor
from project.clusters import access
from project.clusters.models import Cluster
from project.common import names
from project.common.errors import Invalid, NotFound, TooLarge
from project.common.masking import Masker, boundary
from project.common.masking.places import Leaf, rewritten
from project.common.trees import Path, Tree
from project.storage import keys
from releases_app.charts import ordering
from releases_app.charts.models import Listing
from releases_app.helm import archives, records, store
from releases_app.helm.records import Damaged, Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases.desired import SecretValue
from releases_app.releases.models import Release
from releases_app.releases.observed import neighbours, secrecy
from releases_app.releases.service import queries
from releases_app.stacks.desired.document import MAX_RELEASES
from releases_app.stacks.models import Member, Stack
from releases_app.stacks.plan.chart_choice import is_exact


@dataclass(frozen=True)
class Export:
    stack: Tree
    notes: list[str]


@dataclass(frozen=True)
class _Running:
    release: ReleaseRef
    record: Record  # its last deployed revision
    newest: Header
    masker: Masker
    values_from: list[Tree]


class _LeftOut(Exception):
    """Its message says why."""


def of(actor: Actor, cluster_name: str, namespace: str, name: str) -> Export:
    """The mirror only says which releases to read from the cluster."""
    if namespace := namespace.strip().lower():
        scopes_gate.require(actor, cluster_name, names.label(namespace, "`namespace`"))
    name = names.label(name.strip() or namespace or access.get(cluster_name).name, "The stack's `name`")
    queries.require_listed(cluster_name, namespace)
    access.require_reachable(cluster_name)
    cluster, rows = access.get(cluster_name), queries.search_for(actor, cluster_name, namespace=namespace)
    members = {(each.namespace, each.name): each for each in Member.objects.filter(cluster=cluster)}
    free = rows.filter(module="", flux="", damage="").exclude(status="uninstalled").values_list("namespace", "name")
    if (count := sum(key not in members or members[key].stack_id == name for key in free)) > MAX_RELEASES:
        raise TooLarge(f"There are {count} releases, and a stack has at most {MAX_RELEASES}. Export one `namespace`.")
    notes, running = [] if namespace else list(_notes_on_gaps(actor, cluster)), []
    # With a guard of its own. The response's would put in masks that the release at hand cannot undo.
    with boundary.guarded(keys.new_masker()) as guard:
        for row in rows:
            try:
                running.append(_read(row, name, members.get((row.namespace, row.name))))
            except (_LeftOut, Damaged, Invalid, NotFound) as why:
                notes.append(f"{row.namespace}/{row.name} is left out. {why}")
        guard.catch_up()
    entries = {str(each.release): _entry(each, guard, notes) for each in running}
    declared = {str(each.release): neighbours.needs_of(each.release, each.record.chart_metadata) for each in running}
    needs = {key: {need.name for need in its if need.name in entries} for key, its in declared.items()}
    notes += [f"{one} needs {other}, but `needs` leaves that out: it closes a cycle." for one, other in uncycle(needs)]
    releases = [entry | ({"needs": sorted(needs[key])} if needs[key] else {}) for key, entry in entries.items()]
    stages = {} if cluster.is_default else {"stages": [{"name": cluster.name, "clusters": {"name": cluster.name}}]}
    if not releases:
        notes.append("There is no release to export.")
    if scopes.narrow(Member.objects.filter(stack=name).exclude(cluster=cluster), actor).exists():
        notes.append(f"The stack {name} also has releases in other clusters. Applying this file would orphan them.")
    return Export({"name": name, **stages, "releases": releases}, notes)


def uncycle(needs: dict[str, set[str]]) -> list[tuple[str, str]]:
    """Takes needs out until no cycle is left, and returns them. A guard admits cycles, but a stack does not."""
    removed = []
    while True:
        try:
            TopologicalSorter({key: sorted(its) for key, its in needs.items()}).prepare()
        except CycleError as error:
            needed, needing = error.args[1][:2]
            needs[needing].remove(needed)
            removed.append((needing, needed))
        else:
            return removed


def _notes_on_gaps(actor: Actor, cluster: Cluster) -> Iterator[str]:
    if cluster.watched_namespaces and not actor.is_limited:
        yield f"Only these namespaces are watched: {', '.join(cluster.watched_namespaces)}."
    for namespace in sorted(cluster.unread):
        if actor.reaches(cluster.name, namespace):
            yield f"The namespace {namespace} is left out. Its releases cannot be read."


def _read(row: Release, stack: str, member: Member | None) -> _Running:
    if row.stale:
        raise _LeftOut("It cannot be read now.")
    history = (release := row.ref).existing_history()
    newest = history[-1]
    if newest.status in ("uninstalled", "uninstalling"):
        raise _LeftOut(f"It is {newest.status}.")
    if module := newest.labels.get(records.MODULE_LABEL):
        raise _LeftOut(f"The module {module} manages it.")
    if records.ADDON_OPERATOR_LABEL in newest.labels:
        raise _LeftOut("A module of addon-operator manages it.")
    # A stack that is known, and does not list the release, has let go of it.
    owner = member.stack_id if member else newest.stack
    if owner not in ("", stack) and (member or not Stack.objects.filter(name=owner).exists()):
        raise _LeftOut(f"It belongs to the stack {owner}.")
    if row.damage:
        raise _LeftOut(row.damage)
    if (record := release.read(store.last_deployed(history).revision)).flux:
        raise _LeftOut(f"Flux manages it, through the HelmRelease {record.flux}.")
    masker = archives.side_of(record).teach(secrecy.masker_for(release, history))
    return _Running(release, record, newest, masker, member.values_from if member else [])


def _entry(running: _Running, guard: boundary.Guard, notes: list[str]) -> Tree:
    release, record, newest = running.release, running.record, running.newest
    entry: Tree = {"name": release.name, "namespace": release.namespace}
    if newest.status != "deployed":
        notes.append(
            f"Revision {newest.revision} of {release} is {newest.status}. The file has revision "
            f"{record.header.revision}, and applying it will upgrade the release."
        )
    chart, version = (str(record.chart_metadata.get(field)) for field in ("name", "version"))
    offers = _offers(chart, version)
    if not is_exact(version):
        notes.append(f"{release} has no `chart`, so it keeps the installed one. {version} would be read as a range.")
    elif record.header.repository in offers or len(offers) == 1:
        repository = record.header.repository if record.header.repository in offers else min(offers)
        entry |= {"chart": f"{repository}/{chart}", "version": offers[repository]}
    else:
        who = f"Several repositories ({', '.join(sorted(offers))}) offer" if offers else "No repository offers"
        notes.append(f"{release} has no `chart`, so it keeps the installed one. {who} {chart} {version}.")
    values = _masked(record.values, running.masker, guard)
    for source in running.values_from:
        values = _without(values, SecretValue(**source).keys)
    given = {"values": [values] if values else [], "valuesFrom": running.values_from}
    return entry | {key: value for key, value in given.items() if value}


def _without(values: Tree, path: Path) -> Tree:
    """Also without the mappings that held nothing else."""
    others, inner = {key: value for key, value in values.items() if key != path[0]}, values.get(path[0])
    rest = _without(inner, path[1:]) if path[1:] and isinstance(inner, dict) else None
    return {**values, path[0]: rest} if rest else others


def _offers(chart: str, version: str) -> dict[str, str]:
    """The repositories that have this version, each with its spelling of it."""
    listed = Listing.objects.filter(name=chart).values_list("repository", "versions")
    return {repository: found for repository, versions in listed if (found := ordering.choose(versions, version))}


def _masked(values: Tree, masker: Masker, guard: boundary.Guard) -> Any:
    """A value that holds another release's secret is masked as a whole, which this release can undo."""

    def hidden(leaf: Leaf) -> Any:
        holds_secret = isinstance(leaf.value, str) and guard.spans(leaf.value)
        return masker.secret(masker.restore(leaf.value)) if holds_secret else leaf.value

    return rewritten(masker.values(values), hidden)
