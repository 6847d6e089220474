"""For statements that every operation or page needs. The ORM takes many times as long to build one as it runs."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import Model, QuerySet, prefetch_related_objects
from django.db.models.expressions import RawSQL
from django.db.models.query import FlatValuesListIterable, ModelIterable, ValuesListIterable, get_related_populators

Row = TypeVar("Row")

_ROWS_PER_STATEMENT = 500
_COMPARISONS = {"": "=", "gt": ">"}


@dataclass(frozen=True)
class _Argument:
    position: int


def prepared(build: Callable[..., QuerySet[Any, Row]], change: str = "") -> Callable[..., list[Row]]:
    """Calls `build` once, with expressions in place of its arguments.

    With `change`, that SQL runs instead and takes the arguments. The query then only says which columns it returns.
    """

    @cache
    def compiled(count: int) -> tuple[Any, ...]:
        found: Any = build(*(RawSQL("%s", [_Argument(position)]) for position in range(0 if change else count)))
        compiler: Any = found.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        columns = [column for column, _, _ in compiler.select]
        converters = [
            (at, each, column) for at, (some, column) in compiler.get_converters(columns).items() for each in some
        ]
        if change:
            sql = f"{change} RETURNING {', '.join(text for _, (text, _), _ in compiler.select)}"
            parameters = [*map(_Argument, range(count))]
        return sql, parameters, converters, _maker(found, compiler), found._prefetch_related_lookups

    def rows(*arguments: object) -> list[Row]:
        sql, parameters, converters, make, prefetched = compiled(len(arguments))
        database = connections[DEFAULT_DB_ALIAS]
        given = [_adapted(each, database) for each in arguments]
        filled: Any = tuple(given[each.position] if isinstance(each, _Argument) else each for each in parameters)
        with database.cursor() as cursor:
            cursor.execute(sql, filled)
            found = [list(row) for row in cursor.fetchall()]
        for row in found:
            for at, convert, column in converters:
                row[at] = convert(row[at], column, database)
        prefetch_related_objects(made := [make(row) for row in found], *prefetched)
        return made

    return rows


def _maker(found: QuerySet[Any, Any], compiler: Any) -> Callable[[list[Any]], Any]:
    """Turns a row's values into what the query yields. The ORM would work out how for each call."""
    if (shape := found._iterable_class) is ValuesListIterable:
        return lambda row: tuple(row[: compiler.col_count])
    if shape is FlatValuesListIterable:
        return itemgetter(0)
    assert shape is ModelIterable, "a prepared query yields instances, or is a `values_list`"
    own = compiler.klass_info["select_fields"]
    names = [compiler.select[at][0].target.attname for at in own]
    related = get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]

    def instance(row: list[Any]) -> Model:
        made: Model = found.model.from_db(DEFAULT_DB_ALIAS, names, row[own[0] : own[-1] + 1])
        for each in related:
            each.populate(row, made)
        for name, at in compiler.annotation_col_map.items():
            setattr(made, name, row[at])
        return made

    return instance


def one_of(argument: Any, type: str = "text") -> RawSQL:
    """For `__in` within `build`, where that argument is going to be a set, of values of this SQL type."""
    is_sqlite = connections[DEFAULT_DB_ALIAS].vendor == "sqlite"
    return RawSQL("SELECT value FROM json_each(%s)" if is_sqlite else f"SELECT unnest(%s::{type}[])", argument.params)


def _adapted(argument: object, database: Any) -> object:
    if isinstance(argument, set):
        return json.dumps([*argument]) if database.vendor == "sqlite" else [*argument]
    return database.ops.adapt_unknown_value(argument)


def insert(rows: Iterable[Model], unique: Sequence[str] = (), changing: Iterable[str] = ()) -> None:
    """As `bulk_create`. Where a row with the same `unique` fields exists, that takes over the `changing` ones."""
    if not (rows := list(rows)):
        return
    database, options = connections[DEFAULT_DB_ALIAS], rows[0]._meta
    fields = [field for field in options.concrete_fields if not field.primary_key or rows[0].pk]
    columns = {field.name: f'"{field.column}"' for field in options.concrete_fields}
    start = f"INSERT INTO {options.db_table} ({', '.join(columns[field.name] for field in fields)}) VALUES"
    marks, end = f"({', '.join(['%s'] * len(fields))})", f"RETURNING {columns[options.pk.name]}"
    if unique:
        changes = ", ".join(f"{columns[name]} = EXCLUDED.{columns[name]}" for name in changing)
        end = f"ON CONFLICT ({', '.join(columns[name] for name in unique)}) DO UPDATE SET {changes} {end}"
    for first in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[first : first + _ROWS_PER_STATEMENT]
        values = [field.get_db_prep_save(getattr(row, field.attname), database) for row in some for field in fields]
        for row, (key,) in zip(some, _run(f"{start} {', '.join([marks] * len(some))} {end}", values), strict=True):
            row.pk, row._state.adding, row._state.db = key, False, DEFAULT_DB_ALIAS


def update(model: type[Model], where: Mapping[str, object], changes: Mapping[str, object]) -> bool:
    """As `filter(**where).update(**changes)`, for plain values, equality and `__gt`. Tells whether a row matched."""
    database, table = connections[DEFAULT_DB_ALIAS], model._meta.db_table
    terms, values = [], []
    for lookup, value in (*changes.items(), *where.items()):
        name, _, comparison = lookup.partition("__")
        field: Any = model._meta.get_field(name)
        terms.append(f'"{field.column}" {_COMPARISONS[comparison]} %s')
        values.append(field.get_db_prep_save(value, database))
    assignments, condition = ", ".join(terms[: len(changes)]), " AND ".join(terms[len(changes) :])
    if not changes:
        return bool(_run(f"SELECT 1 FROM {table} WHERE {condition}", values))
    return bool(_run(f"UPDATE {table} SET {assignments} WHERE {condition} RETURNING 1", values))


def _run(statement: str, values: list[Any]) -> list[tuple[Any, ...]]:
    with transaction.mark_for_rollback_on_error(), connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(statement, values)
        return list(cursor.fetchall())
