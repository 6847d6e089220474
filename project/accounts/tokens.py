"""Whom a token stands for, and what it may do now."""

import hashlib
from datetime import timedelta

from django.utils import timezone

from project.accounts.models import Token, User
from project.accounts.roles import COMMAND_LINE, Actor
from project.common.errors import Unauthenticated

# Recording every use would make every read a write.
LAST_USE_PRECISION = timedelta(minutes=5)


class Stopped(Unauthenticated):
    """The token is known, but no longer works."""

    def __init__(self, token: Token, why: str) -> None:
        super().__init__(f"The token {token.label} {why}.")
        self.actor = token.actor


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def find(secret: str) -> Token | None:
    return Token.objects.filter(digest=digest(secret)).first()


def authenticate(secret: str) -> Actor | None:
    if not (token := find(secret)):
        return None
    actor, now = acting_as(token), timezone.now()
    if not token.last_used_at or now - token.last_used_at > LAST_USE_PRECISION:
        Token.objects.filter(id=token.id).update(last_used_at=now)
    return actor


def acting_as(token: Token) -> Actor:
    """What it may do now, which is never more than its holder may. Raises `Stopped`."""
    if token.has_expired:
        raise Stopped(token, f"expired on {token.expires_at:%Y-%m-%d at %H:%M} UTC")
    if not token.holder:
        return token.actor
    holder = User.objects.filter(username=token.holder, is_active=True, lacks_group=False).first()
    if not holder:
        raise Stopped(token, f"does not work while its holder, {token.holder}, may not log in")
    if not (actor := token.actor.within(holder.actor)):
        raise Stopped(token, f"does not work while its holder, {token.holder}, reaches none of its scopes")
    return actor


def person_behind(actor_name: str) -> str:
    """A token counts as its holder, or else its maker. One from the command line has no maker, and counts as itself."""
    if (token := named(actor_name)) and token.holder:
        return token.holder
    return actor_name if not token or token.created_by == COMMAND_LINE.name else token.made_for or token.created_by


def is_a_person(actor_name: str) -> bool:
    """False for a token that anyone may be holding."""
    return not (token := named(actor_name)) or bool(token.holder)


def named(actor_name: str) -> Token | None:
    number = actor_name.rpartition("#")[2]
    return Token.objects.filter(id=number).first() if actor_name.startswith("token:") and number.isdecimal() else None
