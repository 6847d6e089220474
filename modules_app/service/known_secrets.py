"""All that is known now of a module's secrets. Some values turn out to be secret only after a hook or Helm has run."""

from modules_app.config import inputs, places
from modules_app.models import ConfigChange, Global, HookRun, Scope, ShellFolder, owner_of
from modules_app.runner import secrecy
from project.common.masking import Masker
from project.operations import shown_logs
from project.operations.models import Operation

RECENT_CHANGES = 500
RECENT_RUNS = 50


def teach(masker: Masker, target: str) -> Masker:
    for known_then in ConfigChange.objects.values_list("secrets", flat=True)[:RECENT_CHANGES]:  # some were replaced
        masker.learn_secrets(known_then)
    if isinstance(owner := owner_of(target), Scope):
        shared = Global.get()
        masker.learn_names(owner.name).learn_values(inputs.values(shared, owner))
        masker.learn_secrets(inputs.secrets(shared, owner))
    return masker


def _teach_for(operation: Operation, masker: Masker) -> None:
    teach(masker, Global.target if operation.target == places.TOPIC else operation.target)
    for secrets, effects in HookRun.objects.filter(operation=operation).values_list("secrets", "effects")[:RECENT_RUNS]:
        secrecy.masked_effects(masker.learn_secrets(secrets), effects)


shown_logs.register(
    shown_logs.Subject(_teach_for, runs_hooks=True), "module", places.TOPIC, Global.target, ShellFolder.target
)
