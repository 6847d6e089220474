from django.db import models

from project.common.targets import Target
from project.operations.models import Operation

TOPIC = BELL = "dogus"


class State(models.TextChoices):
    PENDING = "pending"
    INSTALLING = "installing"
    INSTALLED = "installed"
    UPGRADING = "upgrading"
    BLOCKED = "blocked"
    RESIZING = "resizing PVC"
    STOPPED = "stopped"
    SUPPORT = "support mode"
    SUSPENDED = "suspended"
    PAUSED = "paused"
    DELETING = "deleting"
    FAILED = "failed"


class Dogu(models.Model):
    """The mirror of a Dogu resource in the default cluster."""

    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    full_name = models.TextField(blank=True)  # with the registry's namespace, such as official/ldap
    state = models.CharField(max_length=20, choices=State, default=State.PENDING)
    reason = models.TextField(blank=True)  # why it failed, or what it waits for
    installed_version = models.TextField(blank=True)
    target_version = models.TextField(blank=True)
    health = models.CharField(max_length=20, blank=True)  # a state of project.kube.health; empty with no Deployment
    health_reason = models.TextField(blank=True)
    needs = models.JSONField(default=list)  # of the installed version, each with name, constraint and optional
    available_versions = models.JSONField(default=list)  # all that the registry has, newest first
    versions_error = models.TextField(blank=True)
    notification = models.TextField(blank=True)  # what the target version wants read before the upgrade
    warnings = models.JSONField(default=list)  # about fields of the resource that have no effect
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")  # the latest

    class Meta:
        ordering = ["namespace", "name"]
        constraints = [models.UniqueConstraint(fields=["namespace", "name"], name="one_dogu_per_name")]

    @property
    def takes_upgrades(self) -> bool:
        return self.state not in (State.DELETING, State.SUSPENDED, State.SUPPORT)

    @property
    def key(self) -> str:
        return Target.dogu(self.namespace, self.name).key
