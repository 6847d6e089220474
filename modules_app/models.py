from pathlib import Path

from django.db import models
from django.urls import reverse

from modules_app.hooks import config as hook_config
from modules_app.values import patches
from modules_app.values.names import GLOBAL, values_key
from project.common.trees import Tree, merge
from project.operations.models import Operation, State
from project.storage.fields import EncryptedField


class Phase(models.TextChoices):
    """addon-operator's names, for the phases that it has."""

    DISABLED = "Disabled"
    STARTUP = "Startup"
    CAN_RUN_HELM = "CanRunHelm"
    READY = "Ready"
    DELETING = "Deleting"


class Scope(models.Model):
    """One section of the values, and the hooks that may change it."""

    file_values = EncryptedField(default=dict)
    config_values = EncryptedField(default=dict)  # the last good section of the ConfigMap
    config_is_known = models.BooleanField(default=False)
    config_error = EncryptedField(default=str)
    patches = EncryptedField(default=list)
    started_in = models.PositiveIntegerField(default=0)  # the epoch in which its `onStartup` hooks last ran

    class Meta:
        abstract = True

    @property
    def key(self) -> str:
        raise NotImplementedError

    @property
    def patched(self) -> Tree:
        """`{key: values}`; a global hook may have added `<key>Enabled` flags beside it."""
        return patches.replay({self.key: merge(self.file_values, self.config_values)}, self.patches)

    @property
    def values(self) -> Tree:
        values: Tree = self.patched[self.key]
        return values


class Global(Scope):
    """The single row for what all modules share."""

    epoch = models.PositiveIntegerField(default=1)  # counts starts of the controller
    reloads = models.PositiveIntegerField(default=0)  # counts requests to run everything again
    reloaded_with = models.CharField(max_length=40, blank=True)
    root_values = EncryptedField(default=dict)
    hook_files = models.CharField(max_length=40, blank=True)  # a fingerprint; empty if there are none
    enabled_modules = models.JSONField(default=list)
    config_keys = models.JSONField(default=list)
    keys_vanished = models.BooleanField(default=False)  # since the enabled set was last settled
    config_writes = models.PositiveIntegerField(default=0)  # by hooks; tells a reader that its copy is out of date

    @classmethod
    def get(cls) -> "Global":
        return cls.objects.get_or_create(id=1)[0]

    @property
    def key(self) -> str:
        return GLOBAL

    @property
    def hooks(self) -> models.QuerySet["Hook"]:
        return Hook.objects.filter(module=None)


class Module(Scope):
    name = models.CharField(max_length=255, unique=True)
    order = models.PositiveIntegerField()
    path = models.TextField(blank=True)  # empty for an orphan: a release whose folder is gone
    files = models.CharField(max_length=40, blank=True)  # a fingerprint
    requires = models.JSONField(default=list)
    problem = EncryptedField(default=str)  # with its folder; it is left as it is until that is fixed

    file_flag = models.BooleanField(null=True)
    file_flag_source = models.TextField(blank=True)
    config_flag = models.BooleanField(null=True)
    in_maintenance = models.BooleanField(default=False)

    enabled = models.BooleanField(null=True)  # null until it has first been decided
    flag_source = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    script_error = EncryptedField(default=str)
    removal_is_asked = models.BooleanField(default=False)

    phase = models.CharField(max_length=30, choices=Phase, default=Phase.DISABLED)
    requested_with = models.JSONField(default=dict)  # fingerprints of the inputs of its newest operation
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["order", "name"]

    def get_absolute_url(self) -> str:
        return reverse("module", args=[self.name])

    @property
    def key(self) -> str:
        return values_key(self.name)

    @property
    def folder(self) -> Path:
        return Path(self.path)

    @property
    def target(self) -> str:
        """Its lane, its operations' target and its live topic."""
        return f"module:{self.name}"

    @property
    def is_held(self) -> bool:
        """Nothing is started for it, because what is wanted cannot be told."""
        return bool(not self.path or self.problem or self.script_error or not self.config_is_known)

    @property
    def error(self) -> str:
        run_error = self.operation.error if self.operation and not self.operation.superseded_by_id else ""
        return str(self.problem or self.config_error or self.script_error or run_error)

    @property
    def hook_errors(self) -> dict[str, str]:
        return {hook.name: hook.error for hook in self.hooks.all() if hook.error}

    @property
    def needs_attention(self) -> bool:
        return self.status in ("failing", "needs approval", "stopped", "orphan")

    @property
    def trouble(self) -> str:
        """Why it needs attention, and what can be done."""
        if not self.path:
            return "Its release is installed, but its folder is gone. Put the folder back, or uninstall it with Helm."
        if self.status == "stopped":
            return "Its last operation was cancelled. Retry that, or run the module again."
        return self.error

    @property
    def status(self) -> str:
        """One word for the phase, the error and the operation together."""
        operation = self.operation
        if not self.path:
            return "orphan"
        if operation and operation.needs_approval:
            return "needs approval"
        if self.error:
            return "failing"
        if self.enabled is None:
            return "queued"
        if self.phase in (Phase.READY, Phase.DISABLED):
            return "ready" if self.phase == Phase.READY else "queued" if self.enabled else "disabled"
        if not operation or operation.is_finished:
            return "stopped"
        if operation.state != State.RUNNING:
            return operation.state
        return "removing" if self.phase == Phase.DELETING else "converging"


class Hook(models.Model):
    module = models.ForeignKey(Module, models.CASCADE, null=True, related_name="hooks")  # null for a global hook
    name = models.TextField()
    path = models.TextField()
    loaded_from = models.CharField(max_length=40, blank=True)  # a fingerprint of the file and the epoch
    config = models.JSONField(default=dict)

    error = EncryptedField(default=str)
    failed_in = models.CharField(max_length=200, blank=True)  # the binding, or `--config`
    failures = models.PositiveIntegerField(default=0)  # in a row
    failing_since = models.DateTimeField(null=True)
    last_run_at = models.DateTimeField(null=True)
    last_operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")

    class Meta:
        ordering = ["name"]

    @property
    def status(self) -> str:
        return "failing" if self.error else "succeeded" if self.last_run_at else "not run"

    @property
    def bindings(self) -> list[str]:
        known = dict.fromkeys((*hook_config.GLOBAL_BINDINGS, *hook_config.MODULE_BINDINGS))
        return [binding for binding in known if binding in self.config]

    @property
    def bindings_not_run(self) -> list[str]:
        return [binding for binding in hook_config.NOT_RUN if binding in self.config]
