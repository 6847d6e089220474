"""How two releases differ, in whichever clusters they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.db.models import Q

from project.accounts import scopes_gate
from project.accounts.roles import Actor
from project.clusters import access
from project.common.errors import Invalid
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations.planning import Plan
from project.storage import keys
from releases_app.fleet import pairing
from releases_app.helm import archives, manifests, store
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases.observed import revisions, secrecy
from releases_app.releases.service import queries

MAX_SUGGESTIONS = 200


@dataclass(frozen=True)
class _Read:
    record: Record
    notes: list[str]


def named(actor: Actor, text: str, parameter: str) -> ReleaseRef:
    parts = text.strip().lower().split("/")
    if len(parts) != 3 or not all(parts):
        raise Invalid(f"`{parameter}` must name a release as cluster/namespace/name, such as default/shop/web.")
    scopes_gate.require(actor, parts[0], parts[1])
    return ReleaseRef(*parts)


def address(release: ReleaseRef) -> str:
    return f"{release.cluster}/{release}"


def suggestions(actor: Actor, release: ReleaseRef) -> list[str]:
    """The other releases of its name or its chart."""
    rows = queries.search_for(actor, None)
    own = rows.filter(cluster=release.cluster, namespace=release.namespace, name=release.name)
    alike = rows.filter(Q(name=release.name) | Q(chart__in=own.values("chart"))).exclude(id__in=own)
    return ["/".join(row) for row in alike.values_list("cluster", "namespace", "name")[:MAX_SUGGESTIONS]]


def compare(a: ReleaseRef, b: ReleaseRef) -> Tree:
    """Their last deployed revisions, in the form of `revisions.diff`."""
    masker = keys.new_masker()
    one, other = _read(a, masker), _read(b, masker)

    def lined_up(objects_of: Callable[[Record], Sequence[Rendered]]) -> list[pairing.Pair]:
        def owned(record: Record) -> list[pairing.Owned]:
            return [pairing.Owned(item, record.header.namespace, record.header.name) for item in objects_of(record)]

        return pairing.line_up(owned(one.record), owned(other.record))

    changes = pairing.changes(pairs := lined_up(lambda record: record.objects), masker)
    differences = {
        "values_diff": manifests.diff(masker.values(one.record.values), masker.values(other.record.values)),
        "changes": changes,
        "hook_changes": pairing.changes(lined_up(revisions.compared_hooks), masker),
    }
    charts, notes = revisions.chart_diff(one.record, other.record, masker), one.notes + other.notes
    return {
        **differences,
        **charts,
        "plan": Plan(changes, len(pairs) - len(changes), notes=notes, values_diff=str(differences["values_diff"])),
        "a": address(a),
        "b": address(b),
        "a_revision": one.record.header.revision,
        "b_revision": other.record.header.revision,
        "same": not any((*differences.values(), charts["chart_diff"], charts["defaults_diff"])),
        "notes": notes,
    }


def _read(release: ReleaseRef, masker: Masker) -> _Read:
    """Also teaches the masker the release's secrets."""
    access.require_namespace(release.cluster, release.namespace)
    history = release.existing_history()
    record, newest = release.read(store.last_deployed(history).revision), history[-1]
    archives.side_of(record).teach(secrecy.teach(masker, release, history))
    if newest.status == "deployed":
        return _Read(record, [])
    note = f"Revision {newest.revision} of {address(release)} is {newest.status}"
    is_older = record.header.revision != newest.revision
    return _Read(record, [note + f", so this compares revision {record.header.revision}" * is_older + "."])
