"""One run of a hook from its start to its record, whoever asks for it and whatever becomes of its outputs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from datetime import datetime

from modules_app.hooks import outputs as hook_outputs
from modules_app.hooks.outputs import Outputs
from modules_app.hooks.process import Result
from modules_app.models import Hook, HookRun
from modules_app.runner import records, scripts, secrecy
from modules_app.runner.records import Trigger
from modules_app.values import secrets
from project.clusters.models import Cluster
from project.common.errors import Problem
from project.common.masking import Masker
from project.common.trees import Tree
from project.operations.interruptions import Cancelled, ShuttingDown
from project.operations.models import Operation
from project.processes.children import Permit
from project.storage import prepared
from project.storage.transactions import storable

_VARIABLES = {
    "context": "BINDING_CONTEXT_PATH",
    "values": "VALUES_PATH",
    "config_values": "CONFIG_VALUES_PATH",
    "settings": "SETTINGS_PATH",
}


class Invocation:
    """`values` holds `values` and `config_values`, and `settings` for a check of those. A plain hook has none."""

    def __init__(self, hook: Hook, trigger: Trigger, values: Tree, masker: Masker) -> None:
        self.hook, self.trigger, self.masker = hook, trigger, masker
        self.inputs = {"context": trigger.context, **values}
        self.result = Result()
        self.record = HookRun(
            owner=hook.owner,
            hook=hook.name,
            trigger=storable(trigger.summary or trigger.binding, 500),
            queue=trigger.queue,
            state="running",
            inputs=records.small_enough(self.inputs),
            secret_bindings=trigger.secret_bindings,
        )
        self.cluster: Cluster | None = None  # if the caller has read it anyway
        self._printed = ""
        secrecy.learn_inputs(masker, self.inputs, trigger.secret_bindings)
        self.record.secrets = secrets.still_known([], [values.get("values"), values.get("config_values")], masker)

    def open(self, now: datetime, operation: Operation | None = None) -> None:
        """Inside a transaction, as `close` is."""
        self.record.started_at, self.record.operation = now, operation
        prepared.insert([self.record])

    def close(self, now: datetime) -> None:
        if self.record.state != "running":
            records.close(self.record, self.hook, self.trigger, now)

    @contextmanager
    def recorded(
        self, writing: Callable[[], AbstractContextManager[datetime]], operation: Operation | None = None
    ) -> Iterator[None]:
        """`open`, `judged` and `close`, in transactions of their own."""
        with writing() as now:
            if operation:
                records.mark_abandoned(operation.id)
            self.open(now, operation)
        try:
            with self.judged():
                yield
        finally:
            if self.record.state != "running":
                with writing() as now:
                    self.close(now)

    @contextmanager
    def judged(self) -> Iterator[None]:
        """A `Problem` from the block is the run's error, and is raised again with its secrets hidden."""
        started = time.monotonic()
        try:
            yield
            self.record.state = "succeeded"
        except Problem as problem:
            self.record.state, self.record.error = "failed", storable(self.masker.text(str(problem)))
            problem.args = (self.record.error,)
            raise
        except (Exception, Cancelled, ShuttingDown):
            self.record.state = "interrupted"
            raise
        finally:
            if self.record.state != "running":
                self._measure(time.monotonic() - started)

    def call(
        self, permit: Permit, timeout: float, log: Callable[[str], None] | None = None, responses: Sequence[str] = ()
    ) -> Result:
        """`responses` are more output variables, such as a webhook's."""

        def printed(text: str) -> None:
            self._printed = f"{self._printed}{text}\n"[-records.MAX_OUTPUT_CHARACTERS :]
            if log:
                log(text)

        variables = (*hook_outputs.variables(has_values="values" in self.inputs), *responses)
        given = {_VARIABLES[name]: value for name, value in self.inputs.items()}
        script = replace(scripts.for_hook(self.hook, permit, timeout, self.cluster), log=printed)
        self.result = script.exchange(given, variables)
        return self.result

    def read_outputs(self, key: str) -> Outputs:
        try:
            outputs = hook_outputs.parse(self.result.outputs, self.hook.name, self.hook.config, key)
        except Problem:
            written = {name: data[:20_000].decode(errors="replace") for name, data in self.result.outputs.items()}
            self.note(unreadable={name: text for name, text in written.items() if text})
            raise
        self.note(
            values_patch=outputs.values,
            config_patch=outputs.config,
            kubernetes=outputs.objects,
            metrics=[{name: it for name, it in asdict(each).items() if it or it == 0} for each in outputs.samples],
            bindings=[asdict(change) for change in outputs.bindings],
        )
        return outputs

    def note(self, **effects: object) -> None:
        """Adds to what the record says that the hook wrote."""
        found = {name: effect for name, effect in effects.items() if effect}
        secrecy.masked_effects(self.masker, found)
        kept = {name: effect if records.small_enough({name: effect}) else None for name, effect in found.items()}
        too_large = [name for name, effect in kept.items() if effect is None]
        self.record.effects |= {name: effect for name, effect in kept.items() if effect}
        if too_large:
            self.record.effects["too_large_to_keep"] = too_large

    def _measure(self, seconds: float) -> None:
        record = self.record
        record.seconds, record.output = seconds, self.masker.text(self._printed)
        if finished := self.result.finished:
            record.exit_code, record.max_rss_bytes = finished.exit_code, finished.max_rss_bytes
            record.user_seconds, record.system_seconds = finished.user_seconds, finished.system_seconds
