import secrets

from django.core.exceptions import ValidationError

from project.accounts import audit
from project.accounts.models import User
from project.accounts.roles import COMMAND_LINE, Actor, Role
from project.common.errors import Conflict, Invalid, NotFound
from project.storage.transactions import writing

FIRST_ADMIN = "admin"


def create_first_admin() -> str | None:
    """Its password, unless there are users already."""
    return None if User.objects.exists() else create(COMMAND_LINE, FIRST_ADMIN, Role.ADMIN)


def create(actor: Actor, username: str, role: str) -> str:
    """Returns a random password, which cannot be read again."""
    actor.require(Role.ADMIN, "add a person")
    user = User(username=username.strip(), role=role)
    password = _set_random_password(user)
    with writing():
        _validate(user)
        if User.objects.filter(username__iexact=user.username).exists():
            raise Conflict(f"The name {user.username} is taken.")
        user.save()
        audit.record(actor, "user.create", user.username, f"role {role}")
    return password


def change(actor: Actor, user_id: int, *, role: str, is_active: bool) -> None:
    actor.require(Role.ADMIN, "change a person's access")
    with writing():
        user = _get(user_id)
        user.role, user.is_active = role, is_active
        _validate(user)
        user.save(update_fields=["role", "is_active"])
        if not User.objects.filter(role=Role.ADMIN, is_active=True).exists():
            raise Conflict(f"{user.username} is the only admin who can log in. Make someone else an admin first.")
        audit.record(actor, "user.change", user.username, f"role {role}, {'active' if is_active else 'deactivated'}")


def reset_password(actor: Actor, user_id: int) -> tuple[User, str]:
    actor.require(Role.ADMIN, "reset a password")
    user = _get(user_id)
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
        user.full_clean(validate_unique=False)
    except ValidationError as error:
        problems = (f"{field}: {' '.join(messages)}" for field, messages in error.message_dict.items())
        raise Invalid(" ".join(problems)) from None
