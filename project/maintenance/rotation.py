"""Changing the secret key. One transaction does it, so a crash leaves the database wholly under one key."""

from collections.abc import Sequence

from cryptography.fernet import InvalidToken, MultiFernet
from django.apps import apps as installed
from django.apps.registry import Apps
from django.conf import settings
from django.db import connection

from project.accounts import audit
from project.accounts.roles import COMMAND_LINE
from project.common import environment as env
from project.common.errors import Conflict, Invalid
from project.maintenance import locks, tables
from project.runtime.models import Instance
from project.storage import keys
from project.storage.fields import EncryptedField
from project.storage.transactions import writing

SHORTEST_KEY = 32
_BATCH_ROWS = 50
# Signed with the key, or holding fingerprints that were made with it.
_VOID = ("sessions.Session", "django_q.OrmQ", "operations.Preview")


def key_of_database(candidates: Sequence[str]) -> str:
    if (check := Instance.objects.values_list("key_check", flat=True).first()) is None:
        return candidates[0]  # it has never been served
    if found := next((secret for secret in candidates if keys.check(secret) == check), None):
        return found
    raise Invalid(
        f"The database is encrypted with another key, which has the fingerprint {check[: keys.FINGERPRINT_LENGTH]}. "
        "Give that key in QUARTERDECK_OLD_SECRET_KEY."
    )


def rotate() -> tuple[str, str]:
    """Returns the old key and the new one. Repeating it after a crash finishes the job."""
    is_given = bool(env.text("QUARTERDECK_SECRET_KEY"))
    with locks.exclusive(), locks.explaining_failure("The rotation did not finish, and can be run again"):
        if not (migrations := tables.applied_migrations()):
            raise Invalid("There is no database here. Check QUARTERDECK_DATA_DIR and DATABASE_URL.")
        if not tables.are_current(migrations):
            raise Conflict("Another version of Quarterdeck last ran on this database. Rotate the key with that one.")
        old = key_of_database([settings.SECRET_KEY, *keys.others()])
        # The next key is on disk before anything is encrypted with it.
        new = settings.SECRET_KEY if is_given else keys.stored_secret(keys.next_file())
        if old != new:
            if len(new) < SHORTEST_KEY:
                raise Invalid(f"The new key must have at least {SHORTEST_KEY} characters.")
            _change_database(old, new)
        if not is_given:
            old = settings.SECRET_KEY if old == new else old
            keys.promote_next()
    return old, new


def _change_database(old: str, new: str) -> None:
    with writing():
        locks.lift_time_limits()
        encrypt_again(installed, old, new)
        for label in _VOID:
            installed.get_model(label).objects.all().delete()
        audit.record(COMMAND_LINE, "key.rotate", keys.fingerprint(new), f"from {keys.fingerprint(old)}")
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM")  # or free pages would keep what the old key can read


def encrypt_again(apps: Apps, old: str, new: str) -> None:
    """Inside a transaction."""
    cipher = MultiFernet([keys.cipher("columns", new), keys.cipher("columns", old)])
    for model in apps.get_models():
        if not (fields := [each for each in model._meta.local_concrete_fields if isinstance(each, EncryptedField)]):
            continue
        quote, rows = connection.ops.quote_name, model._base_manager
        changes = ", ".join(f"{quote(str(field.column))} = %s" for field in fields)
        statement = f"UPDATE {quote(model._meta.db_table)} SET {changes} WHERE {quote(str(model._meta.pk.column))} = %s"
        ids = list(rows.values_list("pk", flat=True))
        for start in range(0, len(ids), _BATCH_ROWS):
            batch = rows.filter(pk__in=ids[start : start + _BATCH_ROWS]).values_list("pk", *map(tables.stored, fields))
            for pk, *tokens in list(batch):
                try:
                    changed = [token and cipher.rotate(token).decode() for token in tokens]
                except (InvalidToken, ValueError):
                    raise Invalid(f"Row {pk} of {model._meta.db_table} is damaged. Nothing was changed.") from None
                with connection.cursor() as cursor:
                    cursor.execute(statement, [*changed, model._meta.pk.get_db_prep_value(pk, connection)])
    apps.get_model("runtime.Instance").objects.update_or_create(id=1, defaults={"key_check": keys.check(new)})
