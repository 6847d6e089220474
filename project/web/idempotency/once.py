"""Makes sure that of all the attempts at one request, only one changes anything.

Every change writes an audit entry in its own transaction. That is where an attempt takes the key, so the change and
the record of it commit together, and an attempt that comes second is rolled back. No lock has to outlive a crash.
"""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models.signals import pre_save
from django.dispatch import receiver

from project.accounts.models import AuditEntry
from project.common.errors import Conflict, Invalid
from project.common.trees import Tree
from project.storage.transactions import writing
from project.web.idempotency.models import KeyedRequest

LIFETIME = timedelta(hours=24)
# How long an attempt that has not answered yet is taken to be alive.
PATIENCE = timedelta(seconds=5)
LOOK_SECONDS = 0.1

_OPERATION = re.compile(r"operation (\d+)\b")


class KeyReused(Invalid):
    code = "idempotency-key-reused"
    title = "The idempotency key belongs to another request"

    def __init__(self) -> None:
        super().__init__("This Idempotency-Key was used for a different request. Nothing was done. Use a new key.")


class AnswerMissing(Conflict):
    code = "idempotency-answer-missing"
    title = "The change was made, but its answer is not known"

    def __init__(self) -> None:
        super().__init__(
            "The first request with this Idempotency-Key made its change, and is still running or was cut off. "
            "Nothing was done again. Ask again later, or read what it changed."
        )


class Overtaken(Exception):
    """Another attempt has made the change. This is no `Problem`, so that no service handles it."""


@dataclass
class Attempt:
    key: str
    fingerprint: str
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    has_changed: bool = False

    def earlier(self) -> KeyedRequest | None:
        """The record of an attempt that made the change. Without one, this attempt may go ahead."""
        with writing() as now:
            KeyedRequest.objects.filter(id=self.key, created_at__lte=now - LIFETIME).delete()
            record, is_first = self._record(now)
        if is_first:
            return None
        until = time.monotonic() + (record.created_at + PATIENCE - now).total_seconds()
        while record.status is None and time.monotonic() < until:
            time.sleep(LOOK_SECONDS)
            again = KeyedRequest.objects.filter(id=self.key).first()
            if not again or again.fingerprint != self.fingerprint:
                return self.earlier()  # the other was refused
            record = again
        return record if record.changed_by else None

    def other(self) -> KeyedRequest | None:
        """As `earlier`, but it writes nothing, and does not wait for an attempt that has changed nothing yet."""
        others = KeyedRequest.objects.filter(id=self.key, changed_by__isnull=False).exclude(changed_by=self.id)
        return self.earlier() if others.exists() else None

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)

    def take_key(self, operation_id: int | None = None) -> None:
        with writing() as now:
            record, _ = self._record(now)
            if is_ours := record.changed_by in (None, self.id):
                record.changed_by, record.operation_id = self.id, record.operation_id or operation_id
                record.save(update_fields=["changed_by", "operation_id"])
        if not is_ours:
            raise Overtaken
        self.has_changed = True

    def finish(self, status: int, answer: Tree) -> bool:
        """Keeps the answer, or frees the key after a refusal that changed nothing. False if it was overtaken."""
        with writing() as now:
            record, _ = self._record(now)
            if record.changed_by not in (None, self.id):
                return False
            if status >= 400 and not record.changed_by:
                record.delete()
            elif status < 400 or not record.operation_id:
                record.changed_by, record.status, record.answer = self.id, status, answer
                record.save()
        return True

    def free_key(self) -> None:
        with writing():
            KeyedRequest.objects.filter(id=self.key, changed_by=self.id).delete()

    def _record(self, now: datetime) -> tuple[KeyedRequest, bool]:
        new = {"fingerprint": self.fingerprint, "created_at": now}
        record, is_new = KeyedRequest.objects.get_or_create(id=self.key, defaults=new)
        if record.fingerprint != self.fingerprint:
            raise KeyReused
        return record, is_new


_running: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


@receiver(pre_save, sender=AuditEntry)
def _on_change(instance: AuditEntry, **_: Any) -> None:
    # Making a namespace's service account prepares a request, also one that is then refused.
    if instance.action != "namespace.deployer" and (attempt := _running.get()):
        named = _OPERATION.match(instance.detail)
        attempt.take_key(int(named[1]) if named else None)


def prune() -> None:
    with writing() as now:
        KeyedRequest.objects.filter(created_at__lte=now - LIFETIME).delete()
