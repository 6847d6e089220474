"""Keeps a queue table, such as Kafka's, from being consumed until all of its views exist.

A queue starts with its first view, and a later one never gets what was consumed before. But every queue engine waits
while one of its views lacks its target table. So a hold is a view into a table that does not exist. It is part of the
server's schema, and outlasts a crash of either side.
"""

from collections.abc import Iterable
from contextlib import suppress

from project.common.trees import digest
from releases_app.installations.clickhouse import ddl
from releases_app.installations.clickhouse.catalogue import Definition
from releases_app.installations.clickhouse.connection import HOLDS, Connection
from releases_app.installations.clickhouse.transport import SqlFailed

_ENGINES = ("Kafka", "RabbitMQ", "NATS", "S3Queue", "AzureQueue", "FileLog")


def is_fed(definition: Definition) -> bool:
    """Whether it is a view that gets what is inserted into the table that it reads."""
    return definition.engine in ("MaterializedView", "WindowView", "LiveView")


def among(everything: Iterable[Definition]) -> list[Definition]:
    return [each for each in everything if each.engine in _ENGINES]


def feeds(queue: Definition, view: Definition) -> bool:
    return is_fed(view) and ddl.reads(view.statement, queue.name)


def hold(server: Connection, queue: Definition) -> None:
    """The queue need not exist yet."""
    view = f"{ddl.identifier(HOLDS, digest(queue.key))} TO {HOLDS}.nowhere (held UInt8)"
    try:
        server.run(f"CREATE DATABASE IF NOT EXISTS {HOLDS}")
        server.run(
            f"CREATE MATERIALIZED VIEW IF NOT EXISTS {view} AS SELECT 1 AS held FROM {ddl.identifier(*queue.key)}",
            {"allow_materialized_view_with_bad_select": 1},
        )
    except SqlFailed as failure:
        raise SqlFailed(f"Cannot hold the queue {queue} back, so its views would miss rows: {failure}") from None


def are_held(server: Connection) -> bool:
    """As far as it tells."""
    with suppress(SqlFailed):
        return server.has_database(HOLDS)
    return False


def release_all(server: Connection) -> None:
    server.drop_database(HOLDS)
