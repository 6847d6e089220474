from dataclasses import dataclass

from django.db import models

from project.common.errors import Forbidden


class Role(models.TextChoices):
    """Each may do all that the ones before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


@dataclass(frozen=True)
class Actor:
    """Whoever asks for something: a person, or a token."""

    name: str
    role: str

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


COMMAND_LINE = Actor("command line", Role.ADMIN)
