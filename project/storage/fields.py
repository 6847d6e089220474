import json
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from cryptography.fernet import Fernet
from django.db import models

from project.common.masking import boundary
from project.storage import keys

if TYPE_CHECKING:
    _Field = models.Field[Any, Any]
else:
    _Field = models.Field

_EMPTY = ('""', "[]", "{}")
_LONGEST_KEPT_TOKEN = 1000
_SIGNATURE = 44  # characters at the end of a token


@cache
def _cipher() -> Fernet:
    return keys.cipher("columns")


@cache
def _token_of_empty(text: str) -> str:
    """Most columns are empty, and equal tokens are decrypted only once. That they are empty is no secret."""
    return _cipher().encrypt(text.encode()).decode()


@lru_cache(maxsize=2000)
def _decrypted_once(token: str) -> str:
    return _cipher().decrypt(token).decode()


class EncryptedField(_Field):
    """Any JSON value, encrypted in the database. It cannot be searched or compared there."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        # What a migration gives existing rows. It runs before the key is checked, so it must encrypt nothing.
        if value is None and self.null:
            return None
        text = json.dumps(value)
        return _token_of_empty(text) if text in _EMPTY else _cipher().encrypt(text.encode()).decode()

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        if value is None:
            return None
        boundary.note(
            value[-_SIGNATURE:], lambda masker: masker.learn_named(_decrypted(value), getattr(self, "name", None) or "")
        )
        return _decrypted(value)


def _decrypted(token: str) -> Any:
    return json.loads(_decrypted_once(token) if len(token) <= _LONGEST_KEPT_TOKEN else _cipher().decrypt(token))
