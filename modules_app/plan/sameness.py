"""Whether a revision holds what a module would install, so that Helm need make no new one."""

from collections.abc import Collection, Sequence

from project.common import yaml
from project.common.errors import Problem
from project.common.trees import Tree, digest
from releases_app.helm import charts, manifests
from releases_app.helm.records import Record


def is_made_from(record: Record, its_values: Tree, chart: charts.Chart, values: Tree) -> bool:
    """These very templates and values."""
    try:
        theirs = charts.rebuild(record)
    except Problem:
        return False
    return digest(_substance(theirs), its_values) == digest(_substance(chart), values)


def _substance(chart: charts.Chart) -> Tree:
    templates = {name: text.hex() for name, text in chart.files.items() if name.startswith(("templates/", "charts/"))}
    return {**templates, "label": chart.label, "values": yaml.load_mapping(chart.files.get("values.yaml", ""), "")}


def holds(record: Record, manifest: str, hooks: Sequence[Tree], common_labels: Collection[str]) -> bool:
    """Apart from the labels that every object gets. A revision just for those could restart pods and run hooks."""

    def bodies(manifest: str, hooks: Sequence[Tree]) -> list[str]:
        text = "\n---\n".join(manifests.with_hooks(manifest, hooks))
        objects = manifests.parse(text, record.header.namespace)
        return sorted(digest(_without(common_labels, item.body)) for item in objects)

    return bodies(record.manifest, record.hooks) == bodies(manifest, hooks)


def _without(common_labels: Collection[str], body: Tree) -> Tree:
    if not isinstance(metadata := body.get("metadata"), dict):
        return body
    labels = metadata["labels"] if isinstance(metadata.get("labels"), dict) else {}
    own = {name: value for name, value in labels.items() if name not in common_labels}
    annotations = metadata.get("annotations") or {}  # Helm 4 drops empty ones where it post-renders
    return {**body, "metadata": {**metadata, "labels": own, "annotations": annotations}}
