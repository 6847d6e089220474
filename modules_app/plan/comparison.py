"""A module's chart and values beside its release: whether a revision is that already, and the draft if not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from django.conf import settings

from modules_app import desired, observed
from modules_app.config import inputs, places
from modules_app.models import Global, Module
from modules_app.observed import Installed, is_a_modules
from modules_app.plan import sameness, subcharts
from project.clusters import access
from project.common.masking import Masker
from project.common.trees import Tree, digest
from releases_app.helm import charts, drift, manifests, records
from releases_app.helm.commands import Flags, Helm
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import planner, rendering, unfinished_hooks
from releases_app.plans.intents import Deploy
from releases_app.releases.observed import neighbours


@dataclass
class Comparison:
    release: ReleaseRef
    history: list[Header]
    chart: charts.Chart
    values: Tree
    installed: Installed | None
    # For a preview: what its crds/ folder and other modules will have made by the time that it runs.
    coming_crds: Sequence[Tree] = ()
    coming_names: Sequence[str] = ()
    render: Callable[[Deploy, Helm, Masker], rendering.Output] = rendering.output
    new_choices: Sequence[str] = ()  # as `subcharts.Complete` has them
    _rendered: rendering.Output | None = field(default=None, init=False)

    @classmethod
    def of(
        cls, shared: Global, module: Module, history: list[Header], installed: Installed | None = None
    ) -> "Comparison":
        installed = installed or Installed.read(module.name, history)
        whole = subcharts.complete(module.folder, module.name, (installed.latest, installed.base) if installed else ())
        chart = whole.chart
        values = desired.values_for(chart, inputs.values(shared, module), installed.values if installed else None)
        return cls(places.release_of(module.name), history, chart, values, installed, new_choices=whole.new_choices)

    @cached_property
    def fingerprint(self) -> str:
        capabilities = observed.capabilities() if self._templates.mentions(b"Capabilities") else None
        return desired.fingerprint(self.chart, self.values, capabilities)

    def draft(self, helm: Helm, masker: Masker, *, repairs: bool) -> planner.Draft:
        intent, output = replace(self._intent, repairs=repairs), self._output(helm, masker)
        draft = planner.draft(intent, helm, masker, output)
        draft.plan.notes += self.new_choices
        if not (draft.plan.refusals and output.raw.paused):
            return draft
        output.raw.paused.stop()  # a dry run may end at the cause, and then there is no refusal to accept
        return planner.draft(intent, helm, masker)

    def is_deployed(self, module: Module, helm: Helm, masker: Masker) -> bool:
        """A revision that changes no object would still run the chart's hooks, so it is worth a rendering to avoid."""
        if not self.installed or (latest := self.installed.latest).header.status != "deployed":
            return False
        if not is_a_modules(latest.header) or self.new_choices:  # only a revision makes a choice last
            return False
        if self.is_known_to_be_in(latest, module):
            return True
        output = self._output(helm, masker)
        # What was deployed without post-rendering gets that with its next change, and restarts no pod for it.
        forms = (output.raw.manifest, output.raw.hooks), (output.manifest, output.hooks)
        matches = (
            sameness.holds(latest, *form, settings.MODULE_LABELS) for form in forms[: 2 if output.post_render else 1]
        )
        return self.chart.label == latest.chart_label and any(matches)

    def missing(self) -> list[manifests.Rendered]:
        return drift.missing(access.client(places.CLUSTER), self.installed.latest.objects) if self.installed else []

    @property
    def is_install(self) -> bool:
        """For a guard: there is no version to come from."""
        has_run = any(header.status in records.GOOD for header in self.history)
        return not (self.installed and has_run) or self._installs_again

    @cached_property
    def _installs_again(self) -> bool:
        release, history = self.release, self.history
        if not history or history[-1].status != "failed":  # the fingerprint may ask the cluster
            return False
        return unfinished_hooks.has_made_nothing(release, history) or unfinished_hooks.was_cut_short(
            release, history, self.fingerprint
        )

    @property
    def _intent(self) -> Deploy:
        base = self.installed.base if self.installed and not self._installs_again else None
        flags = Flags(take_ownership=True, force_conflicts=True)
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
            coming_names=self.coming_names,
            siblings=neighbours.siblings,
        )

    @cached_property
    def _templates(self) -> charts.Chart:
        return self.chart.given(self.values)

    def _output(self, helm: Helm, masker: Masker) -> rendering.Output:
        """Only the first call runs Helm."""
        self._rendered = self._rendered or self.render(self._intent, helm, masker)
        return self._rendered

    @property
    def is_adopted_as_it_is(self) -> bool:
        """addon-operator installed these very templates and values. With random parts, rendering cannot tell."""
        installed = self.installed
        if not installed or records.MODULE_LABEL in installed.latest.header.labels:
            return False
        return self._templates.is_unrepeatable and sameness.is_made_from(
            installed.latest, installed.values, self.chart, self.values
        )

    def match(self, record: Record) -> str:
        """What `Module.renders_as` holds, once a rendering has shown that the record is what is desired."""
        return digest(record.header.uid, self.fingerprint)

    def is_known_to_be_in(self, record: Record, module: Module) -> bool:
        """Without rendering."""
        was_made_from = record.header.writer and record.header.labels.get(records.INPUTS_LABEL) == self.fingerprint
        is_known = was_made_from or module.renders_as == self.match(record) or self.is_adopted_as_it_is
        return bool(is_known) and not self._templates.uses_lookup
