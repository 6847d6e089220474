from datetime import timedelta

import pytest
from django.db import OperationalError

from modules_app.controller import bindings as controller
from modules_app.hooks.config import SCHEDULE
from modules_app.models import Binding, Hook


class Enough(Exception):
    pass


def test_a_time_is_not_skipped_because_the_database_failed_at_it(db, monkeypatch):
    hook = Hook.objects.create(owner="shell", name="nightly")
    spec = {"crontab": "0 3 * * *"}
    Binding.objects.create(hook=hook, family=SCHEDULE, position=0, spec=spec, state=Binding.State.ACTIVE)
    waits, failures, fired = [timedelta(0)], [OperationalError()], []

    def next_after(crontab, now, zone):
        if not waits:
            raise Enough
        return now + waits.pop()

    def fire(bindings):
        if failures:
            raise failures.pop()
        fired.extend(each.hook.name for each in bindings)

    monkeypatch.setattr(controller, "_due", {})
    monkeypatch.setattr(controller, "_fire", fire)
    monkeypatch.setattr(controller.cron, "next_after", next_after)
    monkeypatch.setattr(controller.startup, "ensure", lambda: True)
    with pytest.raises(OperationalError):
        controller.keep_schedules()
    with pytest.raises(Enough):
        controller.keep_schedules()
    assert fired == ["nightly"]
