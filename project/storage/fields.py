import json
from functools import cache
from typing import TYPE_CHECKING, Any

from cryptography.fernet import Fernet
from django.db import models

from project.storage import keys

if TYPE_CHECKING:
    _Field = models.Field[Any, Any]
else:
    _Field = models.Field


@cache
def _cipher() -> Fernet:
    return keys.cipher("columns")


class EncryptedField(_Field):
    """Any JSON value, encrypted in the database. It cannot be searched or compared there."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str:
        return _cipher().encrypt(json.dumps(value).encode()).decode()

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(_cipher().decrypt(value))
