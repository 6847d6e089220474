"""The databases, tables, views, dictionaries and functions that a server has."""

import re
from dataclasses import dataclass, field

from releases_app.installations.clickhouse import ddl, replication
from releases_app.installations.clickhouse.connection import Connection, of_users
from releases_app.installations.clickhouse.replication import Replica

# Other databases show the tables of another system.
_HOLDING_TABLES = ddl.literals(["Ordinary", "Atomic", "Memory", "Lazy", "Replicated"])
_IN_FULL = {"show_table_uuid_in_table_create_query_if_not_nil": 1, "format_display_secrets_in_show_and_select": 1}
_INNER = re.compile(r"(\.tmp)?\.inner(_id)?\.")

Key = tuple[str, str]  # database and name; a database has no name, and a function no database


@dataclass(frozen=True)
class Definition:
    server: Connection
    database: str
    name: str
    engine: str
    uuid: str  # of the table that holds its rows
    statement: str = field(repr=False)
    replica: Replica | None = None  # a view's is that of its inner table
    follows_database: bool = False  # a Replicated database creates and drops it, on all hosts at once

    def __str__(self) -> str:
        if not self.name:
            return f"the database {self.database}"
        return f"{self.database}.{self.name}" if self.database else f"the function {self.name}"

    @property
    def key(self) -> Key:
        return self.database, self.name

    @property
    def is_replicated_database(self) -> bool:
        return not self.name and self.engine == "Replicated"

    @property
    def arguments(self) -> list[str]:
        return [ddl.unquote(each) for each in ddl.engine_of(self.statement).arguments]

    def expand(self, text: str, server: Connection) -> str:
        """As that server would read it in this definition."""
        return ddl.expand(text, {**server.macros, "database": self.database, "table": self.name, "uuid": self.uuid})


def read(server: Connection) -> dict[Key, Definition]:
    found = databases(server)
    found += _tables(server, {each.database for each in found if each.is_replicated_database})
    if server.has("functions", "create_query"):
        functions = server.rows("SELECT name, create_query FROM system.functions WHERE create_query != ''")
        found += [Definition(server, "", row["name"], "", "", row["create_query"]) for row in functions]
    return {each.key: each for each in found}


def detached(server: Connection) -> set[Key]:
    if not server.has("detached_tables", "table"):
        return set()
    return {
        (row["database"], row["table"]) for row in server.rows("SELECT database, table FROM system.detached_tables")
    }


def databases(server: Connection) -> list[Definition]:
    extras = ", ".join(server.optional("databases", column) for column in ("engine_full", "uuid", "comment"))
    found = []
    for row in server.rows(f"SELECT name, engine, {extras} FROM system.databases WHERE {of_users('name')}", _IN_FULL):
        name = ddl.identifier(row["name"])
        if row["engine_full"] or row["engine"] in ("Ordinary", "Atomic", "Memory"):
            comment = f" COMMENT {ddl.literal(row['comment'])}" if row["comment"] else ""
            statement = f"CREATE DATABASE {name} ENGINE = {row['engine_full'] or row['engine']}{comment}"
        else:
            statement = server.column(f"SHOW CREATE DATABASE {name}")[0]
        found.append(Definition(server, row["name"], "", row["engine"], row["uuid"], statement))
    return found


def _tables(server: Connection, replicated_databases: set[str]) -> list[Definition]:
    holding = f"SELECT name FROM system.databases WHERE engine IN {_HOLDING_TABLES} AND {of_users('name')}"
    columns = f"database, name, engine, {server.optional('tables', 'uuid')}, create_table_query"
    rows = server.rows(f"SELECT {columns} FROM system.tables WHERE database IN ({holding})", _IN_FULL)
    uuids = {(row["database"], row["name"]): row["uuid"] for row in rows}
    replicas = {(each.database, each.table): each for each in replication.replicas_on(server)}
    found = []
    for row in rows:
        database, name = row["database"], row["name"]
        if _INNER.match(name):
            continue
        inner = [f".inner_id.{row['uuid']}", f".inner.{name}"] if row["engine"].endswith("View") else []
        store = next((key for each in inner if (key := (database, each)) in uuids), (database, name))
        found.append(
            Definition(
                server,
                database,
                name,
                row["engine"],
                uuids[store],
                row["create_table_query"],
                replicas.get(store),
                follows_database=database in replicated_databases,
            )
        )
    return found
