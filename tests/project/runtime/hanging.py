"""`manage.py` with quick loops and little patience, whose processes hang on request.

SIGUSR1 blocks a process for as long as the file `hang` exists. The file `hang-timers` blocks the controller's timers.
"""

import signal
import sys
import time
from pathlib import Path

PROGRAM = (sys.executable, __file__)


def hang_while(name):
    while Path(name).exists():
        time.sleep(0.05)


def prepare():
    from project.operations import upkeep
    from project.operations.q2 import pool, queue
    from project.runtime import controller, liveness, supervisor

    liveness.HUNG_AFTER_SECONDS = 2
    pool.IDLE_LOOK_SECONDS = queue.RECHECK_SECONDS = upkeep.LONGEST_SLEEP_SECONDS = 0.5
    controller.RENEW_SECONDS = supervisor.LOOK_SECONDS = 0.5
    tick = upkeep.tick
    upkeep.tick = lambda: hang_while("hang-timers") or tick()
    signal.signal(signal.SIGUSR1, lambda *_: hang_while("hang"))


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[3])
    import django

    from project.cli import main

    setup = django.setup
    django.setup = lambda *arguments, **options: (setup(*arguments, **options), prepare())
    main()
