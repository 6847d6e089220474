"""A module's chart with its dependencies fetched. What they came to is noted in the chart, and so in Helm's record."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from modules_app.folders import chart as module_chart
from modules_app.folders.dependencies import Remote
from modules_app.models import DependencyChoice
from project.accounts.roles import COMMAND_LINE
from project.common.errors import Problem
from project.common.trees import Tree, digest, mappings_at
from project.storage.transactions import writing
from releases_app.helm import archives
from releases_app.helm.charts import Chart
from releases_app.helm.records import Record
from releases_app.stacks.plan.chart_choice import Charts, is_exact

CHOICES_FILE = ".quarterdeck.lock"
KEPT_CHOICES = 20  # for each dependency; as many as a source keeps versions


@dataclass(frozen=True)
class Complete:
    chart: Chart
    new_choices: list[str] = field(default_factory=list)  # a sentence for each range that no revision has settled


def complete(folder: Path, name: str, installed: Sequence[Record]) -> Complete:
    """`installed` are the release's records that count, the newest first."""
    chart, wanted = module_chart.with_local_dependencies(folder, name)
    if not wanted:
        return Complete(chart)
    earlier = [entry for record in installed for entry in _choices_in(record) if is_exact(str(entry.get("version")))]
    source, subcharts, choices, news = Charts(COMMAND_LINE), {}, [], []
    for each in wanted:
        fitting = sorted(filter(each.admits, earlier), key=lambda entry: entry.get("place") != each.place)
        try:
            archive, found = _settle(source, name, each, fitting)
        except Problem as problem:
            failure = Problem(f"{folder.name} needs the chart {each}. {problem}")
            failure.transient = problem.transient
            raise failure from None
        subcharts[f"{each.within}charts/{found.name}-{found.version}"] = found
        choices.append({**_declaration(each), "version": found.version, "archive": archive})
        if not is_exact(each.version) and all(entry["version"] != found.version for entry in fitting):
            news.append(f"The dependency {each} is taken at {found.version}, and stays there while that is in range.")
    whole = module_chart.including(chart, subcharts)
    return Complete(Chart({**whole.files, CHOICES_FILE: json.dumps({"dependencies": choices}).encode()}), news)


def _declaration(wanted: Remote) -> Tree:
    return {"place": wanted.place, "name": wanted.name, "repository": wanted.repository, "wanted": wanted.version}


def _choices_in(record: Record) -> list[Tree]:
    """For a release that another tool made, those of its chart's lock file."""
    for file in mappings_at(record.chart, "files"):
        if file.get("name") == CHOICES_FILE:
            with suppress(ValueError, TypeError):
                return mappings_at(json.loads(base64.b64decode(file.get("data", ""))), "dependencies")
    return mappings_at(record.chart, "lock", "dependencies")


def _settle(source: Charts, module: str, wanted: Remote, fitting: Sequence[Tree]) -> tuple[str, Chart]:
    """What this very declaration has in the release, or got before; else what the release has; else the newest."""
    key, dependency = digest(module, asdict(wanted)), digest(module, wanted.place)
    choices = DependencyChoice.objects.filter(dependency=dependency).order_by("-taken_at")
    running = next((entry for entry in fitting if _declaration(wanted).items() <= entry.items()), None)
    known = list(choices.all())
    noted = next((each for each in known if each.key == key), None)
    first = {"repository": wanted.repository, "version": noted.version, "archive": noted.archive_id} if noted else None
    archive, found = _fetch(source, wanted, running or first or next(iter(fitting), {}))
    if running and running.get("archive", archive) != archive:
        raise Problem(
            f"Version {found.version} was published again since the release got it, and the first archive is no longer "
            "kept. Name another version, or put the archive that you want into the module's charts/ folder."
        )
    if noted and noted is known[0] and noted.archive_id == archive:
        return archive, found
    with writing() as now:
        is_too_late = not running and choices.filter(key=key).exclude(archive=archive).exists()  # after another worker
        if not is_too_late and archives.renew(archive):
            choice = {"dependency": dependency, "version": found.version, "archive_id": archive, "taken_at": now}
            DependencyChoice.objects.update_or_create(key=key, defaults=choice)
            choices.filter(key__in=list(choices.values_list("key", flat=True)[KEPT_CHOICES:])).delete()
            return archive, found
    return _settle(source, module, wanted, fitting)


def _fetch(source: Charts, wanted: Remote, before: Tree) -> tuple[str, Chart]:
    archive = str(before.get("archive", "")) if before.get("repository") == wanted.repository else ""
    if archive and (kept := archives.find(archive)):
        return archive, kept
    version = str(before.get("version", wanted.version))
    if wanted.registered_name:
        archive = source.choose(f"{wanted.registered_name}/{wanted.name}", version)["archive"]
    else:
        archive = source.choose(wanted.name, version, wanted.repository)["archive"]
    if not (found := archives.find(archive)):
        raise Problem("Its archive is no longer kept.")
    return archive, found
