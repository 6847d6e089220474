"""What Helm will make of a chart: its objects and hooks after post-rendering, and the CRDs that it brings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from project.accounts import confinement
from project.clusters import access
from project.common import scratch, yaml
from project.common.errors import TooLarge
from project.common.masking import Masker
from project.common.trees import Tree, at, digest, mappings_at
from project.kube import discovery
from releases_app.helm import archives, binary, chart_tests, charts, crd_specs, manifests, offline
from releases_app.helm.charts import Chart
from releases_app.helm.commands import SMALL_CHART_BYTES, Deployment, Flags, Helm, Rendering
from releases_app.helm.crd_specs import SKIP_CRDS
from releases_app.helm.failures import HelmFailed
from releases_app.helm.manifests import Rendered
from releases_app.helm.postrender import edits
from releases_app.plans import blindness, outdated_records
from releases_app.plans.intents import Deploy, KeptRendering, Rollback, Uninstall
from releases_app.registries import pull_secrets

_LONGEST_KEPT = 128 << 10
_MISSING_TEMPLATE = re.compile(r'no template "([^"]+)" associated|template "([^"]+)" not defined')
_RECORD_TOO_LARGE = re.compile(r"create: failed to create: .*(too long|too large)", re.IGNORECASE)
_UNKNOWN_KIND = re.compile(r"no matches for kind|resource mapping not found")
_CAPABILITY = re.compile(rb'(APIVersions\.Has\s+")([^"]+)(?=")')
_DESCRIBES_A_CHART = re.compile(r"(charts/[^/]+/)*(Chart|values|requirements)\.yaml")


@dataclass(frozen=True)
class Output:
    raw: Rendering
    manifest: str
    objects: list[Rendered]
    hooks: list[Tree]
    crds: list[Rendered]
    post_render: edits.Rules | None  # None if it changes nothing, so that Helm need not call it
    pull_secrets: list[str]
    notes: list[str] = field(default_factory=list)
    unknowns: list[str] = field(default_factory=list)
    varies: bool = False  # from one rendering to the next, apart from its tests


def is_server_side(intent: Deploy, helm: Helm) -> bool:
    """Helm 4 installs with server-side apply, and upgrades the way that the newest revision was applied."""
    if helm.major < 4 or not intent.base:
        return helm.major >= 4
    newest = intent.history[-1]
    return (intent.base if intent.base.header == newest else intent.release.read(newest.revision)).is_server_side


def flags_for(intent: Deploy | Rollback | Uninstall, server_side: bool) -> Flags:
    """Helm refuses to force a release that it applies client-side."""
    return replace(intent.flags, force_conflicts=intent.flags.force_conflicts and server_side)


def output(intent: Deploy, helm: Helm, masker: Masker, raw: Rendering | None = None) -> Output:
    """Without `raw`, from a dry run."""
    if not raw and (kept := intent.rendered) and kept.basis == _basis(intent):
        raw = Rendering(kept.manifest, kept.hooks, kept.record_bytes, kept.needs_openapi_check)
    namespace, crds = intent.release.namespace, crds_of(intent)
    definitions = [*intent.coming_crds, *(item.body for item in crds)]
    raw, unknowns = (raw, []) if raw else _render(intent, helm, masker, definitions)
    rules, notes = rules_for(intent, helm, raw)
    rendered = edits.apply(raw.manifest, namespace, rules)
    hooks, in_hooks = _post_render_hooks(namespace, raw, rules, helm, notes)
    results = [rendered, *in_hooks]
    objects = manifests.parse(rendered.text, namespace)
    if varies := chart_tests.varies_outside(intent.templates, objects, hooks):
        unknowns.append("The chart can generate random or time-dependent fields. Any such value will differ.")
    return Output(
        raw,
        rendered.text,
        objects,
        hooks,
        crds,
        rules if any(each.changed for each in results) else None,
        sorted({"/".join(pair) for result in results for pair in result.secrets}),
        [*notes, *(note for result in results for note in result.notes)],
        unknowns,
        varies,
    )


def to_keep(intent: Deploy, raw: Rendering) -> KeptRendering | None:
    """So that a later plan of the same change can do without Helm."""
    if len(raw.manifest) + len(str(raw.hooks)) > _LONGEST_KEPT or not (basis := _basis(intent)):
        return None
    return KeptRendering(basis, raw.manifest, list(raw.hooks), raw.record_bytes, raw.needs_openapi_check)


def _basis(intent: Deploy) -> str:
    """Empty if only Helm can tell whether it would render the same, or if the rendering holds values from Secrets."""
    chart, client = intent.templates, access.client(intent.release.cluster)
    if chart.uses_lookup or chart.crd_files or intent.coming_crds or intent.secrets:
        return ""
    served = discovery.fingerprint(client) if chart.mentions(b"Capabilities") else "anything"
    return served and digest(
        [(each.uid, each.status) for each in intent.history], intent.values, served, binary.version()
    )


def rules_for(intent: Deploy, helm: Helm, raw: Rendering) -> tuple[edits.Rules, list[str]]:
    """With notes on what could not be read for them."""
    is_patched = intent.base and not is_server_side(intent, helm)
    deployed = [item.body for item in intent.base.objects] if intent.base and is_patched else []
    as_written = edits.with_repeated_env(deployed, intent.release.namespace)
    rules = edits.Rules(pull_secrets.rules(intent.release.cluster), intent.object_labels, as_written)
    texts = manifests.with_hooks(raw.manifest, raw.hooks) if rules.pull_secrets else []
    named = {each for text in texts for each in edits.apply(text, intent.release.namespace, rules).accounts}
    accounts, notes = pull_secrets.of_accounts(intent.release.cluster, sorted(named))
    return replace(rules, accounts=accounts), notes


@contextmanager
def deployment(intent: Deploy, masker: Masker, chart: Chart | None = None) -> Iterator[Deployment]:
    """Gives Helm the chart as a folder, and raises a clearer problem where Helm's own words hide the cause."""
    archives.side_of(intent.base).teach(masker).learn_values(intent.values, *intent.chart.defaults)
    with scratch.folder() as folder:
        try:
            path, is_small = (chart or intent.chart).write_to(folder), intent.chart.size < SMALL_CHART_BYTES
            yield Deployment(
                path, intent.values, is_install=not intent.base, is_small=is_small, is_first=not intent.history
            )
        except HelmFailed as failure:
            if intent.base and intent.is_rebuilt and (missing := _MISSING_TEMPLATE.search(str(failure))):
                lack = f"it lacks the template {missing[1] or missing[2]}, which a library chart may define"
                raise charts.SourceNeeded(intent.base, lack) from None
            if _RECORD_TOO_LARGE.search(str(failure)):
                raise TooLarge(f"{too_large(intent.chart)} Nothing was changed.") from None
            raise


def too_large(chart: Chart) -> str:
    return (
        "Helm keeps the chart, values and manifest in one Secret, and they exceed its limit of 1 MiB. "
        f"The chart's largest files are {chart.largest_files()}."
    )


def crds_of(intent: Deploy) -> list[Rendered]:
    """Of two with one name the later counts. A module's own folder has rules of its own, and is written earlier."""
    files = {} if intent.crds == SKIP_CRDS else intent.chart.crd_files
    names = [name for name in files if name.startswith("charts/") or not intent.is_module]
    if any(name.startswith("charts/") for name in names):
        names = _switched_on(intent, names)
    found = {}
    for name in names:
        for document in yaml.load_all(files[name], name, manifests.MAX_MANIFEST_BYTES):
            for item in manifests.objects_in(document, intent.release.namespace, name):
                if (item.api_version, item.kind) == (crd_specs.API_VERSION, crd_specs.KIND):
                    crd_specs.validate(item.body, name)
                found[item.identity] = item
    return list(found.values())


def _switched_on(intent: Deploy, names: list[str]) -> list[str]:
    """Helm knows which subcharts the values switch on. It gets no templates, and a number for each CRD."""
    files = {name: text for name, text in intent.chart.unfolded.files.items() if _DESCRIBES_A_CHART.fullmatch(name)}
    files |= {name: f"# crd {number}\n".encode() for number, name in enumerate(names)}
    files["Chart.yaml"] = yaml.dump({**intent.chart.metadata, "kubeVersion": ""}).encode()
    release = intent.release
    printed = offline.render(release.name, release.namespace, Chart(files), intent.values, with_crds=True)
    return [names[int(number)] for number in dict.fromkeys(re.findall(r"(?m)^# crd ([0-9]+)$", printed))]


def _render(intent: Deploy, helm: Helm, masker: Masker, definitions: Sequence[Tree]) -> tuple[Rendering, list[str]]:
    client = access.client(intent.release.cluster)
    served = discovery.api_versions(client) if definitions or blindness.is_on() else set()
    coming = {each for definition in definitions for each in api_versions_of(definition)} - served
    if blindness.is_on():
        with deployment(intent, masker, _asking_only_for(intent.chart, served | coming)) as given:
            return helm.render_blind(given, served | coming), []
    is_asked_for = intent.templates.mentions(b"Capabilities") and any(
        intent.templates.mentions(each.partition("/")[0].encode()) for each in coming
    )
    if not is_asked_for:
        try:
            with deployment(intent, masker) as given:
                if raw := _rendered_without_cluster(intent, helm, given):
                    return raw, []
                is_locked = intent.history and intent.history[-1].is_locked
                return (helm.render_apart(given) if is_locked else helm.render(given)), []
        except HelmFailed as failure:
            if not _UNKNOWN_KIND.search(str(failure)):
                raise
            if not coming:
                return _past_the_record(intent, helm, masker, failure), []
    with deployment(intent, masker, _asking_only_for(intent.chart, served | coming)) as given:
        rendering = helm.render_for(given, served | coming)
    is_blind = intent.templates.uses_lookup and helm.major >= 4
    return rendering, ["The chart's `lookup` finds nothing until its CRDs exist, so objects may differ."] * is_blind


def _rendered_without_cluster(intent: Deploy, helm: Helm, given: Deployment) -> Rendering | None:
    """Only where the install will render the very same. It saves Helm nearly half of its time."""
    if confinement.current():  # Helm also reads each object, which a limited person's account may be refused
        return None
    if helm.major < 4 or intent.history or intent.coming_crds or intent.templates.depends_on_cluster:
        return None
    if not helm.skips_openapi_check():
        return None
    raw = helm.render_new(given)
    return raw if passes_helms_checks(intent, helm, raw.manifest) else None


def passes_helms_checks(intent: Deploy, helm: Helm, manifest: str) -> bool:
    """Those that it makes against the cluster after rendering. If not, a dry run has to name the cause."""
    if not helm.skips_openapi_check(manifest):
        return False
    objects = manifests.parse(manifest, intent.release.namespace)
    if not all(item.name and not at(item.body, "metadata", "generateName") for item in objects):
        return False
    return not outdated_records.unserved(intent.release, [*objects, *(intent.base.objects if intent.base else ())])


def _past_the_record(intent: Deploy, helm: Helm, masker: Masker, failure: HelmFailed) -> Rendering:
    """If the kind that Helm does not know is in the record, there is still a plan to show, which offers the repair."""
    if not (gone := outdated_records.unserved(intent.release, intent.base.objects if intent.base else ())):
        raise failure
    try:
        with deployment(intent, masker) as given:
            return helm.render_apart(given)
    except HelmFailed as also:
        raise also if also.transient else outdated_records.Outdated(intent.release, gone, also) from None


def api_versions_of(definition: Tree) -> Iterator[str]:
    for version in mappings_at(definition, "spec", "versions"):
        if version.get("served"):
            yield (api_version := f"{at(definition, 'spec', 'group')}/{version.get('name')}")
            yield f"{api_version}/{at(definition, 'spec', 'names', 'kind')}"


def _asking_only_for(chart: Chart, served: set[str]) -> Chart:
    """Without a cluster, Helm claims every version that Kubernetes ever had. So those are asked for by no name."""

    def asked(found: re.Match[bytes]) -> bytes:
        return found[0] if found[2].decode(errors="replace") in served else found[1]

    files = chart.unfolded.files.items()
    return Chart({name: _CAPABILITY.sub(asked, text) if "templates/" in name else text for name, text in files})


def _post_render_hooks(
    namespace: str, rendering: Rendering, rules: edits.Rules, helm: Helm, notes: list[str]
) -> tuple[list[Tree], list[edits.Result]]:
    results = [edits.apply(str(hook.get("manifest")), namespace, rules) for hook in rendering.hooks]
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
