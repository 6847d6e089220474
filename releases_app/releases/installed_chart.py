"""Finds the chart of a release in the registered repositories. Two of them may use one name for unrelated charts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from project.accounts.roles import COMMAND_LINE
from project.common.errors import Problem
from project.common.trees import Tree
from project.storage import keys
from releases_app.catalog import ordering, sources
from releases_app.helm import differences, manifests, postrender
from releases_app.helm.commands import Flags, Helm, Rendering
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Header, Record
from releases_app.helm.store import ReleaseRef
from releases_app.plans import rendering
from releases_app.plans.intents import Deploy
from releases_app.releases import archives, owners

Leaves = dict[tuple[Any, ...], Any]


def find(release: ReleaseRef, history: list[Header], base: Record, helm: Helm) -> Tree | None:
    """Its `archive` and `repository`, and the `record` that it was checked against."""
    name, version = (str(base.chart_metadata.get(field)) for field in ("name", "version"))
    trouble = None
    for repository in sorted(sources.offering(name), key=lambda each: (each != base.header.repository, each)):
        if not ordering.choose(sources.versions(repository, name), version):
            continue
        try:
            archive = sources.fetch(COMMAND_LINE, f"{repository}/{name}", version).digest
            if chart := archives.find(archive):
                labels = owners.of(release, history).labels
                if _renders(
                    Deploy(release, history, base, chart, base.values, Flags(), object_labels=labels), base, helm
                ):
                    return {"archive": archive, "repository": repository, "record": base.header.uid}
        except Problem as problem:
            trouble = problem if problem.transient else trouble
    if trouble:
        raise trouble
    return None


def is_same(recorded: Leaves, one: Leaves, other: Leaves) -> bool:
    """What differs between two renderings is random, or depends on the revision, and so says nothing."""
    return all(
        recorded.get(path, ()) == one.get(path, ())
        for path in recorded.keys() | one.keys()
        if one.get(path, ()) == other.get(path, ())
    )


def _renders(intent: Deploy, base: Record, helm: Helm) -> bool:
    namespace = intent.release.namespace
    with rendering.deployment(intent, keys.new_masker()) as deployment:
        renderings = [helm.render_apart(replace(deployment, is_install=True))]
        with suppress(Problem):  # a chart may refuse to be upgraded with the values that installed it
            is_locked = intent.history[-1].is_locked
            renderings.append(helm.render_apart(deployment) if is_locked else helm.render(deployment))

    def leaves(rendered: Rendering, rules: postrender.Rules | None) -> Leaves:
        text = postrender.apply(rendered.manifest, namespace, rules).text if rules else rendered.manifest
        return _leaves(manifests.parse(text, namespace))

    recorded = _leaves(base.objects)
    return any(
        is_same(recorded, leaves(renderings[0], rules), leaves(renderings[-1], rules))
        for rules in (None, rendering.rules_for(intent, helm, renderings[0])[0])
    )


def _leaves(objects: Sequence[Rendered]) -> Leaves:
    return {(item.identity, *path): leaf for item in objects for path, leaf in differences.leaves(item.body)}
