"""Hooks, and what they leave behind."""

from fnmatch import fnmatchcase
from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse

from modules_app.hooks import config as hook_config
from modules_app.hooks.module_sdk import config as sdk_config
from modules_app.models.sources import local_path
from project.clusters import observing
from project.common.targets import Target
from project.operations.models import Operation
from project.storage.fields import EncryptedField

GLOBAL_TARGET = "global"
SHELL_TARGET = "shell-hooks"
WATCHING = "watching"  # where a hook fails whose binding does


class Hook(models.Model):
    owner = models.CharField(max_length=300, db_index=True)  # its owner's target
    module = models.ForeignKey("Module", models.CASCADE, null=True, related_name="hooks")
    name = models.TextField()
    path = models.TextField()
    executable = models.TextField(blank=True, default="")  # the name of its file, if that is built with module-sdk
    arguments = models.JSONField(default=list)  # which choose this one of that file's hooks
    loaded_from = models.CharField(max_length=40, blank=True)  # a fingerprint of the file and the epoch
    content = models.CharField(max_length=64, blank=True, default="")  # a digest, which only an edit changes
    config = models.JSONField(default=dict)  # empty until it has first answered
    started_as = models.CharField(max_length=60, blank=True)  # the incarnation whose `onStartup` has run
    tokens_full_at = models.DateTimeField(null=True)

    error = EncryptedField(default=str)
    failed_in = models.CharField(max_length=300, blank=True)  # the binding, `--config` or WATCHING
    is_stuck = models.BooleanField(default=False)  # the failure holds something up, and is being retried
    failures = models.PositiveIntegerField(default=0)  # in a row
    failing_since = models.DateTimeField(null=True)
    last_run_at = models.DateTimeField(null=True)

    passed = models.BooleanField(null=True)  # the last verdict of a readiness hook or a settings check
    remark = EncryptedField(default=str)  # what it said with that

    class Meta:
        ordering = ["name"]

    def get_absolute_url(self) -> str:
        return reverse("hook", args=[self.id])

    def incarnation(self, epoch: int) -> str:
        """A hook starts afresh, with `onStartup` and Synchronization, when its file or the controller is new."""
        return f"{epoch}/{self.loaded_from}"

    @property
    def file(self) -> Path:
        return local_path(self.path)

    @property
    def file_name(self) -> str:
        return self.executable or self.name

    @property
    def short_name(self) -> str:
        return Path(self.file_name).name + self.name.removeprefix(self.file_name)

    @property
    def is_readiness(self) -> bool:
        return tuple(self.arguments) == sdk_config.READY

    @property
    def is_settings_check(self) -> bool:
        return tuple(self.arguments) == sdk_config.CHECK

    @property
    def owner_name(self) -> str:
        return Target.parse(self.owner).short_name

    @property
    def may_run(self) -> bool:
        names, patterns = {self.name, self.file_name}, settings.OBSERVED_HOOKS
        return not observing.is_on() or any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    @property
    def status(self) -> str:
        if self.error:
            return "failing" if self.is_stuck else "warning"
        if self.is_readiness and self.passed is False:
            return "not ready"
        if self.is_settings_check and self.remark:
            return "warning"
        return "succeeded" if self.last_run_at else "not run"

    @property
    def bound_to(self) -> list[str]:
        return [binding for binding in (*hook_config.ORDERED, *hook_config.LISTED) if binding in self.config]

    @property
    def unserved(self) -> list[str]:
        """As in addon-operator, only plain shell-operator hooks are served as webhooks."""
        return [] if self.owner == SHELL_TARGET else [each for each in hook_config.WEBHOOKS if each in self.config]

    def clear_error(self) -> None:
        """A binding that cannot be watched then comes back into view."""
        if broken := self.id and self.bindings.exclude(error="").first():
            self.error, self.failed_in, self.is_stuck = broken.error, WATCHING, broken.is_stuck
        else:
            self.error, self.failed_in, self.is_stuck, self.failures, self.failing_since = "", "", False, 0, None


class HookRun(models.Model):
    """Outlives its hook, since what a module's delete hooks did is still of interest afterwards."""

    owner = models.CharField(max_length=300)
    hook = models.TextField()
    trigger = models.TextField()
    queue = models.TextField(blank=True)
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="hook_runs")
    replay_of = models.PositiveBigIntegerField(null=True)

    state = models.CharField(max_length=12)  # running, succeeded, failed or interrupted
    error = EncryptedField(default=str)
    started_at = models.DateTimeField()
    seconds = models.FloatField(null=True)
    exit_code = models.IntegerField(null=True)
    user_seconds = models.FloatField(null=True)
    system_seconds = models.FloatField(null=True)
    max_rss_bytes = models.PositiveBigIntegerField(null=True)

    inputs = EncryptedField(default=dict)  # empty if they were too large to keep
    secret_bindings = models.JSONField(default=list)  # those that watch Secrets
    secrets = EncryptedField(default=list)  # among the values that it was given
    output = EncryptedField(default=str)
    effects = EncryptedField(default=dict)
    changed = EncryptedField(default=list)  # paths of the values
    uncounted = models.JSONField(null=True)  # its samples, until they are added to their series

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["owner", "hook"]),
            models.Index(fields=["id"], condition=models.Q(uncounted__isnull=False), name="uncounted_hook_runs"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("hook-run", args=[self.id])

    @property
    def owner_name(self) -> str:
        return Target.parse(self.owner).short_name


class Series(models.Model):
    """A Prometheus series. It lives here because the processes that count are not the ones that are scraped."""

    key = models.CharField(max_length=40, primary_key=True)
    name = models.CharField(max_length=200, db_index=True)
    type = models.CharField(max_length=10)
    labels = models.JSONField()
    value = models.FloatField(default=0)  # a histogram's sum
    buckets = models.JSONField(default=list)  # pairs of a bound and its cumulative count; the last bound is None
    hook = models.ForeignKey(Hook, models.CASCADE, null=True, related_name="+")  # it goes when its hook does
    group = models.CharField(max_length=300, blank=True, db_index=True)
    is_written_by_hook = models.BooleanField(default=False)
