"""Queries to one server, and what that server offers. Its version number decides nothing."""

from collections.abc import Mapping
from functools import partial

# Until Python 3.12, functools' holds one lock for all instances, so a server that hangs would hold up every other.
from django.utils.functional import cached_property

from project.common.trees import Tree
from project.kube.client import KubeClient
from releases_app.installations.clickhouse import ddl
from releases_app.installations.clickhouse.transport import MAX_MESSAGE_LENGTH, CutOff, SqlFailed, Transport

READ_SECONDS = 10
WRITE_SECONDS = 20
SYNTAX_ERROR = 62
HOLDS = "_quarterdeck_holds"  # see `queues`
SYSTEM_DATABASES = ddl.literals(["system", "information_schema", "INFORMATION_SCHEMA", HOLDS])
SCRATCH_PREFIX = "_quarterdeck_drop_"

_SYSTEM_TABLES = [
    *("asynchronous_metrics", "custom_metrics", "databases", "detached_parts", "detached_tables", "disks"),
    *("distribution_queue", "errors", "functions", "processes", "replicas", "tables", "view_refreshes"),
]


def of_users(column: str) -> str:
    """A condition on a column that names a database."""
    is_scratch = f"substring({column}, 1, {len(SCRATCH_PREFIX)}) = {ddl.literal(SCRATCH_PREFIX)}"
    return f"{column} NOT IN {SYSTEM_DATABASES} AND NOT ({is_scratch})"


class Connection:
    """What it learns of the server is kept, so make a new one for each step. `settings` that it lacks are left out."""

    def __init__(self, client: KubeClient, pod: Tree, password: str, *, direct: bool) -> None:
        self._transport = Transport(client, pod, password, direct=direct)
        self.name = self._transport.name

    def rows(self, query: str, settings: Mapping[str, int] | None = None, timeout: float = READ_SECONDS) -> list[Tree]:
        return self._transport.read(query, self._offered(settings), timeout)

    def column(self, query: str) -> list[str]:
        return [str(value) for row in self.rows(query) for value in row.values()]

    def number(self, query: str) -> int:
        match self.column(query):
            case [value] if value.isdecimal():
                return int(value)
        raise SqlFailed(f"{self.name} did not answer with one number to: {query}")

    def run(self, statement: str, settings: Mapping[str, int] | None = None, timeout: float = WRITE_SECONDS) -> None:
        self._transport.write(statement, self._offered(settings), timeout, is_private=False)

    def define(self, statement: str, settings: Mapping[str, int] | None = None) -> None:
        """Runs a repeatable statement that may hold secrets, and keeps them out of the address and the error."""
        send = partial(self._transport.write, statement, self._offered(settings), WRITE_SECONDS, is_private=True)
        try:
            try:
                send()
            except CutOff:
                send()
        except SqlFailed as failure:
            if failure.number == SYNTAX_ERROR:  # this one quotes the statement up to any letter
                message = f"{self.name} does not understand its definition (error {SYNTAX_ERROR})."
            else:
                said = str(failure).removeprefix(self.name)
                message = self.name + ddl.without_secrets(said, statement)[:MAX_MESSAGE_LENGTH]
            raise SqlFailed(message, failure.number) from None

    def has_database(self, name: str) -> bool:
        return bool(self.number(f"SELECT count() FROM system.databases WHERE name = {ddl.literal(name)}"))

    def drop_database(self, name: str) -> None:
        """Sends no statement if there is none."""
        if self.has_database(name):
            self.run(f"DROP DATABASE IF EXISTS {ddl.identifier(name)}")

    def has(self, table: str, column: str) -> bool:
        """Whether this system table has that column."""
        return (table, column) in self._columns

    def optional(self, table: str, column: str, otherwise: str = "''") -> str:
        return column if self.has(table, column) else f"{otherwise} AS {column}"

    def children(self, path: str, keeper: str = "") -> dict[str, str]:
        """The names and values of the nodes under a ZooKeeper path."""
        elsewhere = f" AND zookeeperName = {ddl.literal(keeper)}" if keeper else ""
        found = self.rows(f"SELECT name, value FROM system.zookeeper WHERE path = {ddl.literal(path)}{elsewhere}")
        return {row["name"]: row["value"] for row in found}

    @cached_property
    def macros(self) -> dict[str, str]:
        return {row["macro"]: row["substitution"] for row in self.rows("SELECT macro, substitution FROM system.macros")}

    @cached_property
    def settings(self) -> frozenset[str]:
        return frozenset(self.column("SELECT name FROM system.settings"))

    @cached_property
    def _columns(self) -> set[tuple[str, str]]:
        among = f"database = 'system' AND table IN {ddl.literals(_SYSTEM_TABLES)}"
        return {
            (row["table"], row["name"]) for row in self.rows(f"SELECT table, name FROM system.columns WHERE {among}")
        }

    def _offered(self, settings: Mapping[str, int] | None) -> dict[str, int]:
        return {name: value for name, value in (settings or {}).items() if name in self.settings}
