"""The step that switches an owner's bindings on, and waits until its hooks have seen what exists."""

from collections.abc import Callable

from modules_app.bindings import activation
from modules_app.hooks.config import KUBERNETES, SCHEDULE
from modules_app.models import Binding, Global, Module, Owner
from project.operations.kinds import Done, Outcome, Skipped, Wait
from project.operations.run import Run

TITLE = "Synchronize kubernetes bindings"
# Waking is what normally ends the wait.
RECHECK_SECONDS = 30


def step(run: Run, owner: Owner, on_wait: Callable[[activation.Obstacle], None] = lambda obstacle: None) -> Outcome:
    with run.writing():
        activation.activate(owner, KUBERNETES)
        obstacle = activation.obstacle(owner)
        if not obstacle or not isinstance(owner, Module):  # other hooks do not depend on one another
            activation.activate(owner, SCHEDULE)
        if obstacle and obstacle.is_trouble and isinstance(owner, Global) and owner.has_converged:
            return Done(f"{obstacle.reason} The last good global values stay in force.")
        if obstacle:
            on_wait(obstacle)
            return Wait(obstacle.reason, RECHECK_SECONDS)
    count = Binding.objects.filter(hook__owner=owner.target, state=Binding.State.ACTIVE).count()
    return Done(f"{count} binding{' is' if count == 1 else 's are'} active.") if count else Skipped("There are none.")
