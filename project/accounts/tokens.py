import hashlib
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from project.accounts import audit, typed_scopes
from project.accounts.models import Token, User
from project.accounts.roles import COMMAND_LINE, Actor, Role
from project.common.errors import Invalid, NotFound, Unauthenticated
from project.storage.transactions import storable, writing

# Recording every use would make every read a write.
LAST_USE_PRECISION = timedelta(minutes=5)


class Stopped(Unauthenticated):
    """The token is known, but no longer works."""

    def __init__(self, token: Token, why: str) -> None:
        super().__init__(f"The token {token.label} {why}.")
        self.actor = token.actor


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def every(actor: Actor) -> QuerySet[Token]:
    actor.require(Role.ADMIN, "manage tokens")
    return Token.objects.all()


def find(secret: str) -> Token | None:
    return Token.objects.filter(digest=_digest(secret)).first()


def create(
    actor: Actor,
    name: str,
    role: str,
    scopes: str | Iterable[str] = (),
    expires_at: datetime | None = None,
    holder: str = "",
) -> str:
    """Returns the secret, which cannot be read again."""
    actor.require(Role.ADMIN, "create a token")
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise Invalid("A token needs a name of 1 to 100 printable characters.")
    if role not in Role.values:
        raise Invalid(f"The role must be one of {', '.join(Role.values)}.")
    limits = typed_scopes.for_role(role, scopes)
    secret = f"qd_{secrets.token_urlsafe(32)}"
    with writing() as now:
        if expires_at and expires_at <= now:
            raise Invalid("A token must expire in the future.")
        if (maker := _named(actor.name)) and maker.expires_at:  # or it could renew itself for ever
            expires_at = min(expires_at or maker.expires_at, maker.expires_at)
        token = Token.objects.create(
            name=name,
            role=role,
            scopes=limits,
            digest=_digest(secret),
            created_by=actor.name,
            made_for=person_behind(actor.name) if maker else "",
            holder=_account(holder, Actor(name, role, tuple(limits))),
            expires_at=expires_at,
        )
        until = f", until {expires_at:%Y-%m-%d %H:%M} UTC" if expires_at else ""
        held_by = f", for {token.holder}" if token.holder else ""
        audit.record(actor, "token.create", token.label, audit.access(role, limits) + until + held_by)
    return secret


def limit(actor: Actor, token_id: int, scopes: str | Iterable[str]) -> Token:
    actor.require(Role.ADMIN, "change a token's scopes")
    with writing():
        token = _get(token_id)
        token.scopes = typed_scopes.for_role(token.role, scopes, token.scopes)
        token.save(update_fields=["scopes"])
        audit.record(actor, "token.change", token.label, audit.access(token.role, token.scopes))
    return token


def revoke(actor: Actor, token_id: int) -> None:
    actor.require(Role.ADMIN, "revoke a token")
    with writing():
        token = _get(token_id)
        audit.record(actor, "token.revoke", token.label)
        token.delete()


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


def restriction(token: Token) -> str:
    """In words, how its holder keeps it from doing what its own role and scopes say. Empty if not at all."""
    if token.has_expired:
        return ""
    try:
        actor = acting_as(token)
    except Stopped as stopped:
        return str(stopped)
    return "" if actor == token.actor else f"Its holder limits it to the {audit.access(actor.role, actor.scopes)}."


def person_behind(actor_name: str) -> str:
    """A token counts as its holder, or else its maker. One from the command line has no maker, and counts as itself."""
    if (token := _named(actor_name)) and token.holder:
        return token.holder
    return actor_name if not token or token.created_by == COMMAND_LINE.name else token.made_for or token.created_by


def is_a_person(actor_name: str) -> bool:
    """False for a token that anyone may be holding."""
    return not (token := _named(actor_name)) or bool(token.holder)


def _account(name: str, wanted: Actor) -> str:
    if not (name := storable(name.strip())):
        return ""
    found = User.objects.filter(username=name).first() or User.objects.filter(username__iexact=name).first()
    if not found:
        raise Invalid(f"A token's holder must have an account, and there is none named {name[:80]!r}.")
    if not found.is_active or found.lacks_group:
        raise Invalid(f"{found.username} may not log in, so a token of theirs would not work.")
    if not (usable := wanted.within(found.actor)) or usable.role != wanted.role:
        has = audit.access(found.role, found.scopes)
        raise Invalid(f"A token can do no more than its holder, and {found.username} has the {has}.")
    return found.username


def _named(actor_name: str) -> Token | None:
    number = actor_name.rpartition("#")[2]
    return Token.objects.filter(id=number).first() if actor_name.startswith("token:") and number.isdecimal() else None


def _get(token_id: int) -> Token:
    if not (token := Token.objects.filter(id=token_id).first()):
        raise NotFound("That token does not exist, or was revoked already.")
    return token
