"""Plans a change against the live cluster. A preview and a run both come here."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from operator import attrgetter

from project.accounts import confinement
from project.clusters import access
from project.common.errors import Conflict, Forbidden
from project.common.masking import Masker
from project.common.trees import Tree, digest, dropped_paths
from project.kube import api_warnings, discovery
from project.kube.client import resource_path
from project.kube.errors import ignoring
from project.operations.planning import DELETE, KEEP, Plan, Refusal, listed
from releases_app.helm import archives, binary, crd_specs, differences, manifests, records, rehearsal, store
from releases_app.helm.commands import Helm
from releases_app.helm.manifests import Rendered
from releases_app.helm.postrender import edits
from releases_app.helm.records import Record
from releases_app.helm.sides import Side
from releases_app.helm.store import ReleaseRef
from releases_app.plans import (
    blindness,
    crds,
    entries,
    forecasts,
    losses,
    outdated_records,
    rendering,
    stand_ins,
    unfinished_hooks,
)
from releases_app.plans.forecasts import Forecasts, Method
from releases_app.plans.intents import Deploy, Intent, Repair, Rollback, Uninstall
from releases_app.registries import pull_secrets

LOOKED_UP = "what the chart looks up"
_FAILED_APPLY = re.compile(r"^Apply failed with \d+ conflicts?: ")


@dataclass
class Draft:
    """A plan, with what it takes to carry it out."""

    intent: Intent
    plan: Plan
    found: Forecasts
    server_side: bool = False
    output: rendering.Output | None = None
    crd_draft: crds.Draft = field(default_factory=crds.Draft)
    creates_namespace: bool = False
    made_at: float = field(default_factory=time.monotonic)


def draft(intent: Intent, helm: Helm | None, masker: Masker, output: rendering.Output | None = None) -> Draft:
    """Only a `Deploy` needs Helm. `output` spares rendering the chart a second time."""
    with api_warnings.listening() as heard:
        made, masker = _drafted(intent, helm, masker, output)
    made.plan.notes += heard.notes(masker.text)
    return made


def _drafted(
    intent: Intent, helm: Helm | None, masker: Masker, output: rendering.Output | None
) -> tuple[Draft, Masker]:
    """With the masker that suits the draft, which is another one if it is blindfolded."""
    archives.side_of(intent.base).teach(masker)
    match intent:
        case Deploy():
            assert helm
            masker.learn_declared([*intent.secrets.values()])
            if blindness.is_on():
                intent, masker, output = stand_ins.render(intent, helm, masker)
            made = _of_deploy(intent, helm, masker, output or rendering.output(intent, helm, masker))
        case Rollback():
            made = _of_rollback(intent, masker)
        case Uninstall():
            made = _of_uninstall(intent, masker)
        case Repair():
            made = Draft(intent, Plan(), forecasts.of_repair(access.client(intent.release.cluster), intent))
    _describe(made, masker)
    return made, masker


def registry_inputs(cluster: str) -> dict[str, str]:
    return {"the image registries": digest([asdict(rule) for rule in pull_secrets.rules(cluster)])}


def pull_secrets_named_in(release: ReleaseRef, record: Record) -> list[str]:
    """A stored manifest is not post-rendered again, but the Secrets that it names may be gone."""
    rules = edits.Rules(pull_secrets.rules(release.cluster))
    texts = manifests.with_hooks(record.manifest, record.hooks) if rules.pull_secrets else []
    needed = ((text, pair) for text in texts for pair in edits.apply(text, release.namespace, rules).secrets)
    return sorted({"/".join(pair) for text, pair in needed if pair[1] in text})


def namespace_exists(release: ReleaseRef) -> bool:
    with ignoring(403):
        return bool(access.client(release.cluster).find(resource_path("v1", "namespaces", name=release.namespace)))
    return True  # credentials that may not see it could not create it either


def _of_deploy(intent: Deploy, helm: Helm, masker: Masker, output: rendering.Output) -> Draft:
    release, chart = intent.release, intent.chart
    is_unknown = not (intent.base or intent.has_plain_namespace)
    if is_unknown and release.is_kept_in_config_maps():
        raise Conflict(
            f"Helm has a release {release} in ConfigMaps, made with HELM_DRIVER=configmap. Quarterdeck reads only "
            "Secrets, and would overwrite its objects. Move its records to Secrets, or choose another name."
        )
    after = Side(output.objects, intent.values, output.hooks, chart.defaults, release.name)
    # Hooks of every event, since someone with more rights may set them off later.
    stored = (item for hook in output.hooks for item in manifests.parse(str(hook.get("manifest")), release.namespace))
    _require_inside(release, stored, after.teach(masker))
    is_new = is_unknown and not namespace_exists(release)
    crd_draft = crds.of_chart(intent, output.crds, masker)
    coming_crds = [*intent.coming_crds, *(item.body for item in crd_draft.due if item.kind == crd_specs.KIND)]
    server_side = rendering.is_server_side(intent, helm)
    made = _of_helm(
        intent, after, server_side, masker, [*intent.coming_names, *[release.namespace] * is_new], coming_crds
    )
    made.output, made.crd_draft, made.creates_namespace, plan = output, crd_draft, is_new, made.plan
    plan.chart, plan.pull_secrets = chart.label, output.pull_secrets
    plan.notes += [*output.notes, *[f"The namespace {release.namespace} is created."] * is_new]
    plan.notes += unfinished_hooks.notes_on_install(intent, output.hooks)
    plan.unknowns += output.unknowns
    if output.raw.record_bytes > records.MAX_SECRET_BYTES:
        where = ("v1", "Secret", release.namespace, "of Helm's record")
        plan.refusals.append(Refusal(*where, rehearsal.INVALID, rendering.too_large(chart)))
    plan.inputs |= registry_inputs(release.cluster)
    if intent.secrets:
        plan.inputs["the values from Secrets"] = digest(masker.secret([*intent.secrets.values()]))
    is_locked = intent.history and intent.history[-1].is_locked
    if intent.templates.uses_lookup and not output.varies and not is_locked:
        plan.inputs[LOOKED_UP] = digest(output.raw.manifest)
    return made


def _of_rollback(intent: Rollback, masker: Masker) -> Draft:
    target = intent.target
    made = _of_helm(intent, archives.side_of(target), _is_server_side(target), masker)
    made.plan.chart, made.plan.to_revision = target.chart_label, target.header.revision
    made.plan.pull_secrets = pull_secrets_named_in(intent.release, target)
    return made


def _of_uninstall(intent: Uninstall, masker: Masker) -> Draft:
    base = intent.base
    made = _of_helm(intent, Side(hooks=base.hooks if base else []), _is_server_side(base), masker)
    if base and (deployed := store.last_deployed(intent.history)) != base.header:
        (was := archives.side_of(intent.release.read(deployed.revision))).teach(masker)
        if left := [f"{item.kind} {item.name}" for item in manifests.only_in(was.objects, base.objects)]:
            made.plan.notes.append(f"Helm deletes only what revision {base.header.revision} lists, not {listed(left)}.")
    return made


def _is_server_side(record: Record | None) -> bool:
    """Helm 4 replays a stored revision the way that it was applied."""
    return bool(record and record.is_server_side) and binary.find()[1] >= 4


def _of_helm(
    intent: Deploy | Rollback | Uninstall,
    after: Side,
    server_side: bool,
    masker: Masker,
    new_names: Sequence[str] = (),
    coming_crds: Sequence[Tree] = (),
) -> Draft:
    release, before, event = intent.release, archives.side_of(intent.base), intent.event
    is_there = intent.base and intent.base.header.status != "uninstalled"
    after.teach(masker)
    fired = () if intent.flags.no_hooks else after.hooks
    hooks = manifests.of_hooks(fired, release.namespace, event)
    _require_inside(release, [*before.objects, *after.objects, *hooks], masker)
    found = forecasts.of_helm(
        access.client(release.cluster),
        intent,
        after.objects,
        hooks,
        Method(binary.version(), server_side),
        masker,
        new_names=new_names,
        coming_crds=coming_crds,
    )
    plan = Plan(
        hooks=manifests.hooks_fired(fired, event),
        also_touches=sorted({hook.namespace for hook in hooks}),
        values_diff=manifests.diff(masker.values(before.values if is_there else {}), masker.own.values(after.values)),
        from_revision=intent.base.header.revision if intent.base else None,
    )
    _refuse_outdated(plan, intent, found, coming_crds)
    if not isinstance(intent, Deploy):
        plan.notes += unfinished_hooks.notes_on_running(intent)
    if is_there and event != "delete" and not (isinstance(intent, Deploy) and intent.is_module):
        plan.dropped_values = [masker.text(path) for path in dropped_paths(before.values, after.values)]
    if workers := [hook for hook in hooks if hook.kind in ("Job", "Pod")]:
        names = listed(dict.fromkeys(f"{hook.kind} {hook.name}" for hook in workers))
        plan.unknowns.append(f"What the chart's hooks do when they run is not shown: {names}.")
    return Draft(intent, plan, found, server_side)


def _refuse_outdated(
    plan: Plan, intent: Deploy | Rollback | Uninstall, found: Forecasts, coming_crds: Sequence[Tree]
) -> None:
    coming = {api for definition in coming_crds for api in rendering.api_versions_of(definition)}
    needed = (
        item
        for item in (intent.base.objects if intent.base else ())
        if f"{item.api_version}/{item.kind}" not in coming
        and not (intent.event == "delete" and item.outlives_uninstall)
    )
    if gone := outdated_records.unserved(intent.release, needed):
        advice, apis = outdated_records.advice(intent.release), {(each.api_version, each.kind) for each in gone}
        plan.refusals += [replace(each, message=f"{each.message} {advice}") for each in gone]
        plan.record_repairs = [outdated_records.address(intent.release)]
        found.kept = [each for each in found.kept if (each.item.api_version, each.item.kind) not in apis]


def _describe(made: Draft, masker: Masker) -> None:
    intent, plan, found = made.intent, made.plan, made.found
    plan.inputs |= {entries.LIVE_OBJECTS: "", **made.crd_draft.plan.inputs}
    fates = [losses.Fate(each.item, each.live, None) for each in found.deleted if each.live]
    fates += [losses.Fate(each.item, each.live, entries.outcome(each)) for each in found.written if each.live]
    replaced = "It is a hook, which Helm deletes to run it."
    fates += [
        losses.Fate(each.item, each.live or {}, None, replaced) for each in found.hooks if forecasts.replaces(each)
    ]
    lost, claims = losses.of(access.client(intent.release.cluster), fates)

    for each in sorted(found.deleted, key=attrgetter("item.identity")):
        present = each.live or {}
        entry = entries.change(each.item, DELETE, differences.comparable(present), None, masker)
        entries.record(plan, entry, present["metadata"]["uid"])
        if owner := intent.release.other_owner_of(present):
            lost.append(losses.loss(each.item, present, f"It is deleted, but now belongs to the release {owner}."))
    if staying := [each.item.name for each in found.deleted if losses.leaves_claims(each.live or {})]:
        plan.notes.append(f"The claims of StatefulSet {listed(staying)} stay, with their data.")
    for claim in claims:
        entries.record(plan, entries.consequence(claim.item, claim.because))
    for each in found.kept:
        if each.live:
            entries.record(plan, entries.change(each.item, KEEP, None, None, masker))
    for each in found.written if isinstance(intent, Repair) else sorted(found.written, key=attrgetter("item.identity")):
        entries.add(plan, each, found.old.get(each.item.identity), masker)
    for each in found.adopted:
        owner = intent.release.other_owner_of(each.live)
        plan.notes.append(f"{_label(each.item)} is taken over{f' from the release {owner}' if owner else ''}.")
        if owner and each.item.kind == crd_specs.KIND:
            lost.append(losses.loss(each.item, each.live or {}, f"It is overwritten, but {owner} keeps it.", owner))
    _judge(made, masker)

    first = made.crd_draft.plan
    plan.changes[:0], plan.refusals[:0] = first.changes, first.refusals
    plan.losses = entries.masked({each.id: each for each in [*first.losses, *lost]}.values(), masker)
    plan.unchanged += first.unchanged
    plan.notes, plan.unknowns = (
        [masker.text(text) for text in texts] for texts in (plan.notes + first.notes, plan.unknowns + first.unknowns)
    )


def _judge(made: Draft, masker: Masker) -> None:
    """Sorts what the dry runs found into refusals, notes and unknowns."""
    intent, plan, found = made.intent, made.plan, made.found
    forces = not isinstance(intent, Repair) and intent.flags.force_conflicts
    # A person can mend a misspelt field. A module or an old revision has to run as it is.
    is_strict = isinstance(intent, Deploy) and not intent.is_module
    unchecked: dict[str, list[str]] = {}
    taken = []
    for forecast in (*found.written, *found.hooks, *found.deleted, *found.kept):
        item = forecast.item
        for finding in forecast.findings:
            message = masker.text(finding.message)[: entries.MAX_MESSAGE]
            if finding.reason == rehearsal.UNKNOWN:
                unchecked.setdefault(message, []).append(f"{item.kind} {item.name}")
            elif finding.reason == rehearsal.CONFLICT and forces:
                plan.notes.append(f"Helm takes over fields of {_label(item)}: {_FAILED_APPLY.sub('', message)}")
                taken.append((item.identity, finding.message))
            elif finding.reason == rehearsal.IGNORED and not is_strict:
                plan.notes.append(f"The cluster ignores part of {_label(item)}: {message}")
            else:
                reason = rehearsal.INVALID if finding.reason == rehearsal.IGNORED else finding.reason
                names = {**item.summary(), "name": masker.text(item.name)}
                plan.refusals.append(Refusal(**names, reason=reason, message=message))
    if unchecked:
        names_unchecked = listed(name for each in unchecked.values() for name in each)
        plan.unknowns.append(f"The cluster cannot check {names_unchecked} beforehand: {next(iter(unchecked))}")
    if forces:
        plan.inputs["the fields that others manage"] = digest(sorted(taken))


def _require_inside(release: ReleaseRef, objects: Iterable[Rendered], masker: Masker) -> None:
    """The cluster would refuse a limited person these too, but only once Helm is half way through."""
    if not confinement.current():
        return
    client = access.client(release.cluster)

    def is_outside(item: Rendered) -> bool:
        with suppress(discovery.UnknownKind):
            if not discovery.resolve(client, item.kind, item.api_version).namespaced:
                return True
        return item.namespace != release.namespace

    if outside := dict.fromkeys(f"{item.kind} {item.name}" for item in objects if is_outside(item)):
        raise Forbidden(
            masker.text(
                f"This release reaches outside the namespace {release.namespace}, with {listed(outside)}. "
                "Only someone without a limit can make this change."
            )
        )


def _label(item: Rendered) -> str:
    return f"{item.kind} {item.namespace}/{item.name}"
