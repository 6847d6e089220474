"""What Helm will do to each object, by the rules that it follows and the answers of a dry run."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from project.common.errors import Problem
from project.common.masking import Masker
from project.common.trees import Tree, at
from project.kube import discovery
from project.kube.client import KubeClient
from releases_app.helm import crd_specs, drift, live, manifests, patches, rehearsal, restoring
from releases_app.helm.live import Observed
from releases_app.helm.manifests import Rendered
from releases_app.helm.rehearsal import Finding, Forecast, Rehearsal
from releases_app.plans import blindness, discretion
from releases_app.plans.crds import kind_defined_by
from releases_app.plans.intents import Deploy, Intent, Repair, Rollback, Uninstall

Key = tuple[str, str, str, str]


@dataclass
class Forecasts:
    written: list[Forecast] = field(default_factory=list)
    deleted: list[Forecast] = field(default_factory=list)
    kept: list[Forecast] = field(default_factory=list)
    hooks: list[Forecast] = field(default_factory=list)
    old: dict[Key, Rendered] = field(default_factory=dict)  # by the identity of the object that takes its place
    restorations: list[drift.Finding] = field(default_factory=list)
    adopted: list[Forecast] = field(default_factory=list)  # someone else's until now


@dataclass(frozen=True)
class Method:
    """How this Helm writes."""

    version: tuple[int, int, int]
    server_side: bool

    def confuses(self, old: Rendered | None, new: Rendered) -> bool:
        """Whether it takes one object in two versions for two objects, and so deletes the "old" one."""
        return bool(old and old.api_version != new.api_version) and (4, 0, 0) <= self.version < (4, 1, 1)


def of_helm(
    client: KubeClient,
    intent: Deploy | Rollback | Uninstall,
    objects: Sequence[Rendered],
    hooks: Sequence[Rendered],
    method: Method,
    masker: Masker,
    *,
    new_names: Collection[str] = (),
    coming_crds: Sequence[Tree] = (),
) -> Forecasts:
    old = {key_of(client, item): item for item in (intent.base.objects if intent.base else ())}
    new = {key_of(client, item) if item.name else (*item.identity[:3], str(id(item))): item for item in objects}
    leaving = [item for key, item in old.items() if key not in new and item.name]
    staying, going, hooked = (live.read(client, items) for items in (new.values(), leaving, hooks))
    found = Forecasts(old={item.identity: old[key] for key, item in new.items() if key in old})
    if blindness.is_on():
        staying = [each if _is_seen(intent, each, found) else _outlined(each) for each in staying]
        hooked = [_outlined(each) for each in hooked]
    masker.learn_objects(each.live for each in (*staying, *going, *hooked) if each.live)

    is_install = isinstance(intent, Deploy) and not intent.base
    templated = (each for each in staying if each.item.kind == crd_specs.KIND and _is_rewritten(each, found))
    trial = Rehearsal(
        client,
        intent.release.annotations,
        method.server_side,
        claims_patched_fields=not (isinstance(intent, Deploy) and intent.base and intent.base.is_server_side),
        overwrites_custom_kinds=is_install and intent.flags.take_ownership,
        newcomers={*new_names, *(each.item.name for each in (*staying, *hooked) if not each.live)},
        coming_crds={kind_defined_by(crd): crd for crd in (*coming_crds, *(each.item.body for each in templated))},
    )

    def tried(attempt: Callable[[Observed], Forecast], items: Sequence[Observed]) -> list[Forecast]:
        return live.in_parallel(
            lambda each: discretion.tried(masker, found.old.get(each.item.identity), attempt, each), items
        )

    found.written = tried(lambda each: _written(trial, intent, method, each, found), staying)
    found.hooks = live.in_parallel(lambda each: _hook(trial, each, intent.event), hooked)
    for forecast in (*found.written, *found.hooks):
        if blindness.holds_masks(forecast.item.body):
            forecast.findings = [_doubted(finding) for finding in forecast.findings]
    for each in going:
        if each.problem:
            found.kept.append(Forecast(each.item, None, findings=[trial.judged(each.item, each.problem)]))
        elif each.live:
            stays = each.item.outlives_uninstall if intent.event == "delete" else manifests.outlives_upgrade(each.live)
            (found.kept if stays else found.deleted).append(Forecast(each.item, each.live))
    doomed = [Observed(each.item, each.live) for each in found.deleted]
    found.deleted = tried(lambda each: trial.of_deletion(each.item, each.live or {}), doomed)
    if is_install and not method.server_side and not any(each.live for each in staying):
        _refuse_twins(client, objects, found)
    if isinstance(intent, Deploy) and intent.is_module and intent.base:
        _restore_first(trial, intent, intent.base.objects, found, masker)
    return found


def of_repair(client: KubeClient, intent: Repair) -> Forecasts:
    trial = Rehearsal(client, intent.release.annotations, server_side=True)
    written = live.in_parallel(lambda each: _restored(trial, intent, each), intent.findings)
    return Forecasts(written, restorations=list(intent.findings))


def replaces(hook: Forecast) -> bool:
    """Whether Helm deletes the object that is there now, before the hook runs or afterwards. It spares CRDs."""
    return bool(hook.live) and hook.item.kind != crd_specs.KIND


def _written(
    trial: Rehearsal, intent: Deploy | Rollback | Uninstall, method: Method, observed: Observed, found: Forecasts
) -> Forecast:
    item, present = observed.item, observed.live
    if observed.problem and item.name:
        return Forecast(item, None, findings=[trial.judged(item, observed.problem)])
    old = found.old.get(item.identity)
    was, obstacle = old.body if old else None, None
    if present and isinstance(intent, Rollback) and not old:
        was = present  # which is what Helm compares with, where it goes on at all
        if method.version < (4, 2):
            lack = "It exists, but the newest revision does not list it, which this Helm cannot roll back."
            obstacle = Finding(rehearsal.HELM, f"{lack} Delete it first, or upgrade to the old chart and values.")
    if present and method.confuses(old, item) and not manifests.outlives_upgrade(present):
        flaw = "Its apiVersion changes, for which Helm 4.0.0 to 4.1.0 would delete it or fail."
        obstacle = Finding(rehearsal.HELM, f"{flaw} Use Helm 4.1.1 or later.")
    is_new_to_helm = isinstance(intent, Deploy) and not (old and old.api_version == item.api_version)
    is_foreign = bool(present) and is_new_to_helm and not _is_marked(present, trial)
    if is_foreign and not intent.flags.take_ownership:
        owner = intent.release.other_owner_of(present)
        whose = f"belongs to the release {owner}" if owner else "exists, and is not marked as this release's"
        obstacle = Finding(rehearsal.OWNERSHIP, f"It {whose}. Set `take_ownership` to take it over.")
    if present and blindness.is_on() and not _is_seen(intent, observed, found):
        forecast = Forecast(item, present, findings=[Finding(rehearsal.UNKNOWN, blindness.UNSEEN)])
    else:
        forecast = trial.of_object(item, present, was)
    forecast.findings[:0] = [obstacle] if obstacle else []
    if is_foreign and not obstacle:
        found.adopted.append(forecast)
    return forecast


def _is_seen(intent: Intent, observed: Observed, found: Forecasts) -> bool:
    """By a blindfolded plan. As for a viewer, the release's record has to list it."""
    return observed.item.identity in found.old and not intent.release.other_owner_of(observed.live)


def _outlined(observed: Observed) -> Observed:
    return replace(observed, live=observed.live and blindness.outline(observed.live))


def _doubted(finding: Finding) -> Finding:
    """The server may have refused only a mask."""
    is_doubtful = finding.reason in (rehearsal.INVALID, rehearsal.CONFLICT)
    return replace(finding, reason=rehearsal.UNKNOWN) if is_doubtful else finding


def _hook(trial: Rehearsal, observed: Observed, event: str) -> Forecast:
    item, is_crd = observed.item, observed.item.kind == crd_specs.KIND
    forecast, policies = trial.of_hook(item, observed.live), _words(item, "helm.sh/hook-delete-policy")
    if not is_crd and (not policies or "before-hook-creation" in policies):
        return forecast
    runs_twice = {f"pre-{event}", f"post-{event}"} <= _words(item, "helm.sh/hook")
    if not trial.server_side and (observed.live or (runs_twice and (is_crd or "hook-succeeded" not in policies))):
        cause = "This hook exists by then, and Helm does not delete it first. Delete it, or change its delete policy."
        forecast.findings.append(Finding(rehearsal.HELM, cause))
    if not policies & {"hook-succeeded", "hook-failed"}:
        forecast.live = None  # it is never deleted
    return forecast


def _words(hook: Rendered, annotation: str) -> set[str]:
    text = str(at(hook.body, "metadata", "annotations", annotation) or "")
    return {word.strip() for word in text.lower().split(",") if word.strip()}


def _refuse_twins(client: KubeClient, objects: Sequence[Rendered], found: Forecasts) -> None:
    counts = Counter(key_of(client, item) for item in objects if item.name)
    for forecast in found.written:
        if counts[key_of(client, forecast.item)] > 1:
            forecast.findings.append(Finding(rehearsal.HELM, "The chart renders it twice, and Helm creates it twice."))


def _restore_first(
    trial: Rehearsal, intent: Deploy, deployed: Sequence[Rendered], found: Forecasts, masker: Masker
) -> None:
    def is_suspect(forecast: Forecast) -> bool:
        is_left_edited = intent.repairs and not (trial.server_side or patches.is_built_in(forecast.item.api_version))
        return bool(forecast.live) and (forecast.finds(rehearsal.INVALID) or is_left_edited)

    places = {
        old.identity: place
        for place, forecast in enumerate(found.written)
        if is_suspect(forecast) and (old := found.old.get(forecast.item.identity))
    }
    suspects = [item for item in deployed if item.identity in places]
    for finding in drift.survey(trial.client, deployed, masker, suspects) if suspects else ():
        if finding.state != "edited":
            continue
        item = found.written[place := places[finding.item.identity]].item
        forecast = _restored(trial, intent, finding)
        if forecast.after and item.body != finding.item.body:
            forecast = trial.of_restored(item, forecast)
        if forecast.after:
            found.written[place] = forecast
            found.restorations.append(finding)


def _restored(trial: Rehearsal, intent: Intent, finding: drift.Finding) -> Forecast:
    try:
        return Forecast(finding.item, finding.live, restoring.rehearse(trial.client, finding, intent.release))
    except Problem as problem:
        return Forecast(finding.item, finding.live, findings=[trial.judged(finding.item, problem)])


def _is_rewritten(observed: Observed, found: Forecasts) -> bool:
    old = found.old.get(observed.item.identity)
    return not (observed.live and old and old.body.get("spec") == observed.item.body.get("spec"))


def _is_marked(present: Tree | None, trial: Rehearsal) -> bool:
    is_helms = at(present, "metadata", "labels", "app.kubernetes.io/managed-by") == "Helm"
    return is_helms and manifests.release_marked_on(present) == list(trial.marks.values())


def key_of(client: KubeClient, item: Rendered) -> Key:
    """Its identity, without the namespace that a manifest may give to what is in none."""
    with suppress(discovery.UnknownKind):
        if not discovery.resolve(client, item.kind, item.api_version).namespaced:
            return item.kind, item.name, "", item.group
    return item.identity
