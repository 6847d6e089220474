"""The hosts that a new one takes its schema from, and what it takes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from releases_app.installations.clickhouse import catalogue
from releases_app.installations.clickhouse.catalogue import Definition, Key
from releases_app.installations.clickhouse.connection import Connection
from releases_app.installations.clickhouse.replicas import Log
from releases_app.installations.clickhouse.transport import SqlFailed

READERS = 8

Versions = dict[Key, list[Definition]]  # each object on every host that has it, siblings first
Reader = Callable[[Connection], Mapping[Key, Definition]]


@dataclass(frozen=True)
class Sources:
    siblings: Sequence[Connection]
    others: Sequence[Connection]  # of other shards
    whole: Sequence[Connection]  # those that give everything

    def __bool__(self) -> bool:
        return bool(self.siblings or self.others)

    def read(self, log: Log, reader: Reader = catalogue.read) -> Versions:
        """A host that does not answer is done without only if one that is as close has tables to show."""
        with ThreadPoolExecutor(READERS) as pool:
            readings = [pool.submit(reader, source) for source in (*self.siblings, *self.others)]
        versions: Versions = defaultdict(list)
        for group in (readings[: len(self.siblings)], readings[len(self.siblings) :]):
            failures = []
            for reading in group:
                try:
                    for key, definition in reading.result().items():
                        versions[key].append(definition)
                except SqlFailed as failure:
                    failures.append(failure)
            for each in failures:
                if not any(database and name for database, name in versions):
                    raise each
                log(f"The schema is read from the other hosts, since {each}")
        return dict(versions)

    def wanted(self, versions: Versions) -> list[Key]:
        """Everything from the hosts in `whole`; from the rest, functions and Distributed tables with what they need."""
        wanted = {key for key, found in versions.items() if found[0].server in self.whole or not key[0]}
        for key, (first, *_) in versions.items():
            if first.engine == "Distributed" and first.name:
                _, database, table, *_ = first.arguments
                wanted |= {key, (key[0], ""), (database or key[0], table), (database, "")}
        return [key for key in versions if key in wanted]


def allowed(
    siblings: Sequence[Connection], others: Sequence[Connection], replica_policy: str, shard_policy: str
) -> Sources:
    """By a cluster's `schemaPolicy`."""
    if shard_policy == "None":
        siblings, others = [] if replica_policy == "None" else siblings, []
    whole = [*siblings, *others] if shard_policy == "All" else [] if replica_policy == "None" else siblings
    return Sources(siblings, others, whole)
