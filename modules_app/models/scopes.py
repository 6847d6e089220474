"""The sections of the values, and what hooks belong to besides modules."""

from operator import is_not

from django.db import models
from django.urls import reverse

from modules_app.hooks.config import Place
from modules_app.models.hooks import GLOBAL_TARGET, SHELL_TARGET, Hook
from modules_app.values import secrets
from modules_app.values.layers import Layers
from modules_app.values.names import GLOBAL
from modules_app.values.schemas import Schemas
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations.planning import listed
from project.storage.fields import EncryptedField
from project.storage.prepared import prepared


class Scope(models.Model):
    """One section of the values."""

    file_values = EncryptedField(default=list)  # for each file, its `source` and its `values`
    schemas = EncryptedField(default=dict)
    config_values = EncryptedField(default=dict)  # the last good section of the ConfigMap
    config_is_known = models.BooleanField(default=False)
    config_error = EncryptedField(default=str)
    patches = EncryptedField(default=list)
    met_in_secrets = EncryptedField(default=list)  # its values that a hook took from a Secret, or Helm put in one
    overridden = models.JSONField(default=list)  # each edited setting's `path`, and the `hook` that replaces its value

    _layers: tuple[tuple[object, ...], Layers] | None = None

    class Meta:
        abstract = True

    @property
    def key(self) -> str:
        raise NotImplementedError

    @property
    def layers(self) -> Layers:
        """Kept until one of its fields is assigned. Neither those nor its values may be changed in place."""
        fields = (self.file_values, self.schemas, self.config_values, self.patches)
        if not self._layers or any(map(is_not, fields, self._layers[0])):
            layers = Layers(self.key, self.file_values, Schemas(**self.schemas), self.config_values, self.patches)
            self._layers = fields, layers
        return self._layers[1]

    @property
    def values(self) -> Tree:
        return self.layers.values

    @property
    def overriding(self) -> str:
        """Which saved settings are not in force because of a hook, and what can be done."""
        found = [f"{each['hook']} sets /{'/'.join(each['path'])}" for each in self.overridden if each["hook"]]
        way_out = "Change the hook, or take the setting out. If the hook no longer writes it, run the module afresh."
        return f"A hook's value wins over the saved one: {listed(found)}. {way_out}" if found else ""

    def secrets_in(self, *sections: Tree) -> list[str]:
        """Beyond those that a masker knows by their names. Without sections, in its own."""
        layers = self.layers
        schemas = (layers.schemas.config, layers.schemas.values)
        trees = sections or (layers.values, layers.config, layers.inherited)
        return [
            *self.met_in_secrets,
            *(text for it in schemas for tree in trees for text in secrets.by_schema(it, tree)),
        ]

    def note_secrets(self, masker: Masker) -> None:
        """The caller is inside a transaction, and read the row there."""
        known = secrets.still_known(self.met_in_secrets, [self.values, self.config_values], masker)
        if known != self.met_in_secrets:
            self.met_in_secrets = known
            self.save(update_fields=["met_in_secrets"])


class Global(Scope):
    """The single row for what all modules share."""

    name = GLOBAL
    target = GLOBAL_TARGET
    place = Place.GLOBAL

    epoch = models.PositiveIntegerField(default=1)  # counts starts of the controller
    reloads = models.PositiveIntegerField(default=0)  # counts requests to run everything again
    reloads_served = models.PositiveIntegerField(default=0)
    reloaded_with = models.CharField(max_length=40, blank=True)  # a fingerprint of the last reload's inputs
    is_settled = models.BooleanField(default=False)  # `beforeAll` has seen the current global settings
    is_observing = models.BooleanField(default=False)  # whether the last controller to start was
    converged_in = models.PositiveIntegerField(default=0)  # the last epoch in which a converge succeeded
    root_values = EncryptedField(default=dict)
    hook_files = models.CharField(max_length=40, blank=True)  # a fingerprint; empty if there are none
    enabled_modules = models.JSONField(default=list)
    config_keys = models.JSONField(default=list)
    something_vanished = models.BooleanField(default=False)  # since the enabled set was last settled
    config_writes = models.PositiveIntegerField(default=0)  # by hooks; tells a reader that its copy is out of date
    is_all_due = models.BooleanField(default=True)  # otherwise a converge looks only at modules with `is_edited`

    def get_absolute_url(self) -> str:
        return reverse("module", args=[GLOBAL])

    @classmethod
    def get(cls) -> "Global":
        return (_global() or cls.objects.get_or_create(id=1))[0]

    @classmethod
    def current_epoch(cls) -> int:
        return int(max(_epoch(), default=1))

    @property
    def has_converged(self) -> bool:
        """Since the controller started."""
        return self.converged_in == self.epoch

    @property
    def key(self) -> str:
        return GLOBAL

    @property
    def hooks(self) -> models.QuerySet[Hook]:
        return Hook.objects.filter(owner=self.target)


_global = prepared(Global.objects.all)
_epoch = prepared(lambda: Global.objects.values_list("epoch", flat=True))


class ShellFolder:
    """Its hooks have no values, so there is nothing to store."""

    name = target = SHELL_TARGET
    place = Place.SHELL
    key = ""

    def get_absolute_url(self) -> str:
        return reverse("hooks")

    @property
    def hooks(self) -> models.QuerySet[Hook]:
        return Hook.objects.filter(owner=self.target)
