import hashlib
import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from project.accounts import audit
from project.accounts.models import Token
from project.accounts.roles import Actor, Role
from project.accounts.scopes import for_role
from project.common.errors import Invalid, NotFound
from project.storage.transactions import writing

# Recording every use would make every read a write.
LAST_USE_PRECISION = timedelta(minutes=5)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create(actor: Actor, name: str, role: str, scopes: str | Iterable[str] = ()) -> str:
    """Returns the secret, which cannot be read again."""
    actor.require(Role.ADMIN, "create a token")
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise Invalid("A token needs a name of 1 to 100 printable characters.")
    if role not in Role.values:
        raise Invalid(f"The role must be one of {', '.join(Role.values)}.")
    limits = for_role(role, scopes)
    secret = f"qd_{secrets.token_urlsafe(32)}"
    with writing():
        token = Token.objects.create(name=name, role=role, scopes=limits, digest=_digest(secret), created_by=actor.name)
        audit.record(
            actor, "token.create", token.label, f"role {role}" + (f" in {', '.join(limits)}" if limits else "")
        )
    return secret


def revoke(actor: Actor, token_id: int) -> None:
    actor.require(Role.ADMIN, "revoke a token")
    with writing():
        if not (token := Token.objects.filter(id=token_id).first()):
            raise NotFound("That token does not exist, or was revoked already.")
        audit.record(actor, "token.revoke", token.label)
        token.delete()


def authenticate(secret: str) -> Actor | None:
    if not (token := Token.objects.filter(digest=_digest(secret)).first()):
        return None
    now = timezone.now()
    if not token.last_used_at or now - token.last_used_at > LAST_USE_PRECISION:
        Token.objects.filter(id=token.id).update(last_used_at=now)
    return token.actor
