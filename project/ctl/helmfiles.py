"""The releases of a helmfile, as a stack's. A helmfile can run programs, so only the client ever reads one."""

import atexit
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from project.common import scratch, values_files, yaml
from project.common.errors import Invalid
from project.common.trees import Tree, digest, merge
from project.ctl import files, helmfile_charts, helmfile_fields, helmfile_releases
from project.ctl.helmfile_lines import Outline, Place, early_hooks, reached_from, shown
from project.ctl.helmfile_releases import Release
from project.ctl.helmfile_runs import Call, ChartNotMade, Helmfile, State


@dataclass
class Translated:
    releases: list[Tree] = field(default_factory=list)
    charts: dict[str, Path] = field(default_factory=dict)  # a release's `chart`, and its folder or archive
    origins: list[tuple[str, int | None]] = field(default_factory=list)  # the file and line of each release
    notes: list[str] = field(default_factory=list)


def releases_of(file: Path, environment: str) -> Translated:
    """`file` may be a folder of helmfiles. An empty `environment` leaves the choice to helmfile."""
    file, environment = file.absolute(), environment or os.environ.get("HELMFILE_ENVIRONMENT") or "default"
    # The caller packs the charts, and some are downloaded or built into here.
    atexit.register((lasting := ExitStack()).close)
    kept = lasting.enter_context(scratch.folder())
    with scratch.folder() as private:
        helmfile = Helmfile(file, environment, private, kept / "downloads")
        states = _states(helmfile, file)
        releases = helmfile_releases.declared(states, environment, _outline)
        for release in releases:
            if release.is_installed:
                _require_chart(release.state.path, release.fields["chart"], release.place)
        return _Translation(helmfile, states, file.parent, kept).of(releases)


def _states(helmfile: Helmfile, file: Path) -> list[State]:
    if place := next(early_hooks(file), None):
        raise _refusal(place, "hooks")
    try:
        return helmfile.states()
    except ChartNotMade:
        # Mending that would only lead to our refusal.
        for path, text in reached_from(file):
            for block in Outline([(shown(path), text)]).releases:
                for key in block.keys.keys() & {"dependencies", "forceNamespace"}:
                    raise _refusal(block.keys[key][0], key) from None
                if chart := block.word("chart"):
                    _require_chart(path, chart, block.place)
        raise


def _refusal(place: Place, key: str) -> Invalid:
    return Invalid(helmfile_releases.refused(place, f"`{key}`", helmfile_fields.REFUSED[key]))


def _outline(state: State) -> Outline:
    return Outline.read(state.path, state.fields.get("bases", ()))


def _require_chart(file: Path, chart: str, place: Place) -> None:
    """helmfile makes a chart of any other folder, from what Helm or kustomize renders on this machine."""
    if (file.parent / chart).is_dir() and not (file.parent / chart / "Chart.yaml").exists():
        raise Invalid(
            f"{place}: the `chart` {chart} has no Chart.yaml. "
            "Plain manifests and kustomizations cannot be installed, so make a chart of them."
        )


class _Translation:
    def __init__(self, helmfile: Helmfile, states: list[State], folder: Path, kept: Path) -> None:
        self._helmfile, self._folder, self._kept = helmfile, folder, kept
        # Helm has one list of repositories, so a file may use those of another.
        self._repositories = [each for state in states for each in state.fields.get("repositories", ())]
        self._usual_namespace, self._add_repositories = (
            cache(helmfile.usual_namespace),
            cache(helmfile.add_repositories),
        )
        self._result = Translated()

    def of(self, releases: list[Release]) -> Translated:
        result, needs = self._result, helmfile_releases.needs(releases)
        has_work = any(release.is_installed for release in releases)
        calls = {call.release: call for call in self._helmfile.calls()} if has_work else {}
        wanted = {(each.context, each.namespace, each.name): each for each in releases if each.is_installed}
        if odd := sorted(name for _, _, name in calls.keys() ^ wanted.keys()):
            raise Invalid(f"helmfile gave other releases when it was run again: {', '.join(odd)}. Is a name random?")
        for release in releases:
            try:
                entry = self._entry(release, calls.get((release.context, release.namespace, release.name)))
                if needed := [f"{self._namespace(other)}/{other.name}" for other in needs[release]]:
                    entry["needs"] = needed
            except Invalid as problem:
                raise release.refusal(problem) from None
            result.releases.append(entry)
            result.origins.append((release.place.file, release.place.line))
        result.notes = list(dict.fromkeys([*result.notes, *(f"helmfile: {line}" for line in self._helmfile.skipped)]))
        return result

    def _entry(self, release: Release, call: Call | None) -> Tree:
        entry: Tree = {"name": release.name, "namespace": self._namespace(release)}
        if release.context:
            entry["clusters"] = {"kubeContext": (label := helmfile_releases.as_label(release.context))}
            self._result.notes.append(
                f"Releases for the context {release.context} go only to a cluster "
                f"with the label kubeContext={label}, or with that name."
            )
        if not call or not release.is_installed:
            return entry | {"installed": False}
        self._result.notes += helmfile_fields.notes(release.fields)
        return (
            entry | self._chart(release, call) | {"values": [_values(call)]} | helmfile_fields.options(release.fields)
        )

    def _namespace(self, release: Release) -> str:
        if release.namespace:
            return release.namespace
        # In a pipeline's pod, Helm would name that pod's namespace. So only a choice that someone made counts.
        if (namespace := self._usual_namespace(release.context)) not in ("default", os.environ.get("HELM_NAMESPACE")):
            raise Invalid(
                f"it has no `namespace`, and Helm would take {namespace} from this machine's Kubernetes settings. "
                "Give it one, or set HELM_NAMESPACE"
            )
        self._result.notes.append(f"Releases without a `namespace` go to {namespace}.")
        return namespace

    def _chart(self, release: Release, call: Call) -> Tree:
        path = Path(os.path.normpath(call.folder / call.arguments[1]))
        repositories = [*release.state.fields.get("repositories", ()), *self._repositories]
        is_download = path.is_relative_to(self._kept)
        if not path.exists() or (is_download and _is_in_registry(release, repositories)):
            source = helmfile_charts.remote(release.fields, repositories)
            if "repository" not in source and "://" not in source["chart"]:
                name = source["chart"].partition("/")[0]
                self._result.notes.append(
                    f"The helmfile has no repository {name}, so the server's of that name is used."
                )
            return source
        # A download's address may hold a login.
        key = f"./{digest(release.fields['chart']) if is_download else os.path.relpath(path, self._folder)}"
        if key not in self._result.charts:
            self._result.charts[key] = path if release.fields.get("skipDeps") else self._built(path)
        return {"chart": key}

    def _built(self, chart: Path) -> Path:
        if helmfile_charts.is_built(chart):
            return chart
        if not all(map(helmfile_charts.is_local, helmfile_charts.dependencies(chart))):
            self._add_repositories()
        self._helmfile.build_dependencies(chart)
        return helmfile_charts.steady_copy(chart, self._kept / f"built-{len(self._result.charts)}" / chart.name)


def _is_in_registry(release: Release, repositories: list[Tree]) -> bool:
    chart = release.fields["chart"]
    return chart.startswith("oci://") or any(chart.startswith(f"{each.get('name')}/") for each in repositories)


def _values(call: Call) -> Tree:
    layers = []
    for number, path in enumerate(call.given("--values"), 1):
        source = f"entry {number} of its `values` and `secrets`"
        layers.append(yaml.load_mapping(files.read(path), source))
        values_files.require_plain(layers[-1], source)
    values = merge(*layers)
    helmfile_releases.assign(values, call, lambda path: _exact_text(call.folder / path))
    return values


def _exact_text(path: Path) -> str:
    try:
        return files.read(str(path)).decode()
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text") from None
