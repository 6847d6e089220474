"""`manage.py` with a kind of operation that does nothing. With `drain COUNT`, it times so many in one lane."""

import os
import sys
import time

import django


def drain(kind: object, count: int) -> float:
    from project.common.targets import Target
    from project.operations import service
    from project.operations.models import Operation
    from project.storage.transactions import writing

    with writing():  # so that all wait before the first starts
        submitted = [service.submit(kind, target=Target("lane"), title="Nothing") for _ in range(count)]
    last = Operation.objects.filter(id=submitted[-1].id)
    give_up_at = time.monotonic() + 60 + count
    while not (ended_at := last.values_list("finished_at", flat=True).get()):
        assert time.monotonic() < give_up_at, "the lane does not drain"
        time.sleep(0.2)
    assert not Operation.objects.exclude(state="succeeded").exists()
    return (ended_at - Operation.objects.get(id=submitted[0].id).started_at).total_seconds()


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "project.settings"
    django.setup()
    from project import cli
    from project.operations import kinds
    from project.operations.stored import Memo, Request

    step = kinds.StepKind("nothing", "Do nothing", lambda run: kinds.Done())
    nothing = kinds.register(kinds.Kind("nothing", (step,), Request, Memo))
    if sys.argv[1] == "drain":
        print(drain(nothing, int(sys.argv[2])))
    else:
        cli.main()
