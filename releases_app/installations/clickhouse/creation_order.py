"""When each object of a copied schema is created. Most only lie there, but some views set to work at once."""

from collections.abc import Sequence
from enum import IntEnum

from releases_app.installations.clickhouse import ddl, queues
from releases_app.installations.clickhouse.catalogue import Definition


class Stage(IntEnum):
    PASSIVE = 0
    REPLACING = 1  # fills itself from tables, which must have their rows by then
    APPENDING = 2  # would follow the first refresh of a view that it depends on, EMPTY or not
    CONSUMING = 3  # takes rows from a queue, which no other host then gets


def stages(missing: Sequence[Definition], queue_tables: Sequence[Definition]) -> dict[Stage, list[Definition]]:
    found: dict[Stage, list[Definition]] = {stage: [] for stage in Stage}
    for each in sorted(missing, key=_rank):
        found[_stage(each, queue_tables)].append(each)
    return found


def would_miss_rows(failed: Sequence[Definition], consumers: Sequence[Definition]) -> bool:
    """Whether a materialized view is missing, other than one that can only be created after a consumer."""
    views, later = [each for each in failed if queues.is_fed(each)], list(consumers)
    for source in later:  # it grows
        later += [each for each in views if each not in later and ddl.reads(each.statement, source.name)]
    return any(each not in later for each in views)


def _stage(definition: Definition, queue_tables: Sequence[Definition]) -> Stage:
    if definition.engine == "MaterializedView" and ddl.refreshes(definition.statement):
        return Stage.APPENDING if ddl.appends(definition.statement) else Stage.REPLACING
    return Stage.CONSUMING if any(queues.feeds(each, definition) for each in queue_tables) else Stage.PASSIVE


def _rank(definition: Definition) -> int:
    """Saves rounds."""
    if not definition.name or not definition.database:
        return 0
    if definition.engine.endswith("View"):
        return 3
    return 2 if definition.engine in ("Dictionary", "Distributed", "Buffer", "Merge") else 1
