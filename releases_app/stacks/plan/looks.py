"""The first look at each wish, for many at once and without Helm. It finds those that are fulfilled already."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from project.accounts.roles import Actor
from project.clusters import access
from project.common.errors import Conflict, Invalid
from project.common.trees import Tree, merge
from project.kube import api_warnings
from project.operations.planning import listed
from project.storage import keys
from releases_app.guards.semver_ranges import SEMVER
from releases_app.helm import archives, live, records, store
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Header, Record
from releases_app.helm.sides import Side
from releases_app.helm.store import ReleaseRef
from releases_app.plans import planner
from releases_app.releases.observed import owners, secrecy, secret_values
from releases_app.releases.plan import chart_choice
from releases_app.stacks.desired import wishes
from releases_app.stacks.desired.wishes import Goal, Wish
from releases_app.stacks.models import Member, Stack
from releases_app.stacks.observed import standing, sync
from releases_app.stacks.plan import sameness


class Owned(Conflict):
    code = "owned"
    title = "The release belongs to something else"


@dataclass(frozen=True)
class Look:
    history: list[Header]
    is_as_wished: bool | None = False  # its record; None if only a rendering can tell
    has_drifted: bool = False  # or has objects that cannot be read
    chart: str = ""  # these two only if it is as wished
    has_tests: bool = False
    may_lack_crds: bool = False  # the Helm CLI never updates them
    notes: Sequence[str] = ()
    has_plain_namespace: bool = False  # as for `Deploy`

    @property
    def is_installed(self) -> bool:
        return bool(self.history) and self.history[-1].status != "uninstalled"


def ref(wish: Wish) -> ReleaseRef:
    return ReleaseRef(wish.cluster, wish.namespace, wish.name)


def about(wish: Wish) -> str:
    return f"{wish.label} in the cluster {wish.cluster}"


@contextmanager
def blaming(wish: Wish) -> Iterator[None]:
    """A refusal from inside names the release, and the place in the request that has its cause."""
    with wishes.at(wish.field, about(wish)):
        try:
            yield
        except secret_values.MissingSecret as missing:
            if not wish.field or missing.source not in wish.values_from:
                raise
            with wishes.at(
                f"{wish.field}.valuesFrom.{wish.values_from.index(missing.source)}.{missing.part}", about(wish)
            ):
                raise


def at_all(actor: Actor, wished: Sequence[Wish]) -> dict[str, Look]:
    """By their keys."""
    looks = standing.by_namespace(actor, (each for each in wished if each.goal != Goal.LEAVE), _in_namespace)
    return {key: look for found in looks for key, look in found.items()}


def real_values(wish: Wish, history: list[Header]) -> tuple[Tree | None, list[Side]]:
    """With the secrets that an export has masked, and the revisions that those were found in."""
    if "secret:" not in json.dumps(wish.values):
        return wish.values, []
    chart = None if wish.is_local else archives.find(wish.archive)  # or its defaults could be guesses at a mask
    return secrecy.unmask(wish.values, ref(wish), history, chart.defaults if chart else [])


def require_version(wish: Wish, installed: str) -> None:
    if wish.version and not SEMVER.admits(wish.version, installed):
        raise Invalid(f"Its chart has version {installed}, not {wish.version}. For another version, name its `chart`.")


def _in_namespace(cluster: str, namespace: str, group: list[Wish]) -> dict[str, Look]:
    with wishes.at(group[0].field):
        access.require_namespace(cluster, namespace)
    by_name = {wish.name: wish for wish in group}
    histories = store.histories_in(cluster, namespace, list(by_name))
    looks = {name: Look(history) for name, history in histories.items()}
    declared_by = dict(Member.objects.filter(cluster=cluster, namespace=namespace).values_list("name", "stack"))
    for name, wish in by_name.items():
        if wish.goal in (Goal.DEPLOY, Goal.REMOVE):
            with wishes.at(wish.field):
                _require_free(wish, looks[name], declared_by.get(name, ""))
    new = [name for name, wish in by_name.items() if wish.goal == Goal.DEPLOY and not looks[name].is_installed]
    if len(new) > 1 and planner.namespace_exists(ref(group[0])) and not store.any_in_config_maps(cluster, namespace):
        looks |= {name: replace(looks[name], has_plain_namespace=True) for name in new}
    candidates = [name for name, wish in by_name.items() if wish.goal == Goal.DEPLOY and looks[name].is_installed]
    objects = {}
    for record in store.settled_in(cluster, namespace, candidates, histories):
        wish = by_name[name := record.header.name]
        with blaming(wish):
            verdict = record.header.is_good and _is_as_wished(wish, record, histories[name])
            looks[name] = Look(histories[name], verdict, False, record.chart_label, bool(record.tests))
            if verdict and wish.stack and record.header.declared != wish.fingerprint:
                looks[name] = _at_adoption(wish, record, looks[name])
            if verdict and wish.stack:
                objects[name] = record.objects
    with api_warnings.listening() as heard:
        for name, findings in standing.drifted(cluster, objects).items():
            looks[name] = replace(looks[name], has_drifted=bool(findings))
    for name, note in _deprecations(cluster, objects) if heard else ():
        looks[name] = replace(looks[name], notes=[*looks[name].notes, note])
    return {wish.key: looks[name] for name, wish in by_name.items()}


def _deprecations(cluster: str, objects: Mapping[str, Sequence[Rendered]]) -> Iterator[tuple[str, str]]:
    """Each once, with the first release that it is about. A warning need not name its kind, so each is read again."""
    users: dict[tuple[str, str], dict[str, Rendered]] = {}
    for name, items in objects.items():
        for item in items:
            users.setdefault((item.api_version, item.kind), {})[name] = item
    for first, *others in (sorted(each.items()) for each in users.values()):
        with api_warnings.listening() as heard:
            live.read(access.client(cluster), [first[1]])
        also = f" (also for {listed(name for name, _ in others)})" * bool(others)
        yield from ((first[0], note + also) for note in heard.notes(keys.new_masker().text))


def _at_adoption(wish: Wish, record: Record, look: Look) -> Look:
    chart = archives.find(wish.archive)
    notes = owners.of(ref(wish), look.history).notes if record.flux else []
    return replace(look, may_lack_crds=bool(chart and chart.crd_files), notes=notes)


def _require_free(wish: Wish, look: Look, declared_by: str) -> None:
    labels = look.history[-1].labels if look.is_installed else {}
    if module := labels.get(records.MODULE_LABEL):
        raise Owned(f"The release {about(wish)} belongs to the module {module}.")
    if records.ADDON_OPERATOR_LABEL in labels:
        raise Owned(f"The release {about(wish)} belongs to a module of addon-operator.")
    if not wish.stack:
        return
    # Without the other stack's row, as after a lost database, nothing says that it has let go.
    other = declared_by or labels.get(records.STACK_LABEL, wish.stack)
    if other != wish.stack and (declared_by or not Stack.objects.filter(name=other).exists()):
        raise Owned(f"The release {about(wish)} belongs to the stack {other}. Apply that stack without it first.")
    if other != wish.stack and other in sync.rolling():
        raise Owned(f"The release {about(wish)} belongs to the stack {other} until that has finished its rollout.")


def _is_as_wished(wish: Wish, record: Record, history: list[Header]) -> bool | None:
    is_declared = bool(wish.stack) and record.header.declared == wish.fingerprint
    if wish.values is not None and (wish.values_from or not is_declared):
        read = secret_values.as_values(secret_values.read(ref(wish), wish.values_from))
        if not sameness.are_equal(record.values, merge(real_values(wish, history)[0] or {}, read)):
            return False
    if not wish.archive:
        require_version(wish, str(record.chart_metadata.get("version")))
        return True
    if is_declared or record.kept_chart == wish.archive:
        return True
    chart = chart_choice.requested_chart(wish.archive)
    if record.chart_label == chart.label and archives.find(record.kept_chart) == chart:  # only packed differently
        return True
    return sameness.has_chart(record, chart, is_published=not wish.is_local)
