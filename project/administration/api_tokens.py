"""Creating, limiting and revoking tokens."""

import secrets
from collections.abc import Iterable
from datetime import datetime

from django.db.models import QuerySet

from project.accounts import audit, tokens
from project.accounts.models import Token, User
from project.accounts.roles import Actor, Role
from project.clusters import typed_scopes
from project.common.errors import Invalid, NotFound
from project.storage.transactions import storable, writing


def every(actor: Actor) -> QuerySet[Token]:
    actor.require(Role.ADMIN, "manage tokens")
    return Token.objects.all()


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
        if (maker := tokens.named(actor.name)) and maker.expires_at:  # or it could renew itself for ever
            expires_at = min(expires_at or maker.expires_at, maker.expires_at)
        token = Token.objects.create(
            name=name,
            role=role,
            scopes=limits,
            digest=tokens.digest(secret),
            created_by=actor.name,
            made_for=tokens.person_behind(actor.name) if maker else "",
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


def restriction(token: Token) -> str:
    """In words, how its holder keeps it from doing what its own role and scopes say. Empty if not at all."""
    if token.has_expired:
        return ""
    try:
        actor = tokens.acting_as(token)
    except tokens.Stopped as stopped:
        return str(stopped)
    return "" if actor == token.actor else f"Its holder limits it to the {audit.access(actor.role, actor.scopes)}."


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


def _get(token_id: int) -> Token:
    if not (token := Token.objects.filter(id=token_id).first()):
        raise NotFound("That token does not exist, or was revoked already.")
    return token
