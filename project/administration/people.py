import secrets
from collections.abc import Iterable

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.utils import timezone

from project.accounts import audit
from project.accounts.models import User
from project.accounts.roles import COMMAND_LINE, Actor, Role
from project.clusters import typed_scopes
from project.common.errors import Conflict, Invalid, NotFound
from project.storage.transactions import writing

FIRST_ADMIN = "admin"


def create_first_admin() -> str | None:
    """Its password, unless there are users already."""
    return None if User.objects.exists() else create(COMMAND_LINE, FIRST_ADMIN, Role.ADMIN)


def every(actor: Actor) -> QuerySet[User]:
    actor.require(Role.ADMIN, "manage people")
    return User.objects.all()


def normalized(username: str) -> str:
    return User.normalize_username(username.strip())


def create(actor: Actor, username: str, role: str, scopes: str | Iterable[str] = ()) -> str:
    """Returns a random password, which cannot be read again."""
    actor.require(Role.ADMIN, "add a person")
    user = User(username=normalized(username), role=role, scopes=typed_scopes.for_role(role, scopes))
    password = _set_random_password(user)
    with writing():
        _validate(user)
        if User.objects.filter(username__iexact=user.username).exists():
            raise Conflict(f"The name {user.username} is taken.")
        user.save()
        audit.record(actor, "user.create", user.username, audit.access(role, user.scopes))
    return password


def change(
    actor: Actor,
    user_id: int,
    *,
    role: str | None = None,
    is_active: bool | None = None,
    scopes: str | Iterable[str] | None = None,
) -> User:
    """None leaves that part as it is."""
    actor.require(Role.ADMIN, "change a person's access")
    with writing():
        user = _get(user_id)
        before = _access_of(user)
        role = user.role if role is None else role
        limits = typed_scopes.for_role(role, user.scopes if scopes is None else scopes, user.scopes)
        if user.issuer and (role, limits) != (user.role, user.scopes):
            raise Conflict(f"The access of {user.username} follows their groups. Change those at the provider.")
        if is_active not in (None, user.is_active):
            _end_sessions(user)
        user.role, user.scopes, user.is_active = role, limits, user.is_active if is_active is None else is_active
        _validate(user)
        user.save(update_fields=["role", "scopes", "is_active"])
        # Only a local one gets in while the provider is down.
        if not user.issuer and not User.objects.filter(role=Role.ADMIN, is_active=True, issuer="").exists():
            raise Conflict(
                f"{user.username} is the only admin who can log in with a password. Make someone else an admin first."
            )
        audit.record(actor, "user.change", user.username, f"{_access_of(user)}; before: {before}")
    return user


def _access_of(user: User) -> str:
    return f"{audit.access(user.role, user.scopes)}, {'active' if user.is_active else 'deactivated'}"


def reset_password(actor: Actor, user_id: int) -> tuple[User, str]:
    actor.require(Role.ADMIN, "reset a password")
    if (user := _get(user_id)).issuer:
        raise Conflict(f"{user.username} logs in through the provider, and has no password here.")
    password = _set_random_password(user)
    with writing():
        user.save(update_fields=["password"])
        audit.record(actor, "user.reset-password", user.username)
    return user, password


def _get(user_id: int) -> User:
    if not (user := User.objects.filter(id=user_id).first()):
        raise NotFound("That person does not exist.")
    return user


def _set_random_password(user: User) -> str:
    password = secrets.token_hex(12)
    user.set_password(password)
    return password


def _validate(user: User) -> None:
    try:
        user.full_clean(validate_unique=False, validate_constraints=False)
    except ValidationError as error:
        problems = (f"{field}: {' '.join(messages)}" for field, messages in error.message_dict.items())
        raise Invalid(" ".join(problems)) from None


def _end_sessions(user: User) -> None:
    """Django only ignores the sessions of someone who is deactivated, so a reactivation would bring them back."""
    current = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [each.pk for each in current.iterator() if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=theirs).delete()
