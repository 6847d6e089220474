"""What follows when a schedule or an event has a hook change values. It runs in the transaction of that change."""

from modules_app.execution.effects import OnChange
from modules_app.lifecycle import converge, inputs, running, steps
from modules_app.models import Global, Hook, Module, Phase
from modules_app.values.names import GLOBAL
from project.operations.models import Operation


def for_hook(operation: Operation, hook: Hook) -> OnChange:
    def on_change(paths: list[str]) -> None:
        listed = ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
        cause = f"{hook.name} changed {listed}."
        if hook.module_id:
            _rerun(Module.objects.get(id=hook.module_id), cause, operation)
        else:
            _reload(cause, has_changed_flags=any(path.split("/")[1] != GLOBAL for path in paths))

    return on_change


def _rerun(module: Module, cause: str, parent: Operation) -> None:
    is_still_to_come = module.phase in (Phase.STARTUP, Phase.WAIT_FOR_SYNCHRONIZATION)
    if not module.enabled or is_still_to_come:
        return
    if module.is_held:
        module.requested_with[inputs.PATCHED] = "while it was held"
        module.save(update_fields=["requested_with"])
    else:
        running.request(Global.get(), module, cause, parent=parent)


def _reload(cause: str, *, has_changed_flags: bool) -> None:
    """A converge that is under way finishes first, or a busy hook would keep the last modules from ever running."""
    converge.ask_for_reload()
    is_under_way = Operation.objects.unfinished().filter(kind=steps.CONVERGE).exists()
    if not is_under_way or (has_changed_flags and Global.get().is_settled):
        converge.request(cause)
