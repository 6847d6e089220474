"""What a converge learns of the sources: their records in the cluster, and the files of the installed versions."""

from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from modules_app.config import places
from modules_app.models import InstalledVersion
from modules_app.sources import pins, setting, trees
from modules_app.sources.pins import History, Pin
from project.clusters import observing
from project.common.errors import Problem
from project.common.targets import Target
from project.live import feed, notices
from project.operations.models import Operation
from project.operations.run import Run
from project.timeline import recording
from project.timeline.models import Entry
from project.web.authorship import PERSON

TIMELINE_KIND = "module-version"


@dataclass
class Installed:
    histories: dict[str, History] = field(default_factory=dict)
    roots: dict[Path, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # why a source's modules are not known, by its name


def read(run: Run) -> Installed:
    """Raises if the cluster cannot be asked, since that says nothing about what is installed."""
    if not settings.MODULE_SOURCES:
        return Installed()
    records, found = pins.read(), Installed()
    for name in setting.every():
        try:
            found.histories[name] = records.of(name)
        except Problem as problem:
            found.missing[name] = str(problem)
        if found.histories.get(name) and name not in records.texts and not observing.is_on():
            run.check()
            _put_back(name)
            run.log(f"The cluster's record of the source {name} was gone, and is put back.")
    found.roots, missing = trees.roots(found.histories)
    found.missing |= missing
    return found


def _put_back(name: str) -> None:
    pins.update(name, lambda records: None if name in records.texts else pins.loaded(name))


def store(found: Installed) -> None:
    """Inside the transaction that stores their modules."""
    for name, history in found.histories.items():
        if history != (known := pins.loaded(name)):
            InstalledVersion.objects.update_or_create(source=name, defaults={"record": pins.stored(history)})
            _put_on_the_timeline(target := Target(setting.TARGET_KIND, name=name), history, known)
            feed.publish(places.TOPIC, target.key)
    problems = "\n".join(found.missing.values())
    notices.replace(
        "module-sources", [notices.Condition("A module source cannot be loaded", problems)] * bool(problems)
    )


def _put_on_the_timeline(target: Target, history: History, known: History) -> None:
    newest = Operation.objects.filter(target=target.key).values_list("uid", "id")[: pins.KEPT]
    ids = {str(uid): number for uid, number in newest}
    pairs = list(zip(history, [*history[1:], None], strict=True))[: pins.KEPT - 1]  # the last may have had one before
    for pin, before in reversed([pair for pair in pairs if pair[0] not in known]):
        number = ids.get(pin.operation)
        recording.record(_entry(target, pin, before, number), quietly=not (number or known))


def _entry(target: Target, pin: Pin, before: Pin | None, operation_id: int | None) -> Entry:
    title = f"from {before.label} to {pin.label}" if before else f"installed at {pin.label}"
    return recording.entry(
        TIMELINE_KIND,
        target,
        pins.stored([pin]),
        f"Module source {target.name} {title}",
        at=pin.at,
        source=PERSON,
        by=pin.by,
        operation_id=operation_id,
        places=[f"{places.CLUSTER}/{places.namespace()}"],
        detail={"pins": pins.stored([pin, *filter(None, [before])])},
    )
