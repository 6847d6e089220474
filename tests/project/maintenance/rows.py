"""Runs inside `manage.py shell`: writes a database as an earlier version did, and reads any back."""

import json
import os
import signal
import uuid
from datetime import UTC, datetime
from pathlib import Path

from django.apps import apps as installed
from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from project.storage import keys
from project.storage.fields import EncryptedField

# The last migration of each app in the version before installations.
EARLIER = [
    ("accounts", "0002_sent_form"),
    ("catalog", "0001_initial"),
    ("clusters", "0002_registered_clusters"),
    ("dogus", "0001_initial"),
    ("live", "0001_initial"),
    ("modules", "0002_guarded"),
    ("operations", "0002_questions"),
    ("registries", "0001_initial"),
    ("releases", "0004_declaration"),
    ("runtime", "0001_initial"),
    ("upgrades", "0001_initial"),
    ("webhooks", "0001_initial"),
]
RENAMED = {"operations.Plan": "operations.Preview"}
DROPPED = {"has_waited"}  # which nothing read
SECRET = "hunter2 \u2603"
VALUES = {
    "BinaryField": b"\0\xff",
    "BooleanField": True,
    "DateTimeField": datetime(2026, 3, 4, 5, 6, 7, 890123, UTC),
    "FloatField": 0.1,
    "JSONField": {"a": [1, None, "\u2603"]},
    "UUIDField": uuid.UUID(int=7),
    "CharField": "x",
    "TextField": "two\nlines with 'quotes' and %s",
}


def _earlier_models():
    executor = MigrationExecutor(connection)
    ours = {app for app, _ in EARLIER}
    return [each for each in executor.loader.project_state(EARLIER).apps.get_models() if each._meta.app_label in ours]


def write_as_earlier_version():
    """One row in every table, with every column set."""
    MigrationExecutor(connection).migrate(EARLIER)
    made = {}

    def row_of(model):
        if model not in made:
            fields = [each for each in model._meta.concrete_fields if not each.auto_created]
            values = {each.name: value_of(each) for each in fields if each.related_model is not model}
            made[model] = model.objects.create(**values | special.get(model._meta.label, {}))
        return made[model]

    def value_of(field):
        if field.is_relation:
            return row_of(field.related_model)
        return {"password": SECRET} if isinstance(field, EncryptedField) else VALUES.get(field.get_internal_type(), 1)

    special = {
        "runtime.Instance": {"key_check": keys.check(settings.SECRET_KEY)},
        "operations.Operation": {
            "state": "succeeded",
            "target": "release:default/shop/web",
            "question": {"type": "other"},  # a migration rewrites one without a type
        },
    }
    with transaction.atomic():
        for model in _earlier_models():
            row_of(model)


def save(path, as_earlier_version=False):
    """The columns that the earlier version had, decrypted."""
    tables = {}
    for earlier in _earlier_models():
        label = RENAMED.get(earlier._meta.label, earlier._meta.label)
        model = earlier if as_earlier_version else installed.get_model(label)
        columns = [each.attname for each in earlier._meta.concrete_fields if each.name not in DROPPED]
        tables[label] = list(model._base_manager.order_by("pk").values(*columns))
    Path(path).write_text(json.dumps(tables, default=_text))


def _text(value):
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)


def die_at(owner, name, call=1):
    """A power cut just before that call."""
    original, calls = getattr(owner, name), []

    def dying(*arguments):
        calls.append(arguments)
        if len(calls) == call:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments)

    setattr(owner, name, dying)
