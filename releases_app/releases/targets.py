"""What an install or an upgrade makes of a release, and the plan for getting there."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from project.accounts.roles import Actor, Role
from project.clusters import access, confinement
from project.common import scratch
from project.common.errors import StalePlan, TooLarge
from project.common.masking import Masker
from project.common.trees import Tree, digest
from project.kube.client import resource_path
from project.kube.errors import ApiError
from project.operations.run import Run
from releases_app.catalog import sources
from releases_app.helm import charts, commands, manifests, plans, postrender, records
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.registries import pull_secrets
from releases_app.releases import archives, changes, foresight, locks, owners

_MISSING_TEMPLATE = re.compile(r'no template "([^"]+)" associated|template "([^"]+)" not defined')
_RECORD_TOO_LARGE = re.compile(r"create: failed to create: .*(too long|too large)", re.IGNORECASE)
_UNKNOWN_KIND = re.compile(r"no matches for kind|resource mapping not found")


@dataclass(frozen=True)
class Target:
    base: Record | None  # what it starts from; None for an install
    chart: charts.Chart
    archive: str  # the chart's digest; empty if it was rebuilt from the record
    values: Tree

    @contextmanager
    def deployment(self, masker: Masker) -> Iterator[commands.Deployment]:
        plans.Side.of(self.base).teach(masker).learn_values(self.values, *self.chart.defaults)
        with scratch.folder() as folder:
            try:
                yield commands.Deployment(self.chart.write_to(folder), self.values, is_install=not self.base)
            except commands.HelmFailed as failure:
                self._explain(str(failure))
                raise

    @property
    def too_large(self) -> str:
        return (
            "Helm keeps the chart, values and manifest in one Secret, and they exceed its limit of 1 MiB. "
            f"The chart's largest files are {self.chart.largest_files()}."
        )

    def is_server_side(self, helm: commands.Helm, release: ReleaseRef, history: list[Header]) -> bool:
        """Helm 4 installs with server-side apply, and upgrades the way that the newest revision was applied."""
        return helm.major >= 4 and (not self.base or release.read(history[-1].revision).is_server_side)

    def _explain(self, failure: str) -> None:
        """Raises a clearer problem where Helm's own words hide the cause."""
        if self.base and not self.archive and (missing := _MISSING_TEMPLATE.search(failure)):
            name = missing[1] or missing[2]
            raise charts.SourceNeeded(self.base, f"it lacks the template {name}, which a library chart may define")
        if _RECORD_TOO_LARGE.search(failure):
            raise TooLarge(f"{self.too_large} Nothing was changed.")


@dataclass(frozen=True)
class Draft:
    """A target as Helm renders it, after post-rendering."""

    manifest: str
    side: plans.Side
    plan: Tree


def with_chart(run: Run) -> Tree:
    """The request, with the chart that could not be fetched when it was made."""
    if not (source := run.request.get("source")):
        return run.request
    if "fetched" not in run.memo:
        # The role was checked with the request.
        fetched = sources.fetch(Actor(run.operation.requested_by, Role.ADMIN), source["chart"], source["version"])
        archives.pin(fetched.digest)
        run.remember(fetched={"archive": fetched.digest, "repository": fetched.repository})
    return {**run.request, **run.memo["fetched"]}


def requested_chart(request: Tree) -> charts.Chart:
    if not (chart := archives.find(request["archive"])):
        raise StalePlan("The chart of this request is no longer kept. Preview again.")
    chart.require_installable()
    return chart


def registry_inputs(cluster: str) -> dict[str, str]:
    return {"the image registries": digest([asdict(rule) for rule in pull_secrets.rules(cluster)])}


def draft(request: Tree, history: list[Header], target: Target, helm: commands.Helm, masker: Masker) -> Draft:
    release, event = changes.release_of(request), "upgrade" if target.base else "install"
    owner = owners.of(release, history) if target.base else owners.Owner()
    rules = postrender.Rules(pull_secrets.rules(release.cluster), owner.labels)
    rendering, notes = _render(history, target, helm, masker)
    rendered = postrender.apply(rendering.manifest, release.namespace, rules)
    hooks, in_hooks = _post_render_hooks(release, rendering, rules, helm, notes)
    before = plans.Side.of(target.base)
    after = plans.Side(manifests.parse(rendered.text, release.namespace), target.values, (), target.chart.defaults)
    if confinement.current():  # hooks of every event, since someone with more rights may set them off later
        stored = (item for hook in hooks for item in manifests.parse(str(hook.get("manifest")), release.namespace))
        foresight.require_inside(release, list(stored), after.teach(masker))
    results = [rendered, *in_hooks]
    notes += [*owner.notes, *(note for result in results for note in result.notes)]
    if is_new := not target.base and not namespace_exists(release):
        notes.append(f"The namespace {release.namespace} is created.")
    if target.chart.is_unrepeatable:
        notes.append(plans.UNREPEATABLE)
    plan = {"chart": target.chart.label, **plans.compare(before, after, masker, hooks=hooks, event=event, notes=notes)}
    plan["notes"] = [masker.text(note) for note in plan["notes"]]
    foresight.rehearse(
        plan,
        release,
        before.objects,
        after.objects,
        manifests.of_hooks(hooks, release.namespace, event),
        masker,
        server_side=target.is_server_side(helm, release, history),
        force_conflicts=bool(request.get("force_conflicts")),
        new_namespace=release.namespace if is_new else "",
    )
    if rendering.record_bytes > records.MAX_SECRET_BYTES:
        record = {"api_version": "v1", "kind": "Secret", "namespace": release.namespace, "name": "of Helm's record"}
        plan["refusals"].append({**record, "reason": "invalid", "message": target.too_large})
    needed = sorted({pair for result in results for pair in result.secrets})
    plan["pull_secrets"] = ["/".join(pair) for pair in needed]
    plan[plans.INPUTS] |= registry_inputs(release.cluster)
    if target.chart.uses_lookup and not target.chart.is_unrepeatable and not (history and history[-1].is_locked):
        plan[plans.INPUTS]["what the chart looks up"] = digest(rendering.manifest)
    plan[plans.MEMO] |= {"post_render": asdict(rules) if any(each.changed for each in results) else None}
    return Draft(rendered.text, after, plan)


def deploy(
    run: Run, request: Tree, history: list[Header], target: Target, description: str, gate: str = "passed"
) -> None:
    release = changes.release_of(request)
    helm = changes.helm_for(run, release)
    labels = {
        **locks.stamp(run, history),
        records.GATE_LABEL: gate,
        records.CHART_LABEL: target.archive or "none",
        records.INPUTS_LABEL: "none",
    }
    if request["archive"]:  # otherwise the chart stays, and so does the label
        labels[records.REPOSITORY_LABEL] = request.get("repository") or "none"
    rules = None
    if kept := run.memo.get("post_render"):
        secrets = [
            postrender.PullSecret(**{**rule, "namespaces": tuple(rule["namespaces"])}) for rule in kept["pull_secrets"]
        ]
        rules = postrender.Rules(secrets, kept["labels"])
    changes.ensure_pull_secrets(run, release)
    forces = bool(request.get("force_conflicts")) and target.is_server_side(helm, release, history)
    with target.deployment(run.masker) as deployment:
        helm.upgrade(replace(deployment, post_render=rules, force_conflicts=forces), labels, description)


def namespace_exists(release: ReleaseRef) -> bool:
    try:
        return bool(access.client(release.cluster).find(resource_path("v1", "namespaces", name=release.namespace)))
    except ApiError as error:
        if error.http_status != 403:
            raise
        return True  # credentials that may not see it could not create it either


def _render(
    history: list[Header], target: Target, helm: commands.Helm, masker: Masker
) -> tuple[commands.Rendering, list[str]]:
    crds = target.chart.has_crds
    with target.deployment(masker) as deployment:
        try:
            rendering = helm.render(deployment, locked=bool(history) and history[-1].is_locked)
        except commands.HelmFailed as failure:
            if target.base or not crds or not _UNKNOWN_KIND.search(str(failure)):
                raise
            rendering = helm.render_before_crds(deployment)
    if not crds or (target.base and target.base.chart_label == target.chart.label):
        return rendering, []
    if target.base:
        return rendering, ["Helm applies a chart's crds/ folder only at install. Apply new or changed CRDs yourself."]
    return rendering, [
        "Helm first creates the missing CRDs of the chart's crds/ folder. It never changes or deletes them."
    ]


def _post_render_hooks(
    release: ReleaseRef, rendering: commands.Rendering, rules: postrender.Rules, helm: commands.Helm, notes: list[str]
) -> tuple[list[Tree], list[postrender.Result]]:
    results = [postrender.apply(str(hook.get("manifest")), release.namespace, rules) for hook in rendering.hooks]
    pairs = list(zip(rendering.hooks, results, strict=True))
    if helm.major >= 4:
        return [{**hook, "manifest": result.text} for hook, result in pairs], results
    named = []
    for hook, result in pairs:
        if missed := [name for _, name in result.secrets if name not in str(hook.get("manifest"))]:
            notes.append(
                f"Helm 3 does not post-render hooks, so {hook.get('kind')} {hook.get('name')} cannot get the pull "
                f"secret {min(missed)}. Use Helm 4, or name that Secret in the chart's values."
            )
        named.append(replace(result, changed=False, notes=[]))
    return list(rendering.hooks), named
