"""Django's settings for either database."""

from pathlib import Path
from typing import Any

import dj_database_url

from project.common.errors import Invalid


def postgresql(url: str) -> dict[str, Any]:
    if not url.lower().startswith(("postgres://", "postgresql://")):
        raise Invalid("DATABASE_URL must start with postgres://. Leave it unset to use SQLite in the data folder.")
    try:
        named = dj_database_url.parse(url, conn_health_checks=True)
    except ValueError:
        raise Invalid("DATABASE_URL is not a valid URL. Percent-encode special characters in it.") from None
    # A server that has failed over closes no connection.
    options = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
    return {**named, "ENGINE": "project.storage.postgresql", "OPTIONS": options | named.get("OPTIONS", {})}


def sqlite(folder: Path) -> dict[str, Any]:
    return {
        "ENGINE": "project.storage.sqlite",
        "NAME": folder / "quarterdeck.sqlite3",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"},
        "TEST": {"NAME": folder / "test.sqlite3"},
    }
