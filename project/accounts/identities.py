"""The accounts of people who log in through the provider. Each is found by issuer and subject, never by name."""

import logging
import re
import secrets
from collections.abc import Mapping
from typing import Any

from django.conf import settings

from project.accounts import audit, groups
from project.accounts.models import User
from project.common.errors import Forbidden
from project.storage.transactions import storable, writing

log = logging.getLogger(__name__)

MAX_SUBJECT = 255

_NAMES = ("preferred_username", "email", "name")


def admit(claims: Mapping[str, Any]) -> User:
    """The account, with the access that its groups grant now."""
    subject = claims["sub"]
    if not isinstance(subject, str) or not 0 < len(subject) <= MAX_SUBJECT or storable(subject) != subject:
        raise Forbidden("The provider sent a subject that is not valid.")
    theirs = claims.get(settings.OIDC_GROUPS_CLAIM)
    granted = groups.access(groups.parse(settings.OIDC_GROUPS), theirs if isinstance(theirs, list) else [theirs])
    identity = {"issuer": settings.OIDC_ISSUER, "subject": subject}
    with writing():
        user = User.objects.filter(**identity).first() or User(**identity, username=_free_name(claims))
        if granted and user.is_active:
            _follow(user, *granted)
            return user
        if user.id:
            user.set_unusable_password()  # a new one, which ends their other sessions
            user.lacks_group = not granted
            user.save(update_fields=["password", "lacks_group"])
        audit.record_refusal(audit.REFUSED_LOGIN, user.username)
    if theirs is None:
        raise Forbidden(f"The provider named no groups for you in `{settings.OIDC_GROUPS_CLAIM}`. Ask an admin.")
    if not granted:
        log.warning("QUARTERDECK_OIDC_GROUPS names none of the groups of %s: %.1000r", user.username, theirs)
        raise Forbidden("None of your groups has access to Quarterdeck. Ask an admin.")
    raise Forbidden("An admin has deactivated your account.")


def without_groups(claims: Mapping[str, Any]) -> dict[str, Any]:
    """Enough for `admit` to know whom it refuses."""
    return {name: claims[name] for name in ("sub", *_NAMES) if name in claims}


def _follow(user: User, role: str, scopes: list[str]) -> None:
    if is_new := not user.id:
        user.set_unusable_password()
    if is_new or user.lacks_group or (user.role, user.scopes) != (role, scopes):
        user.role, user.scopes, user.lacks_group = role, scopes, False
        user.save()
        action = "user.create" if is_new else "user.change"
        audit.record(user.actor, action, user.username, f"{audit.access(role, scopes)}, from the provider's groups")


def _free_name(claims: Mapping[str, Any]) -> str:
    """It never changes afterwards, since the audit log and approvals know people by it."""
    wanted = next(filter(None, map(claims.get, _NAMES)), claims["sub"])
    name = stem = re.sub(r"[^\w.@+-]", "-", User.normalize_username(str(wanted)))[:100]
    while User.objects.filter(username__iexact=name).exists():
        name = f"{stem}-{secrets.token_hex(2)}"
    return name
