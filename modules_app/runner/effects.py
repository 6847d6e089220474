"""Applying what a hook wrote. Nothing is applied unless all of it is valid."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol

from django.db.models import F

from modules_app.config import config_map, inputs, journal, places
from modules_app.hooks import object_patches
from modules_app.hooks.config import KUBERNETES, ORDERED, SCHEDULE
from modules_app.hooks.outputs import KUBERNETES_PATCH, Outputs
from modules_app.metrics import store as metrics
from modules_app.models import Global, Hook, Module, Scope
from modules_app.runner import activation, objects
from modules_app.runner.invocation import Invocation
from modules_app.sdk.detection import is_sdk_hook
from modules_app.values import edited_hooks
from modules_app.values.layers import Layers
from project.clusters import access, observing
from project.common.errors import Problem
from project.common.trees import Tree, changed_paths, digest
from project.web.authorship import HOOK

# Called inside the transaction that changes an owner's values, with the paths that changed.
OnChange = Callable[[list[str]], None]


class Writer(Protocol):
    """A step's `Run`, or what stands in for one."""

    def writing(self) -> AbstractContextManager[datetime]: ...

    def check(self) -> None: ...

    def log(self, text: str) -> None: ...


def patched(invocation: Invocation, layers: Layers, outputs: Outputs) -> Layers:
    """The layers as the hook wants them. Raises if a patch does not apply or breaks a schema."""
    layers = layers.with_config_patch(outputs.config, f"The config patch of {invocation.hook.name}")
    return _with_values_patch(invocation, layers, outputs.values)


def _with_values_patch(invocation: Invocation, layers: Layers, operations: list[Tree]) -> Layers:
    if not operations:
        return layers
    name = invocation.hook.name
    author = {"hook": name, "run": invocation.record.id, "binding": _binding(invocation)}
    return layers.with_patch(operations, invocation.inputs["values"], f"The values patch of {name}", author)


def _binding(invocation: Invocation) -> str:
    """By the name that a hook's configuration has for its kind."""
    first = invocation.trigger.context[0] if invocation.trigger.context else {}
    if invocation.trigger.binding in ORDERED and "type" not in first:
        return invocation.trigger.binding
    is_schedule = first.get("type") == "Schedule" or KUBERNETES not in invocation.hook.config  # a group hides the type
    return SCHEDULE if is_schedule else KUBERNETES


@dataclass(frozen=True)
class Effects:
    writer: Writer
    invocation: Invocation
    scope: Scope | None = None
    on_change: OnChange | None = None
    require_open: Callable[[set[str]], None] = lambda namespaces: None  # raises if objects there must not be written

    def apply(self) -> None:
        """Raises the hook's own failure, if it failed."""
        if self.invocation.result.problem:
            self._after_failure()
            raise self.invocation.result.problem
        outputs = self.invocation.read_outputs(self.scope.key if self.scope else "")
        if self.scope and (outputs.values or outputs.config):
            self.scope.refresh_from_db()
            patched(self.invocation, self.scope.layers, outputs)
        if outputs.samples:
            with self.writer.writing():
                if self._hook_exists():
                    metrics.record_written(self.invocation.hook, outputs.samples)
        self._change_objects(outputs.objects)
        if self.scope and outputs.config:
            self._save_config(self.scope, outputs.config)
        if outputs.values or outputs.bindings or self._has_old_patches():
            with self.writer.writing():
                if self._hook_exists():
                    self._keep(outputs)

    def _has_old_patches(self) -> bool:
        name, binding = self.invocation.hook.name, _binding(self.invocation)
        return bool(self.scope and edited_hooks.are_due(self.scope.layers, name, binding))

    def _hook_exists(self) -> bool:
        return Hook.objects.filter(id=self.invocation.hook.id).exists()

    def _after_failure(self) -> None:
        """Only a Python hook gets to say in a status what went wrong. An executable's outputs may be half written."""
        hook, written = self.invocation.hook, self.invocation.result.outputs.get(KUBERNETES_PATCH)
        if written and is_sdk_hook(hook.file):
            operations = object_patches.parse(written, f"The Kubernetes operations of {hook.name}")
            surviving = list(filter(object_patches.survives_failure, operations))
            self.invocation.note(kubernetes=surviving)
            try:
                self._change_objects(surviving)
            except Problem as problem:  # the hook's own failure is the one to report
                self.writer.log(str(problem))

    def _change_objects(self, operations: list[Tree]) -> None:
        if observing.is_on():
            for operation in operations:
                self.writer.log(f"Not applied while observing: {object_patches.describe(operation)}")
        elif operations:
            self.require_open({each["name" if each["kind"] == "Namespace" else "namespace"] for each in operations})
            objects.apply(access.client(places.CLUSTER), operations, check=self.writer.check, log=self.writer.log)

    def _save_config(self, scope: Scope, operations: list[Tree]) -> None:
        def change(section: Tree) -> Tree:
            self.writer.check()
            source = f"The config patch of {self.invocation.hook.name}"
            return replace(scope.layers, config=section).with_config_patch(operations, source).config

        if observing.is_on():
            before, after = scope.config_values, change(scope.config_values)
        else:
            author = journal.Author(HOOK, self.invocation.hook.name, self.invocation.record.operation_id)
            before, after = config_map.update_section(scope.key, change, author)
        with self.writer.writing():
            scope.refresh_from_db()
            earlier = scope.layers
            scope.config_values = after
            scope.save(update_fields=["config_values"])
            keys = Global.objects.values_list("config_keys", flat=True).get()
            keys = keys if observing.is_on() or not after else sorted({*keys, scope.key})
            Global.objects.update(config_writes=F("config_writes") + 1, config_keys=keys)
            is_only_change = digest(earlier.config) in (digest(before), digest(after))
            if isinstance(scope, Module) and is_only_change and inputs.CONFIG in scope.requested_with:
                scope.requested_with[inputs.CONFIG] = inputs.of_config(scope)  # or the next converge would run it
                scope.save(update_fields=["requested_with"])
            self._changed(earlier, scope.layers)
        if paths := list(changed_paths({scope.key: before}, {scope.key: after})):
            saved = "Not saved while observing" if observing.is_on() else "Saved to the ConfigMap"
            self.writer.log(f"{saved}: {', '.join(paths)}")

    def _keep(self, outputs: Outputs) -> None:
        activation.change(self.invocation.hook, outputs.bindings)
        if scope := self.scope:
            scope.refresh_from_db()  # a hook in another queue may have patched them meanwhile
            before = scope.layers
            after = _with_values_patch(self.invocation, before, outputs.values)
            if self._has_old_patches():
                hook, binding = self.invocation.hook, _binding(self.invocation)
                after = edited_hooks.after_run(after, hook.name, binding, hook.file.read_bytes(), outputs.values)
                if isinstance(scope, Global):  # a module that an old patch enabled must not go unasked
                    Global.objects.update(something_vanished=True)
            scope.patches = after.patches
            scope.save(update_fields=["patches"])
            self._changed(before, after)

    def _changed(self, before: Layers, after: Layers) -> None:
        self.invocation.masker.learn_values(after.document)
        if self.scope and (paths := list(changed_paths(before.document, after.document))):
            self.scope.note_secrets(self.invocation.masker)
            self.invocation.record.changed = sorted({*self.invocation.record.changed, *paths})[:1000]
            self.writer.log(f"Changed values: {', '.join(paths)}")
            if self.on_change:
                self.on_change(paths)
