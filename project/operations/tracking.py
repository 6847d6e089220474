from collections.abc import Collection
from typing import Any, Self

from django.db import models

from project.operations.interruptions import LeaseLost
from project.storage import prepared

_UNREAD = object()


class Tracked(models.Model):
    """A row that stores only what was assigned since it was read. A dict or list has to be replaced, not changed."""

    fence: dict[str, Any] | None = None  # the next `store` fails unless the row still matches this
    _as_read: dict[str, Any]

    class Meta:
        abstract = True

    @classmethod
    def from_db(cls, db: str | None, field_names: Collection[str], values: Collection[Any], **options: Any) -> Self:
        row = super().from_db(db, field_names, values, **options)
        row._as_read = dict(zip(field_names, values, strict=True))
        return row

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        super().refresh_from_db(using, fields, from_queryset)
        read = {name: value for name, value in self._columns().items() if not fields or name in fields}
        self._as_read = {**getattr(self, "_as_read", {}), **read}

    def changes(self) -> dict[str, Any]:
        now = dict(vars(self))  # at one moment, since a worker's heartbeat asks too
        as_read = now.get("_as_read", {})
        return {name: now[name] for name in self._columns() if now[name] is not as_read.get(name, _UNREAD)}

    def catch_up(self, fresh: Self) -> None:
        """Takes over what was just read, and keeps what is still to be stored."""
        vars(self).update(vars(fresh) | self.changes())

    def store(self) -> None:
        """With one statement at most."""
        fence, self.fence = self.fence, None
        if self._state.adding:
            prepared.insert([self])
        elif (changes := self.changes()) or fence:
            is_found = prepared.update(type(self), {"id": self.pk, **(fence or {})}, changes)
            if fence and not is_found:
                raise LeaseLost
        self._as_read = self._columns()

    def _columns(self) -> dict[str, Any]:
        loaded = vars(self)
        return {field.attname: loaded[field.attname] for field in self._meta.fields if field.attname in loaded}
