"""The thread beside a running step: renews the lease, passes on a cancel, and stores its log and progress."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import Error, OperationalError, connection

from project.common import logs
from project.operations.interruptions import Cancelled, LeaseLost
from project.operations.models import Operation
from project.operations.run import STOPPING_SECONDS, Run
from project.processes import deadman, pulse
from project.storage.prepared import prepared
from project.storage.transactions import limit_waiting

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.4
RENEWALS_PER_LEASE = 7

_if_cancelled = prepared(
    lambda id: Operation.objects.filter(id=id, ends_as="").exclude(cancelled_by="").values_list("id")
)


@contextmanager
def beating(run: Run) -> Iterator[None]:
    stopped = threading.Event()
    thread = threading.Thread(target=_beat, args=[run, stopped], name="heartbeat", daemon=True)
    run.die_before_takeover()
    thread.start()
    pulse.rest()  # a step may take long, and the kernel ends a worker that hangs in one
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        deadman.disarm()
        pulse.beat()


def _beat(run: Run, stopped: threading.Event) -> None:
    try:
        while not stopped.wait(BEAT_SECONDS):
            # A step that not even its deadline could interrupt is left to lose its lease, and its worker with it.
            if time.monotonic() > run.step_ends_by + 2 * STOPPING_SECONDS:
                continue
            try:
                if time.monotonic() - run.renewed_at > settings.LEASE_SECONDS / RENEWALS_PER_LEASE:
                    run.renew()
                if _if_cancelled(run.operation.id):
                    run.interruption = Cancelled
                if run.has_news:
                    limit_waiting(BEAT_SECONDS)
                    with suppress(OperationalError):  # the next beat tries again, after the renewal
                        run.flush_log()
            except (Error, OSError) as error:
                with logs.about(run.operation.id, run.operation.target):
                    log.warning("Cannot renew the lease of operation %d: %s", run.operation.id, error)
                connection.close()
    except LeaseLost:
        run.interruption = LeaseLost
    finally:
        connection.close()
