import json

import pytest

from modules_app.hooks import config
from modules_app.models import Binding, Hook, ShellFolder, Task
from modules_app.runner import queues
from project.storage.transactions import writing


@pytest.fixture
def flooded(db, monkeypatch):
    """A binding whose hook never gets to run, after 30 events."""
    monkeypatch.setattr(queues, "MAX_WAITING_EVENTS", 10)
    monkeypatch.setattr(queues, "COUNTED_EVERY", 1)

    def flood(**options):
        answer = json.dumps({"configVersion": "v1", "kubernetes": [{"kind": "Pod", **options}]})
        parsed = config.parse(answer.encode(), "h", config.Place.SHELL)
        hook = Hook.objects.create(owner=ShellFolder.target, name="h", config=parsed)
        spec = parsed["kubernetes"][0]
        binding = Binding.objects.create(hook=hook, family="kubernetes", position=0, spec=spec, state="active")
        for number in range(30):
            with writing():
                queues.add(binding, [Task(lane=binding.lane, hook=hook, binding=binding, type="Event", summary=number)])
        binding.refresh_from_db()
        return binding, list(binding.tasks.values_list("summary", flat=True))

    return flood


def test_a_synchronization_replaces_too_many_waiting_events(flooded):
    binding, waiting = flooded()
    assert waiting == ["0", "Synchronization of kubernetes", *map(str, range(23, 30))]
    assert binding.error == ""


def test_without_one_the_oldest_go_and_the_binding_says_so(flooded):
    binding, waiting = flooded(executeHookOnSynchronization=False)
    assert waiting == ["0", *map(str, range(20, 30))]
    assert "the oldest are lost" in binding.error


def test_a_group_waits_once(flooded):
    assert flooded(group="all")[1] == ["0", "1"]
