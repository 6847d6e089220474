import re

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.utils import timezone

from project.accounts.roles import Actor, Role


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)
    scopes = models.JSONField(default=list, blank=True)
    is_active = models.BooleanField(default=True)
    issuer = models.CharField(max_length=500, blank=True)  # both empty for a local account
    subject = models.CharField(max_length=255, blank=True)
    lacks_group = models.BooleanField(default=False)  # at their last login, none of their groups gave access

    objects = BaseUserManager["User"]()
    USERNAME_FIELD = "username"

    class Meta:
        ordering = ["username"]
        constraints = [
            models.UniqueConstraint(
                fields=["issuer", "subject"], condition=~models.Q(issuer=""), name="one_account_per_identity"
            )
        ]

    @property
    def actor(self) -> Actor:
        return Actor(self.username, self.role, tuple(self.scopes))


class Token(models.Model):
    """Only a hash is kept. A token is too random to guess, so the hash need not be slow."""

    name = models.CharField(max_length=100)
    role = models.CharField(max_length=16, choices=Role)
    scopes = models.JSONField(default=list, blank=True)
    digest = models.CharField(max_length=64, unique=True)
    created_by = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    made_for = models.CharField(max_length=200, blank=True)  # if a token made it: the person behind that one
    holder = models.CharField(max_length=150, blank=True)  # the person who uses it, if it is anyone's own

    class Meta:
        ordering = ["-id"]

    @property
    def has_expired(self) -> bool:
        return bool(self.expires_at and self.expires_at <= timezone.now())

    @property
    def label(self) -> str:
        """Several tokens may have one name."""
        return f"{self.name}#{self.id}"

    @property
    def actor(self) -> Actor:
        return Actor(f"token:{self.label}", self.role, tuple(self.scopes))


class LoginAttempt(models.Model):
    """One that failed, or is still being checked."""

    account = models.CharField(max_length=80, db_index=True)
    source = models.CharField(max_length=80, db_index=True)
    at = models.DateTimeField(db_index=True)


class SentForm(models.Model):
    id = models.CharField(max_length=32, primary_key=True)
    at = models.DateTimeField(default=timezone.now)


class AuditEntry(models.Model):
    at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=100)
    target = models.TextField()
    detail = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]

    @property
    def operation_id(self) -> str:
        return found[1] if (found := re.match(r"operation ([0-9]+)\b", self.detail)) else ""
