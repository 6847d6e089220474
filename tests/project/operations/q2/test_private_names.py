"""What we use of django-q2 beyond its documentation. A new version that changes any of it fails here, by name."""

import inspect
import logging
import signal
import uuid
from types import SimpleNamespace

import pytest
from django_q import monitor, pusher
from django_q import worker as stock_worker
from django_q.brokers import get_broker
from django_q.cluster import Sentinel
from django_q.conf import Conf, logger

from project.operations import worker
from project.operations.membership import Membership
from project.operations.q2 import pool, queue

OVERRIDDEN = [name for name, value in vars(pool._Pool).items() if callable(value) and not name.startswith("__")]


@pytest.fixture
def sentinel(monkeypatch):
    """The stock one, not started."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(Conf, "WORKERS", 3)
    return Sentinel(pool._Cell(), pool._Cell(), uuid.uuid4(), get_broker("helm"), start=False)


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_the_sentinel_still_calls_each_method_that_we_replace(name):
    assert callable(getattr(Sentinel, name)) and f"self.{name}(" in inspect.getsource(Sentinel)


@pytest.mark.parametrize(
    "name", ["task_queue", "result_queue", "event_out", "stop_event", "pool", "pusher", "monitor", "timeout"]
)
def test_the_sentinel_keeps_what_we_read_or_replace(sentinel, name):
    assert name in vars(sentinel)


def test_settings_can_be_changed_until_the_sentinel_is_made(sentinel):
    assert (sentinel.pool_size, sentinel.broker.list_key, Conf.CLUSTER_NAME) == (3, "helm", "quarterdeck")
    assert isinstance(sentinel.broker, queue.BellBroker) and 0 < Conf.GUARD_CYCLE <= 1


def test_a_spawned_worker_joins_the_pool_with_its_timer(sentinel, monkeypatch):
    monkeypatch.setattr("multiprocessing.process.BaseProcess.start", lambda process: None)
    process = sentinel.spawn_process(stock_worker.worker, None, None, timer := pool._Cell(-1), 1)
    assert (sentinel.pool, process.timer) == ([process], timer)


@pytest.mark.parametrize(("timer", "is_reported"), [(pool._RECYCLED, False), (-1, True)])
def test_a_recycled_worker_is_replaced_without_a_report(sentinel, monkeypatch, timer, is_reported):
    levels = []
    monkeypatch.setattr(logger, "handle", lambda record: levels.append(record.levelno))
    monkeypatch.setattr(sentinel, "spawn_worker", lambda: sentinel.pool.append("new"))
    sentinel.pool.append(process := SimpleNamespace(timer=pool._Cell(timer), name="old", pid=0))
    sentinel.reincarnate(process)
    assert (sentinel.pool, logging.CRITICAL in levels) == (["new"], is_reported)


def test_our_message_passes_the_pusher_a_worker_and_the_monitor_through_our_channels(transactional_db, monkeypatch):
    worked = []
    monkeypatch.setattr(worker, "execute", worked.append)
    monkeypatch.setattr(worker, "membership", Membership("helm"))
    for module in (pusher, stock_worker, monitor):
        monkeypatch.setattr(module, "setproctitle", None)
    broker, tasks, results = get_broker("helm"), pool._Channel(), pool._Channel()
    monkeypatch.setattr(broker, "dequeue", lambda: [(None, queue._message(7))])
    monkeypatch.setattr(broker, "acknowledge", pytest.fail)

    pusher.pusher(tasks, pool._Cell(1), broker)
    tasks.put("STOP")
    stock_worker.worker(tasks, results, pool._Cell(-1), -1)
    results.put("STOP")
    monitor.monitor(results, broker)

    assert (worked, tasks.empty(), results.empty()) == ([7], True, True)
