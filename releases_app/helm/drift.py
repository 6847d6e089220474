"""Objects of a release that were deleted or edited behind Helm's back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from project.common.errors import Problem
from project.common.masking import Masker
from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube import discovery
from project.kube.client import APPLY_PATCH, MERGE_PATCH, KubeClient, resource_path
from project.kube.errors import ApiError, ignoring
from releases_app.helm import comparison, live, manifests
from releases_app.helm.live import Observed
from releases_app.helm.manifests import Rendered

EXEMPTION = "helm.toolkit.fluxcd.io/driftDetection"

_DRY_RUN = {"dryRun": "All", "fieldManager": "quarterdeck-drift"}
_AUTOSCALER = ("kube-controller-manager", "scale")  # as it appears among an object's field managers


@dataclass(frozen=True)
class Finding:
    """One object against its manifest."""

    item: Rendered
    state: str  # unchanged, edited, missing or unknown
    live: Tree | None = None
    problem: Problem | None = None
    is_autoscaled: bool = False
    # The fields that the manifest sets: as they are, and as they should be.
    seen: Tree | None = None
    wanted: Tree | None = None
    is_guess: bool = False  # it differs to the letter, and no dry run told what the server makes of the manifest

    @property
    def has_drifted(self) -> bool:
        return self.state in ("edited", "missing")

    @property
    def key(self) -> str:
        return "/".join(self.item.identity)

    def entry(self, masker: Masker) -> Tree:
        paths = comparison.differences(self.wanted, self.seen) if self.state == "edited" else ()
        sides = (side and masker.object(comparison.shown(side)) for side in (self.seen, self.wanted))
        shown = {"paths": [masker.text(path) for path in paths], "diff": manifests.diff(*sides)}
        return {**self.item.summary(), "state": self.state, **shown}


def missing(client: KubeClient, objects: Sequence[Rendered]) -> list[Rendered]:
    expected = [item for item in _in_force(objects) if not live.may_vanish(item)]
    return [each.item for each in map(_certain, live.read(client, expected)) if each.is_absent]


def find(client: KubeClient, objects: Sequence[Rendered], masker: Masker, *, confirm: bool = True) -> list[Tree]:
    """One entry for each object that has drifted. An object that cannot be read is an error."""
    return entries(certain_survey(client, objects, masker, confirm=confirm), masker)


def certain_survey(
    client: KubeClient, objects: Sequence[Rendered], masker: Masker, *, confirm: bool = True
) -> list[Finding]:
    observed = [_certain(each) for each in live.read(client, compared(objects))]
    return _judge_all(client, observed, objects, masker, confirm)


def entries(findings: Sequence[Finding], masker: Masker) -> list[Tree]:
    return [{**each.entry(masker), "name": masker.text(each.item.name)} for each in findings if each.has_drifted]


def survey(
    client: KubeClient, objects: Sequence[Rendered], masker: Masker, only: Sequence[Rendered] | None = None
) -> list[Finding]:
    """A finding for each compared object of a release, or for `only` these. One that cannot be read is unknown."""
    observed = live.read(client, compared(objects if only is None else only))
    return _judge_all(client, observed, objects, masker, confirm=True)


def compared(objects: Sequence[Rendered]) -> list[Rendered]:
    return [item for item in _in_force(objects) if not is_exempt(item)]


def is_exempt(item: Rendered) -> bool:
    return any(at(item.body, "metadata", field, EXEMPTION) == "disabled" for field in ("annotations", "labels"))


def _in_force(objects: Sequence[Rendered]) -> list[Rendered]:
    """Of an object that is rendered twice, the later is in force."""
    return [item for item in {item.identity: item for item in objects}.values() if item.name and not item.is_hook]


def _certain(observed: Observed) -> Observed:
    if isinstance(observed.problem, discovery.UnknownKind):
        return Observed(observed.item)
    if observed.problem:
        raise observed.problem
    return observed


def _judge_all(
    client: KubeClient, observed: list[Observed], objects: Sequence[Rendered], masker: Masker, confirm: bool
) -> list[Finding]:
    masker.learn_objects(body for each in observed for body in (each.item.body, each.live) if body)
    is_autoscaled = _autoscaling(client, objects)
    return live.in_parallel(lambda each: _judge(client, each, is_autoscaled(each), confirm), observed)


def _judge(client: KubeClient, observed: Observed, is_autoscaled: bool, confirm: bool) -> Finding:
    """`confirm` has the server check a suspect in a dry run."""
    item, present = observed.item, observed.live
    if observed.problem:
        return Finding(item, "unknown", problem=observed.problem)
    if present is None:
        return Finding(item, "unchanged") if live.may_vanish(item) else Finding(item, "missing", wanted=item.body)
    wanted = comparison.claimed(item.body)
    if is_autoscaled:
        wanted["spec"].pop("replicas")
    seen = comparison.view(wanted, present, lenient=False)
    is_guess = False
    if any(comparison.differences(wanted, seen)):
        if confirm and (repaired := _dry_run(client, item, wanted)):
            wanted = comparison.view(wanted, repaired, lenient=False)
        else:
            seen, is_guess = comparison.view(wanted, present, lenient=True), True
        if any(comparison.differences(wanted, seen)):
            return Finding(item, "edited", present, None, is_autoscaled, seen, wanted, is_guess)
    return Finding(item, "unchanged", present, is_autoscaled=is_autoscaled, is_guess=is_guess)


def _dry_run(client: KubeClient, item: Rendered, wanted: Tree) -> Tree | None:
    """What the object would be with the manifest applied again, or None if the server will not say."""
    body = {**wanted, "metadata": {**wanted["metadata"], "name": item.name}}
    path = live.path_of(client, item)
    # An apply refuses unknown fields and repeated items, both of which Helm 3 lets through.
    for content_type, query in ((APPLY_PATCH, {**_DRY_RUN, "force": "true"}), (MERGE_PATCH, _DRY_RUN)):
        try:
            return client.send("PATCH", path, body, content_type, query)
        except ApiError as error:
            if error.http_status == 403:
                break
    return None


def _autoscaling(client: KubeClient, objects: Sequence[Rendered]) -> Callable[[Observed], bool]:
    """Whether an autoscaler, the release's or any other, has changed the replicas that a manifest sets."""
    own = {_scale_target(item.body, item.namespace) for item in objects if item.kind == "HorizontalPodAutoscaler"}

    @cache
    def targets_in(namespace: str) -> set[tuple[str, str, str]] | None:
        with ignoring(403, 404):
            found = client.items(resource_path("autoscaling/v1", "horizontalpodautoscalers", namespace))
            return {_scale_target(autoscaler, namespace) for autoscaler in found}
        return None

    def is_autoscaled(observed: Observed) -> bool:
        item = observed.item
        if not observed.live or at(item.body, "spec", "replicas") in (None, at(observed.live, "spec", "replicas")):
            return False
        if (target := (item.kind, item.namespace, item.name)) in own:
            return True
        if (targets := targets_in(item.namespace)) is not None:
            return target in targets
        writers = mappings_at(observed.live, "metadata", "managedFields")
        return any((each.get("manager"), each.get("subresource")) == _AUTOSCALER for each in writers)

    return is_autoscaled


def _scale_target(autoscaler: Tree, namespace: str) -> tuple[str, str, str]:
    target = mapping_at(autoscaler, "spec", "scaleTargetRef")
    return str(target.get("kind")), namespace, str(target.get("name"))
