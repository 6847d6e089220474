"""Access that was taken away after a backup was made stays away when that backup replaces the database."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from django.db import DatabaseError

from project.accounts import audit
from project.accounts.models import AuditEntry, Token, User
from project.accounts.roles import COMMAND_LINE, Role

_CHANGES = ("user.change", "user.change-password", "user.reset-password")
_WHY = "as in the database that the restore replaced"


@dataclass
class Access:
    """As the present database has it."""

    revoked: set[str] = field(default_factory=set)  # labels of tokens
    people: dict[str, tuple[bool, str, str]] = field(default_factory=dict)  # active, role, password


def read(since: datetime) -> Access:
    """Nothing, if the database is empty or damaged."""
    found = Access()
    with suppress(DatabaseError):
        later = AuditEntry.objects.filter(at__gte=since)
        found.revoked = set(later.filter(action="token.revoke").values_list("target", flat=True))
        # Not everyone, since the first admin of a new installation only shares a name with the backup's.
        changed = User.objects.filter(username__in=later.filter(action__in=_CHANGES).values("target"))
        rows = changed.values_list("username", "is_active", "role", "password")
        found.people = {name: (is_active, role, password) for name, is_active, role, password in rows}
    return found


def keep(access: Access, now: datetime) -> None:
    """A token expires, so that its row is still there."""
    for token in Token.objects.all():
        if token.label in access.revoked and not token.has_expired:
            Token.objects.filter(id=token.id).update(expires_at=now)
            audit.record(COMMAND_LINE, "token.change", token.label, f"ended, {_WHY}")
    for user in User.objects.filter(username__in=access.people):
        restored = (user.is_active, user.role, user.password)
        is_active, role, password = access.people[user.username]
        is_active, role = is_active and user.is_active, min(role, user.role, key=Role.values.index)
        if (is_active, role, password) != restored:
            User.objects.filter(id=user.id).update(is_active=is_active, role=role, password=password)
            state = "active" if is_active else "deactivated"
            audit.record(COMMAND_LINE, "user.change", user.username, f"role {role}, {state}, and the password {_WHY}")
