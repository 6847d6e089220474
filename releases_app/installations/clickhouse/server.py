"""What a rollout asks of the ClickHouse server in one pod."""

from collections import defaultdict
from dataclasses import dataclass

from releases_app.installations.clickhouse import ddl, replication
from releases_app.installations.clickhouse.connection import Connection, of_users
from releases_app.installations.clickhouse.transport import USER, SqlFailed
from releases_app.installations.desired.config.server_files import MARKER

# Until a replica has read the log once, it reports the seconds since 1970.
DELAY = "if(absolute_delay > 1000000000, toUInt64(uptime()), absolute_delay)"
_RESOLVES_LAZILY_SINCE = 20
_UNCOUNTABLE = ("Join", "Set")
_ON_DISK_WITHOUT_PARTS = ("Log", "TinyLog", "StripeLog", "File", "EmbeddedRocksDB", *_UNCOUNTABLE)


@dataclass(frozen=True)
class Vitals:
    version: str
    lag: int  # seconds
    read_only_tables: int
    marker: str  # of the configuration that it has loaded


class Server(Connection):
    def vitals(self) -> Vitals:
        marker = f"SELECT max(substitution) FROM system.macros WHERE macro = {ddl.literal(MARKER)}"
        found = self.rows(
            f"SELECT version() AS version, max({DELAY}) AS lag, countIf(is_readonly) AS read_only, "
            f"({marker}) AS marker FROM system.replicas WHERE {of_users('database')}"
        )
        if len(found) != 1:
            raise SqlFailed(f"{self.name} did not report its version and lag.")
        return Vitals(found[0]["version"], int(found[0]["lag"]), int(found[0]["read_only"]), found[0]["marker"] or "")

    def of_clients(self) -> str:
        """A condition on `system.processes`. The server starts queries of its own, such as a view's refresh."""
        not_internal = " AND NOT is_internal" if self.has("processes", "is_internal") else ""
        return f"user != {ddl.literal(USER)}{not_internal}"

    def running_queries(self) -> int:
        return self.number(f"SELECT count() FROM system.processes WHERE {self.of_clients()}")

    def refresh(self, *, all_resolve: bool = True) -> None:
        """An old server looks up every host at this, and forgets a cluster in which one has no address."""
        if not all_resolve and int(self.vitals().version.partition(".")[0]) < _RESOLVES_LAZILY_SINCE:
            return
        self.run("SYSTEM RELOAD CONFIG")
        self.run("SYSTEM DROP DNS CACHE")

    def unshared_rows(self) -> int:
        """Rows in users' tables that no other replica would have, were this host's disk lost."""
        parts, total = self._parts(), self._rows_outside_parts()
        for replica in replication.replicas_on(self):
            if own := parts.pop((replica.database, replica.table), None):
                total += sum(own[part] for part in replication.only_here(replica, own))
        return total + sum(sum(own.values()) for own in parts.values())

    def is_caught_up(self, max_lag: int) -> str:
        """Empty, or what it still waits for."""
        states = self.rows(
            f"SELECT database, table, is_readonly OR is_session_expired AS is_cut_off, {DELAY} AS lag, "
            "absolute_delay > 1000000000 OR (log_pointer = 0 AND log_max_index > 0) AS is_new "
            f"FROM system.replicas WHERE {of_users('database')} ORDER BY lag DESC"
        )
        for state in states:
            table = f"{state['database']}.{state['table']}"
            if int(state["is_cut_off"]):
                return f"{table} is read-only: it has no session with ZooKeeper."
            if int(state["is_new"]):
                return f"{table} has not read the replication log yet."
        # What a new replica has to fetch from before its time has no source, and may not count as delay.
        backlog = self.rows(
            "SELECT database, table, count() AS parts, max(last_exception) AS error FROM system.replication_queue "
            f"WHERE type = 'GET_PART' AND source_replica = '' AND {of_users('database')} "
            "GROUP BY database, table ORDER BY parts DESC LIMIT 1"
        )
        for row in backlog:
            error = f" Its last try: {row['error'][:300]}" if row["error"] else ""
            return f"{row['database']}.{row['table']} has {_parts(int(row['parts']))} left to fetch.{error}"
        if states and (lag := int(states[0]["lag"])) > max_lag:
            return f"{states[0]['database']}.{states[0]['table']} is {lag} s behind; {max_lag} s are allowed."
        return ""

    def has_handed_over(self) -> str:
        """Empty, or what it has yet to pass on. A table without other replicas shows in `unshared_rows` instead."""
        if self.has("distribution_queue", "data_files"):
            unsent = self.number("SELECT sum(data_files) FROM system.distribution_queue")
        else:
            unsent = self.number("SELECT sum(value) FROM system.metrics WHERE metric = 'DistributedSend'")
        if unsent:
            return f"Inserts into Distributed tables have not been sent on yet ({unsent})."
        parts = self._parts()
        for replica in replication.replicas_on(self):
            own = parts.get((replica.database, replica.table))
            if own and replica.listed() != {replica.name} and (alone := replication.only_here(replica, own)):
                return f"{replica} has {_parts(len(alone))} that no other running replica has fetched."
        return ""

    def _parts(self) -> dict[tuple[str, str], dict[str, int]]:
        """For each table, the rows in each of its parts."""
        parts: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        query = f"SELECT database, table, name, rows FROM system.parts WHERE active AND {of_users('database')}"
        for row in self.rows(query):
            if rows := int(row["rows"]):
                parts[row["database"], row["table"]][row["name"]] = rows
        return parts

    def _rows_outside_parts(self) -> int:
        total = 0
        for row in self.rows(
            f"SELECT database, name, engine, {self.optional('tables', 'total_rows', 'NULL')} FROM system.tables "
            f"WHERE engine IN {ddl.literals(_ON_DISK_WITHOUT_PARTS)} AND database != '' AND {of_users('database')}"
        ):
            if row["engine"] in _UNCOUNTABLE:  # where the server cannot tell, it must not pass for empty
                total += 1 if row["total_rows"] is None else int(row["total_rows"])
            else:
                total += self.number(f"SELECT count() FROM {ddl.identifier(row['database'], row['name'])}")
        return total


def _parts(count: int) -> str:
    return "1 part" if count == 1 else f"{count} parts"
