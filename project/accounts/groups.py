"""What a provider's groups grant. QUARTERDECK_OIDC_GROUPS reads `ops=admin, shop=operator default/shop staging/*`."""

from collections.abc import Iterable
from dataclasses import dataclass

from project.accounts import scopes
from project.accounts.roles import Role
from project.common.errors import Invalid


@dataclass(frozen=True)
class Grant:
    group: str
    role: str
    scopes: list[str]


def parse(text: str) -> list[Grant]:
    """Semicolons or lines separate entries whose groups hold commas, as LDAP's do."""
    text = text.replace("\ufeff", "").strip().replace("\n", ";")
    return [_grant(entry.strip()) for entry in text.split(";" if ";" in text else ",") if entry.strip()]


def _grant(entry: str) -> Grant:
    group, _, granted = entry.rpartition("=")
    role, *limits = granted.split() or [""]
    if not group.strip() or role.lower() not in Role.values:
        raise Invalid(f"QUARTERDECK_OIDC_GROUPS takes GROUP=ROLE with one of {', '.join(Role.values)}, not {entry!r}.")
    try:
        return Grant(group.strip(), role.lower(), scopes.for_role(role.lower(), limits))
    except Invalid as problem:
        raise Invalid(f"QUARTERDECK_OIDC_GROUPS, in {entry!r}: {problem}") from None


def access(grants: Iterable[Grant], groups: Iterable[object]) -> tuple[str, list[str]] | None:
    """The highest role, where that role is granted. A lower role's scopes must not widen it."""
    theirs = {group for group in groups if isinstance(group, str)}
    if not (held := [grant for grant in grants if grant.group in theirs]):
        return None
    role = max((grant.role for grant in held), key=Role.values.index)
    limits = [grant.scopes for grant in held if grant.role == role]
    return role, sorted({scope for each in limits for scope in each}) if all(limits) else []
