"""The django-q2 broker. A message is written in the same transaction as the change that calls for it."""

import logging
import os
from datetime import datetime, timedelta
from typing import Any

from django.db import Error, connection
from django.utils import timezone
from django_q.brokers.orm import ORM
from django_q.models import Failure, OrmQ
from django_q.tasks import async_task

from project.operations.unclaimed import JOB, Unclaimed
from project.processes import pulse
from project.storage import bells

log = logging.getLogger(__name__)

# A message is acknowledged only when its job returns. Until then it comes again this often, and finds its operation
# taken; that costs one query and covers a pool that died with the message in hand.
REDELIVERY = timedelta(seconds=10)
RECHECK_SECONDS = 2.0


def send(operation_id: int, pool: str) -> None:
    async_task(JOB, operation_id, cluster=pool)


def prune() -> None:
    Failure.objects.filter(stopped__lt=timezone.now() - timedelta(days=1)).delete()


class BellBroker(ORM):  # type: ignore[misc]
    """The ORM broker, first in first out, and woken by a bell instead of polling."""

    _bell: tuple[int, bells.Listener] | None = None

    def __init__(self, list_key: str) -> None:
        super().__init__(list_key)
        self._unclaimed = Unclaimed(list_key)  # such as those whose messages went to another broker

    def timeout(self, task: Any) -> datetime:
        return timezone.now() + REDELIVERY

    def enqueue(self, task: str) -> int:
        # Dated back, so that a host whose clock is behind takes it at once too.
        message = OrmQ.objects.create(key=self.list_key, payload=task, lock=timezone.now() - timedelta(hours=1))
        bells.ring(f"pool_{self.list_key}")
        return int(message.id)

    def dequeue(self) -> list[tuple[int | None, str]]:
        pulse.beat()
        if not self._bell or self._bell[0] != os.getpid():
            self._bell = (os.getpid(), bells.listen(f"pool_{self.list_key}"))
        try:
            message = OrmQ.objects.filter(key=self.list_key, lock__lt=timezone.now()).order_by("id").first()
            if message:
                taken = OrmQ.objects.filter(id=message.id, lock=message.lock).update(lock=self.timeout(message))
                return [(message.id, message.payload)] if taken else []
            if stand_in := self._unclaimed.next_message():
                return [(None, stand_in)]
        except Error as error:  # raising would stall the queue for ten seconds
            log.warning("Cannot read the %s queue: %s", self.list_key, error)
            connection.close()
        self._bell[1].wait(RECHECK_SECONDS)
        return []
