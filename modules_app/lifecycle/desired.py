"""What a module's release is to be, and whether a revision is that already."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from modules_app.folders import chart as module_chart
from modules_app.lifecycle import inputs, places
from modules_app.models import Global, Module
from modules_app.values.names import GLOBAL
from project.clusters import access
from project.common import scratch, yaml
from project.common.errors import NotFound, Problem
from project.common.trees import Tree, digest
from releases_app.helm import charts, manifests, records, store
from releases_app.helm.commands import Deployment, Helm, Rendering
from releases_app.helm.records import Header, Record

ADDON_OPERATOR_LABEL = "moduleChecksum"
_OLD_ADDON_OPERATOR_VALUE = "_addonOperatorModuleChecksum"
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


def is_a_modules(latest: Header) -> bool:
    """Whether Quarterdeck or addon-operator made this release for a module."""
    if latest.labels.get(records.MODULE_LABEL) == latest.name or ADDON_OPERATOR_LABEL in latest.labels:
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


@dataclass(frozen=True)
class Desired:
    chart: charts.Chart
    values: Tree
    installed: Installed | None
    _renderings: list[Rendering] = field(default_factory=list, init=False, compare=False)

    @classmethod
    def of(cls, shared: Global, module: Module, installed: Installed | None) -> "Desired":
        chart, values = module_chart.read(module.folder, module.name), inputs.values(shared, module)
        went_without = installed and inputs.ENABLED_MODULES not in (installed.values.get(GLOBAL) or {})
        if went_without and not chart.mentions(inputs.ENABLED_MODULES.encode()):
            # Recent addon-operators leave it out, and adding it would change a checksum of the values.
            del values[GLOBAL][inputs.ENABLED_MODULES]
        return cls(chart, values, installed)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a rendering depends on, short of `lookup`."""
        values = self.values
        if not self.chart.mentions(inputs.ENABLED_MODULES.encode()):  # or enabling a module would touch every other
            values = {**values, GLOBAL: {**values[GLOBAL], inputs.ENABLED_MODULES: None}}
        contents = {name: hashlib.sha256(content).hexdigest() for name, content in self.chart.files.items()}
        return digest(contents, values, _capabilities() if self.chart.mentions(b"Capabilities") else None)

    @contextmanager
    def deployment(self) -> Iterator[Deployment]:
        # The module's chart is the authority on its objects. Helm refuses to force a release applied client-side.
        force = self.installed is None or self.installed.latest.payload.get("apply_method") == "ssa"
        with scratch.folder() as folder:
            chart = self.chart.write_to(Path(folder))
            yield Deployment(chart, self.values, True, take_ownership=True, force_conflicts=force, skip_crds=True)

    def rendered_by(self, helm: Helm) -> Rendering:
        """Only the first call runs Helm."""
        if not self._renderings:
            with self.deployment() as deployment:
                self._renderings.append(helm.render(deployment))
        return self._renderings[0]

    def needs_openapi_check(self, helm: Helm) -> bool:
        """It renders if it has to: two runs of Helm without the check are quicker than one with it."""
        if not self._renderings and not helm.may_need_openapi_check(self.chart):
            return False
        return self.rendered_by(helm).needs_openapi_check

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

    def is_rendered_in(self, record: Record, rendering: Rendering) -> bool:
        chart = record.chart_metadata
        if self.chart.label != f"{chart.get('name')} {chart.get('version')}":
            return False
        hooks = ([str(hook.get("manifest")) for hook in side] for side in (record.hooks, rendering.hooks))
        theirs, ours = (
            _bodies(manifests.parse("\n---\n".join([manifest, *texts]), record.header.namespace))
            for manifest, texts in zip((record.manifest, rendering.manifest), hooks, strict=True)
        )
        return theirs == ours


def _substance(chart: charts.Chart) -> Tree:
    templates = {name: text.hex() for name, text in chart.files.items() if name.startswith(("templates/", "charts/"))}
    return {**templates, "label": chart.label, "values": yaml.load_mapping(chart.files.get("values.yaml", ""), "")}


def _bodies(objects: Sequence[manifests.Rendered]) -> list[str]:
    """Apart from the label that addon-operator's post-renderer puts on every object."""

    def without_heritage(body: Tree) -> Tree:
        if not isinstance(metadata := body.get("metadata"), dict):
            return body
        labels = metadata["labels"] if isinstance(metadata.get("labels"), dict) else {}
        own = {name: value for name, value in labels.items() if (name, value) != ("heritage", "addon-operator")}
        return {**body, "metadata": {**metadata, "labels": own}}

    return sorted(digest(without_heritage(item.body)) for item in objects)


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
