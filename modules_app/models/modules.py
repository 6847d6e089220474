"""A module's row, and the status that follows from it."""

from dataclasses import asdict
from pathlib import Path

from django.db import models
from django.urls import reverse

from modules_app.folders.discovery import Found
from modules_app.hooks.config import Place
from modules_app.models.hooks import Hook
from modules_app.models.scopes import Global, Scope, ShellFolder
from modules_app.models.sources import PREFIX, local_path, stored_path, version_of
from modules_app.values.names import values_key
from project.common.targets import Target
from project.common.trees import digest
from project.operations.models import Operation, State
from project.storage.fields import EncryptedField
from project.storage.prepared import prepared


class Phase(models.TextChoices):
    """addon-operator's names, for the phases that last."""

    DISABLED = "Disabled"
    STARTUP = "Startup"
    WAIT_FOR_SYNCHRONIZATION = "WaitForSynchronization"
    CAN_RUN_HELM = "CanRunHelm"
    READY = "Ready"
    DELETING = "Deleting"


class ModuleQuerySet(models.QuerySet["Module"]):
    def present(self) -> "ModuleQuerySet":
        """Without the orphans."""
        return self.exclude(path="")

    def of_source(self, name: str) -> "ModuleQuerySet":
        return self.filter(path__startswith=f"{PREFIX}{name}/")

    def due(self, shared: Global) -> "ModuleQuerySet":
        """Those that a converge has to look at."""
        return self.present() if shared.is_all_due else self.present().filter(is_edited=True)

    def with_operation(self) -> "ModuleQuerySet":
        return self.select_related("operation").defer("operation__request", "operation__plan", "operation__memo")

    def with_state(self) -> "ModuleQuerySet":
        return self.with_operation().prefetch_related("hooks")

    def listed(self) -> "ModuleQuerySet":
        """Without their values, which can be large and have to be decrypted. Every page reads these."""
        return self.with_state().defer("file_values", "schemas", "config_values", "patches", "met_in_secrets")


class Module(Scope):
    place = Place.MODULE

    name = models.CharField(max_length=255, unique=True)
    order = models.PositiveIntegerField()
    path = models.TextField(blank=True)  # empty for an orphan: a release whose folder is gone
    dropped_by = models.TextField(blank=True, default="")  # the version of its source that lacks it, while it goes
    files = models.CharField(max_length=40, blank=True)  # a fingerprint
    requires = models.JSONField(default=list)
    repairs_drift = models.BooleanField(null=True)  # null leaves it to the setting
    is_guarded = models.BooleanField(default=False)
    problem = EncryptedField(default=str)  # with its folder; it is left as it is until that is fixed

    file_flag = models.BooleanField(null=True)
    file_flag_source = models.TextField(blank=True)
    config_flag = models.BooleanField(null=True)
    in_maintenance = models.BooleanField(default=False)
    is_edited = models.BooleanField(default=False)  # in the ConfigMap, since a converge last succeeded

    enabled = models.BooleanField(null=True)  # null until it has first been decided
    flag_source = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    script_error = EncryptedField(default=str)
    removal_is_asked = models.BooleanField(default=False)

    phase = models.CharField(max_length=30, choices=Phase, default=Phase.DISABLED)
    requested_with = models.JSONField(default=dict)  # fingerprints of the inputs of its newest operation
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")
    awaited_from = models.PositiveBigIntegerField(null=True)  # later modules wait for an attempt from this operation on
    crds_installed_with = models.CharField(max_length=40, blank=True)
    renders_as = models.CharField(max_length=40, blank=True)  # a revision and inputs that were found to match
    setback = models.CharField(max_length=20, blank=True)  # `rolled back` or `held`, after a guarded upgrade failed

    drift = EncryptedField(default=list)
    drift_checked_at = models.DateTimeField(null=True)
    would_change = models.JSONField(null=True)  # while only observing: the summary of its plan
    warnings = models.JSONField(default=list)  # about its folder, such as hooks that cannot run
    not_applied = models.TextField(blank=True, default="")  # why its run or its removal cannot go on
    stopped_in = models.PositiveBigIntegerField(null=True)  # a converge that was stopped before the module's turn

    objects = ModuleQuerySet.as_manager()

    class Meta:
        ordering = ["order", "name"]

    def get_absolute_url(self) -> str:
        return reverse("module", args=[self.name])

    @classmethod
    def named(cls, name: str) -> "Module | None":
        return next(iter(_named(name)), None)

    @staticmethod
    def fields_from(found: Found) -> dict[str, object]:
        """A folder with a problem leaves the rest as it was."""
        path = stored_path(found.path)
        readable = {
            # A version never changes, and any file of it may be one that a hook reads.
            "files": digest(path) if path.startswith(PREFIX) else found.fingerprint,
            "requires": found.requires,
            "file_values": found.files,
            "schemas": asdict(found.schemas),
            "repairs_drift": found.repairs_drift,
            "is_guarded": found.is_guarded,
            "warnings": found.warnings,
            "file_flag": found.flag,
            "file_flag_source": found.flag_file,
        }
        placed = {"order": found.order, "path": path, "problem": found.problem, "dropped_by": ""}
        return placed if found.problem else placed | readable

    @property
    def key(self) -> str:
        return values_key(self.name)

    @property
    def folder(self) -> Path:
        return local_path(self.path)

    @property
    def source(self) -> str:
        """Empty if it comes from a folder."""
        return version_of(self.path)[0]

    @property
    def source_digest(self) -> str:
        return version_of(self.path)[1]

    @property
    def target(self) -> str:
        """Its lane, its operations' target and its live topic."""
        return Target.module(self.name).key

    @property
    def is_held(self) -> bool:
        """Nothing is started for it, because what is wanted cannot be told."""
        return bool(not self.path or self.is_unreadable or self.script_error or not self.config_is_known)

    @property
    def can_run(self) -> bool:
        """On a person's request."""
        return bool(self.enabled) and not (self.is_held or self.stopped_in)

    @property
    def is_unreadable(self) -> bool:
        """A module that the ConfigMap turns off needs no sound files."""
        return bool(self.problem) and self.config_flag is not False

    @property
    def error(self) -> str:
        run_error = self.operation.error if self.operation and not self.operation.superseded_by_id else ""
        stuck = (hook.error for hook in self.hooks.all() if hook.is_stuck)
        return str(self.problem or self.config_error or self.script_error or run_error or next(stuck, ""))

    @property
    def hook_errors(self) -> dict[str, str]:
        return {hook.name: hook.error for hook in self.hooks.all() if hook.error}

    @property
    def readiness(self) -> Hook | None:
        """Its readiness hook, which holds the last verdict."""
        return next((hook for hook in self.hooks.all() if hook.is_readiness and hook.may_run), None)

    @property
    def needs_attention(self) -> bool:
        return bool(self.trouble)

    @property
    def trouble(self) -> str:
        """Why it needs attention, and what can be done."""
        failure = f" Its last attempt failed: {self.error}" if self.error else ""
        match self.status:
            case "orphan":
                return "Its release is installed, but its folder is gone. Put it back, or uninstall it with Helm."
            case "needs approval" if self.operation:
                return self.operation.reason
            case "paused" if self.operation:
                return f"{self.operation.reason} Resume operation {self.operation_id} to go on.{failure}"
            case "stopped" if not self.stopped_in:
                way_on = "run the module again" if self.enabled else "disable or enable the module"
                return f"Operation {self.operation_id} was cancelled. Retry that, or {way_on}.{failure}"
            case "not ready" if self.readiness:
                return f"Its readiness hook does not find it ready. {self.readiness.remark}".strip()
            case "drifted":
                return ", ".join(f"{each['kind']} {each['name']} is {each['state']}" for each in self.drift[:5]) + "."
            case "would change":
                counts = (f"{count} to {action}" for action, count in (self.would_change or {}).items())
                return f"Without --observe: {', '.join(counts)}."
        if self.stopped_in and not self.error:
            stopped = f"Operation {self.stopped_in} was stopped before it had applied this module's changes."
            return f"{stopped} Let it go on, or reload all modules."
        if why := self.error or self.not_applied or (self.enabled and self.overriding):
            return why
        if self.enabled and self.in_maintenance:
            return "It is in maintenance, so its release is left alone, and drift is not repaired, until that is ended."
        return " ".join(self.warnings) if self.enabled else ""

    @property
    def status(self) -> str:
        """One word for the phase, the error and the operation together."""
        operation = self.operation
        if not self.path:
            return "orphan"
        if operation and operation.needs_approval:
            return "needs approval"
        is_at_rest = self.phase in (Phase.READY, Phase.DISABLED)
        if operation and not (self.problem or self.config_error or self.script_error):
            if operation.state == State.PAUSED:
                return "paused"
            if operation.state == State.CANCELLED and not is_at_rest:
                return "stopped"
        if self.error:
            has_ended = operation and operation.state == State.FAILED and self.error == operation.error
            return self.setback if self.setback and has_ended else "failing"
        if self.would_change:
            return "would change"
        if is_at_rest and (self.stopped_in or (self.enabled and (self.not_applied or self.overriding))):
            return "not applied"
        if self.phase == Phase.READY:
            is_ready = readiness.passed if (readiness := self.readiness) else True
            if is_ready is False:
                return "not ready"
            return "drifted" if self.drift else "ready" if is_ready else "checking"
        if self.phase == Phase.DISABLED:
            return "disabled" if self.enabled is False else "queued"
        if not operation or operation.is_finished:
            return "stopped"
        if operation.state != State.RUNNING and self.phase != Phase.WAIT_FOR_SYNCHRONIZATION:
            return operation.state
        return "removing" if self.phase == Phase.DELETING else "converging"

    @property
    def mark(self) -> str:
        """Its status, or what there is to say of one that is ready."""
        if self.status != "ready" or not self.trouble:
            return self.status
        return "in maintenance" if self.in_maintenance else "warning"


_named = prepared(lambda name: Module.objects.filter(name=name))

Owner = Module | Global | ShellFolder


def owner_of(target: str) -> Owner | None:
    if target == ShellFolder.target:
        return ShellFolder()
    return Global.get() if target == Global.target else Module.named(Target.parse(target).name)
