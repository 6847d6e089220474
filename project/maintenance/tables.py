"""Rows in a form that suits either database. Encrypted columns pass as they are stored."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, models
from django.db.migrations.loader import MigrationLoader
from django.db.models.functions import Cast

from project.maintenance.archive import Batch
from project.storage.fields import EncryptedField

BATCH_ROWS = 200
BATCH_BYTES = 4 << 20

Migrations = list[tuple[str, str]]


def applied_migrations() -> Migrations:
    return sorted(MigrationLoader(connection).applied_migrations)


def unknown(migrations: Migrations) -> list[str]:
    known = MigrationLoader(None).disk_migrations
    return [f"{app}.{name}" for app, name in migrations if (app, name) not in known]


def are_current(migrations: Migrations) -> bool:
    return not unknown(migrations) and set(MigrationLoader(None).graph.nodes) <= set(migrations)


def in_graph(migrations: Migrations) -> Migrations:
    """Without those that a squashed one stands for."""
    nodes = MigrationLoader(None).graph.nodes
    return [each for each in migrations if each in nodes]


def models_after(migrations: Migrations) -> Apps:
    return MigrationLoader(None).project_state(in_graph(migrations)).apps


def stored(field: "models.Field[Any, Any]") -> Any:
    """What to select for a field."""
    return Cast(field.attname, models.TextField()) if isinstance(field, EncryptedField) else field.attname


def read(model: type[models.Model]) -> Iterator[Batch]:
    fields = model._meta.local_concrete_fields
    about = {"model": model._meta.label_lower, "fields": [field.name for field in fields]}
    rows, size = [], 0
    for row in model._base_manager.order_by("pk").values_list(*map(stored, fields)).iterator(20):
        rows.append(row)
        size += sum(len(value) for value in row if isinstance(value, str))
        if len(rows) == BATCH_ROWS or size > BATCH_BYTES:
            yield {**about, "rows": rows}
            rows, size = [], 0
    if rows:
        yield {**about, "rows": rows}


def fill(apps: Apps, batches: Iterable[Batch]) -> None:
    """Inside a transaction. Plain SQL, since saving a model would encrypt again and set times anew."""
    quote, every_model = connection.ops.quote_name, apps.get_models(include_auto_created=True)
    with connection.cursor() as cursor:
        for model in every_model:  # a migration may have put rows there
            cursor.execute(f"DELETE FROM {quote(model._meta.db_table)}")
        for batch in batches:
            meta = apps.get_model(batch["model"])._meta
            fields: list[Any] = [meta.get_field(name) for name in batch["fields"]]
            columns, places = ", ".join(quote(field.column) for field in fields), ", ".join(["%s"] * len(fields))
            cursor.executemany(
                f"INSERT INTO {quote(meta.db_table)} ({columns}) VALUES ({places})",
                [list(map(_for_database, fields, row)) for row in batch["rows"]],
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), every_model):
            cursor.execute(statement)


def _for_database(field: "models.Field[Any, Any]", value: Any) -> Any:
    return value if isinstance(field, EncryptedField) else field.get_db_prep_save(field.to_python(value), connection)
