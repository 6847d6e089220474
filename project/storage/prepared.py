"""For the few statements between an event and its hook. The ORM takes many times as long to build one as it runs."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

Row = TypeVar("Row")


@dataclass(frozen=True)
class _Argument:
    position: int


def prepared(build: Callable[..., QuerySet[Any, Row]], change: str = "") -> Callable[..., list[Row]]:
    """Calls `build` once, with expressions in place of its arguments.

    With `change`, that SQL runs instead and takes the arguments. The query then only says which columns it returns.
    """

    @cache
    def compiled(count: int) -> tuple[Any, ...]:
        found = build(*(RawSQL("%s", [_Argument(position)]) for position in range(0 if change else count)))
        compiler: Any = found.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        converters = compiler.get_converters([column for column, _, _ in compiler.select])
        compiler.get_converters = lambda columns: converters
        if change:
            sql = f"{change} RETURNING {', '.join(text for _, (text, _), _ in compiler.select)}"
        return found, compiler, sql, [*map(_Argument, range(count))] if change else parameters

    def rows(*arguments: object) -> list[Row]:
        (found, compiler, sql, parameters), database = compiled(len(arguments)), connections[DEFAULT_DB_ALIAS]
        given = [database.ops.adapt_unknown_value(each) for each in arguments]
        filled = tuple(given[each.position] if isinstance(each, _Argument) else each for each in parameters)
        compiler, found = copy.copy(compiler), found.all()
        compiler.connection, compiler.as_sql = database, lambda: (sql, filled)
        found.query.get_compiler = lambda *_, **__: compiler
        return list(found)

    return rows


def insert(rows: Sequence[Model], on_conflict: str = "") -> None:
    """As `bulk_create`, for at most a few hundred rows of a model with an `id`. `on_conflict` is SQL."""
    if not rows:
        return
    database, options = connections[DEFAULT_DB_ALIAS], rows[0]._meta
    fields = [field for field in options.concrete_fields if not field.primary_key or rows[0].pk]
    columns, marks = ", ".join(f'"{field.column}"' for field in fields), f"({', '.join(['%s'] * len(fields))})"
    statement = f"INSERT INTO {options.db_table} ({columns}) VALUES {', '.join([marks] * len(rows))}"
    values = [field.get_db_prep_save(getattr(row, field.attname), database) for row in rows for field in fields]
    with database.cursor() as cursor:
        cursor.execute(f"{statement} {on_conflict and 'ON CONFLICT'} {on_conflict} RETURNING id", values)
        for row, (id,) in zip(rows, cursor.fetchall(), strict=True):
            row.pk, row._state.adding, row._state.db = id, False, DEFAULT_DB_ALIAS
