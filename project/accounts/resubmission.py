"""Reloading a page that shows a new secret posts its form again, which must not make another, even days later."""

import secrets
from datetime import timedelta

from project.accounts.models import SentForm
from project.storage.transactions import storable, writing

FIELD = "form_id"
# Longer than a login lasts.
REMEMBERED_FOR = timedelta(days=30)


def new_id() -> str:
    return secrets.token_hex(16)


def is_repeat(form_id: str) -> bool:
    """False the first time only."""
    if not form_id:
        return False
    with writing() as now:
        SentForm.objects.filter(at__lt=now - REMEMBERED_FOR).delete()
        return not SentForm.objects.get_or_create(id=storable(form_id, 32))[1]
