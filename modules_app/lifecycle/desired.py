"""What a module's release is to be, and whether a revision is that already."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from django.conf import settings

from modules_app.folders import chart as module_chart
from modules_app.lifecycle import inputs, places
from modules_app.models import Global, Module
from modules_app.values.names import GLOBAL
from project.clusters import access
from project.common import yaml
from project.common.errors import NotFound, Problem
from project.common.masking import Masker
from project.common.trees import Tree, at, digest
from releases_app.helm import charts, drift, manifests, records, store
from releases_app.helm.commands import Flags, Helm
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import planner, rendering
from releases_app.plans.intents import Deploy

_OLD_ADDON_OPERATOR_VALUE = "_addonOperatorModuleChecksum"
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


def is_a_modules(latest: Header) -> bool:
    """Whether Quarterdeck or addon-operator made this release for a module."""
    if latest.labels.get(records.MODULE_LABEL) == latest.name or records.ADDON_OPERATOR_LABEL in latest.labels:
        return True
    with suppress(records.Damaged, NotFound):
        return _OLD_ADDON_OPERATOR_VALUE in places.release_of(latest.name).read(latest.revision).values
    return False


def installed_modules() -> set[str]:
    latest = {header.name: header for header in store.headers_in(places.CLUSTER, places.namespace())}
    return {name for name, header in latest.items() if header.status != "uninstalled" and is_a_modules(header)}


@dataclass(frozen=True)
class Installed:
    latest: Record
    base: Record  # the one that Helm upgrades from

    @classmethod
    def read(cls, name: str, history: list[Header]) -> "Installed | None":
        if not history or history[-1].status == "uninstalled":
            return None
        release, base = places.release_of(name), store.last_deployed(history)
        latest = release.read(history[-1].revision)
        return cls(latest, latest if base == history[-1] else release.read(base.revision))

    @property
    def values(self) -> Tree:
        return {key: value for key, value in self.base.values.items() if key != _OLD_ADDON_OPERATOR_VALUE}

    @property
    def lacking_labels(self) -> list[str]:
        """Of those that every object gets with the next revision."""
        return [
            f"{name}: {value}"
            for name, value in settings.MODULE_LABELS.items()
            if any(at(item.body, "metadata", "labels", name) != value for item in self.latest.objects)
        ]


@dataclass(frozen=True)
class Desired:
    release: ReleaseRef
    history: list[Header]
    chart: charts.Chart
    values: Tree
    installed: Installed | None
    coming_crds: Sequence[Tree] = ()  # for a preview: those of its crds/ folder, which a run writes first
    _outputs: list[rendering.Output] = field(default_factory=list, init=False, compare=False)

    @classmethod
    def of(cls, shared: Global, module: Module, history: list[Header], installed: Installed | None = None) -> "Desired":
        installed = installed or Installed.read(module.name, history)
        chart, values = module_chart.read(module.folder, module.name), inputs.values(shared, module)
        went_without = installed and inputs.ENABLED_MODULES not in (installed.values.get(GLOBAL) or {})
        if went_without and not chart.mentions(inputs.ENABLED_MODULES.encode()):
            # Recent addon-operators leave it out, and adding it would change a checksum of the values.
            del values[GLOBAL][inputs.ENABLED_MODULES]
        return cls(places.release_of(module.name), history, chart, values, installed)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a rendering depends on, short of `lookup`."""
        values = self.values
        if not self.chart.mentions(inputs.ENABLED_MODULES.encode()):  # or enabling a module would touch every other
            values = {**values, GLOBAL: {**values[GLOBAL], inputs.ENABLED_MODULES: None}}
        contents = {name: hashlib.sha256(content).hexdigest() for name, content in self.chart.files.items()}
        return digest(contents, values, _capabilities() if self.chart.mentions(b"Capabilities") else None)

    def draft(self, helm: Helm, masker: Masker, *, repairs: bool) -> planner.Draft:
        return planner.draft(replace(self._intent, repairs=repairs), helm, masker, self._output(helm, masker))

    def is_deployed(self, module: Module, helm: Helm, masker: Masker) -> bool:
        """A revision that changes no object would still run the chart's hooks, so it is worth a rendering to avoid."""
        if not self.installed or (latest := self.installed.latest).header.status != "deployed":
            return False
        if not is_a_modules(latest.header):
            return False
        if self.is_known_to_be_in(latest, module):
            return True
        output = self._output(helm, masker)
        # What was deployed without post-rendering gets that with its next change, and restarts no pod for it.
        forms = (output.raw.manifest, output.raw.hooks), (output.manifest, output.hooks)
        return any(self._is_rendered_in(latest, *form) for form in forms[: 2 if output.post_render else 1])

    def missing(self) -> list[manifests.Rendered]:
        return drift.missing(access.client(places.CLUSTER), self.installed.latest.objects) if self.installed else []

    @property
    def _intent(self) -> Deploy:
        base, flags = self.installed.base if self.installed else None, Flags(take_ownership=True, force_conflicts=True)
        return Deploy(
            self.release,
            self.history,
            base,
            self.chart,
            self.values,
            flags,
            object_labels=settings.MODULE_LABELS,
            is_module=True,
            coming_crds=self.coming_crds,
        )

    def _output(self, helm: Helm, masker: Masker) -> rendering.Output:
        """Only the first call runs Helm."""
        if not self._outputs:
            self._outputs.append(rendering.output(self._intent, helm, masker))
        return self._outputs[0]

    @property
    def is_adopted_as_it_is(self) -> bool:
        """addon-operator installed these very templates and values. With random parts, rendering cannot tell."""
        installed = self.installed
        if not installed or records.MODULE_LABEL in installed.latest.header.labels or not self.chart.is_unrepeatable:
            return False
        try:
            theirs = charts.rebuild(installed.latest)
        except Problem:
            return False
        return digest(_substance(theirs), installed.values) == digest(_substance(self.chart), self.values)

    def match(self, record: Record) -> str:
        """What `Module.renders_as` holds, once a rendering has shown that the record is what is desired."""
        return digest(record.header.uid, self.fingerprint)

    def is_known_to_be_in(self, record: Record, module: Module) -> bool:
        """Without rendering."""
        was_made_from = record.header.writer and record.header.labels.get(records.INPUTS_LABEL) == self.fingerprint
        is_known = was_made_from or module.renders_as == self.match(record) or self.is_adopted_as_it_is
        return bool(is_known) and not self.chart.uses_lookup

    def _is_rendered_in(self, record: Record, rendered: str, its_hooks: Sequence[Tree]) -> bool:
        chart = record.chart_metadata
        if self.chart.label != f"{chart.get('name')} {chart.get('version')}":
            return False
        hooks = ([str(hook.get("manifest")) for hook in side] for side in (record.hooks, its_hooks))
        theirs, ours = (
            _bodies(manifests.parse("\n---\n".join([manifest, *texts]), record.header.namespace))
            for manifest, texts in zip((record.manifest, rendered), hooks, strict=True)
        )
        return theirs == ours


def _substance(chart: charts.Chart) -> Tree:
    templates = {name: text.hex() for name, text in chart.files.items() if name.startswith(("templates/", "charts/"))}
    return {**templates, "label": chart.label, "values": yaml.load_mapping(chart.files.get("values.yaml", ""), "")}


def _bodies(objects: Sequence[manifests.Rendered]) -> list[str]:
    """Apart from the labels that every object gets. A revision just for those could restart pods and run hooks."""

    def without_labels(body: Tree) -> Tree:
        if not isinstance(metadata := body.get("metadata"), dict):
            return body
        labels = metadata["labels"] if isinstance(metadata.get("labels"), dict) else {}
        own = {name: value for name, value in labels.items() if name not in settings.MODULE_LABELS}
        return {**body, "metadata": {**metadata, "labels": own}}

    return sorted(digest(without_labels(item.body)) for item in objects)


def _capabilities() -> Tree:
    client = access.client(places.CLUSTER)
    groups = client.get("/apis", accept=_DISCOVERY)
    kinds = [
        f"{group['metadata']['name']}/{version['version']}/{resource['resource']}"
        for group in groups.get("items", [])
        for version in group.get("versions", [])
        for resource in version.get("resources", [])
    ]
    return {"version": client.get("/version").get("gitVersion"), "kinds": sorted(kinds), "groups": groups.get("groups")}
