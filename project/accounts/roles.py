from dataclasses import dataclass

from django.db import models

from project.common.errors import Forbidden

ALL_NAMESPACES = "*"


class Role(models.TextChoices):
    """Each may do all that the ones before it may."""

    VIEWER = "viewer"
    PLANNER = "planner"
    OPERATOR = "operator"
    ADMIN = "admin"


@dataclass(frozen=True)
class Actor:
    """Whoever asks for something: a person, or a token."""

    name: str
    role: str
    scopes: tuple[str, ...] = ()  # each `cluster/namespace` or `cluster/*`; none means no limit

    def has(self, role: Role) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    def require(self, role: Role, action: str) -> None:
        if not self.has(role):
            raise Forbidden(f"It takes the {role} role to {action}, and {self.name} has the {self.role} role.")

    @property
    def is_operator(self) -> bool:
        return self.has(Role.OPERATOR)

    @property
    def is_admin(self) -> bool:
        return self.has(Role.ADMIN)

    @property
    def is_limited(self) -> bool:
        return bool(self.scopes) and not self.is_admin

    @property
    def is_unlimited_operator(self) -> bool:
        return self.is_operator and not self.is_limited

    def reaches(self, cluster: str, namespace: str) -> bool:
        """What is in no namespace is out of a limited actor's reach."""
        if not self.is_limited:
            return True
        return bool(namespace) and not {f"{cluster}/{namespace}", f"{cluster}/{ALL_NAMESPACES}"}.isdisjoint(self.scopes)

    def reaches_into(self, cluster: str) -> bool:
        return not self.is_limited or any(scope.partition("/")[0] == cluster for scope in self.scopes)

    def within(self, other: "Actor") -> "Actor | None":
        """Under its own name, with only what the other may do too. None if they have no namespace in common."""
        role = min(self.role, other.role, key=Role.values.index)
        if not (self.is_limited and other.is_limited):
            return Actor(self.name, role, self.scopes if self.is_limited else other.scopes * other.is_limited)
        shared = {
            scope
            for one, another in ((self, other), (other, self))
            for scope in one.scopes
            if another.reaches(*scope.split("/"))
        }
        return Actor(self.name, role, tuple(sorted(shared))) if shared else None


COMMAND_LINE = Actor("command line", Role.ADMIN)
