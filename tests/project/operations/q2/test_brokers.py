"""The brokers, read the way a pool's pusher reads them."""

from contextlib import suppress

import pytest
from django_q.conf import Conf
from django_q.models import OrmQ
from django_q.signing import SignedPackage

from project.common.errors import Invalid
from project.operations.kinds import HOOKS_POOL
from project.operations.q2 import brokers, queue, redis_queue
from project.operations.q2.queue import BellBroker
from project.storage.transactions import writing
from tests.support.valkey import PASSWORD, Valkey
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def valkey():
    with Valkey() as server:
        yield server


@pytest.fixture
def broker(engine, valkey, settings, monkeypatch):
    settings.REDIS_URL = valkey.url
    monkeypatch.setattr(Conf, "BROKER_CLASS", "project.operations.q2.redis_queue.RedisBroker")
    monkeypatch.setattr(redis_queue, "LEAVE_ALONE_SECONDS", 0)
    monkeypatch.setattr(redis_queue, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(redis_queue, "TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(queue, "RECHECK_SECONDS", 60)
    valkey.client.flushall()
    return redis_queue.RedisBroker(HOOKS_POOL)


def next_task(broker):
    ((_, message),) = eventually(broker.dequeue)
    return SignedPackage.loads(message)


def test_a_message_is_sent_only_once_its_change_is_committed(engine, valkey, broker):
    with suppress(ZeroDivisionError), writing():
        engine.submit(engine.kind())
        raise ZeroDivisionError
    with writing():
        operation = engine.submit(engine.kind())
        assert valkey.client.keys() == []
    (rings,) = valkey.client.keys()
    assert (valkey.client.llen(rings), OrmQ.objects.count()) == (1, 0)
    assert next_task(broker)["args"] == (operation.id,)
    assert valkey.client.keys() == []


def test_a_flushed_broker_loses_no_operation(engine, valkey, broker):
    operations = [engine.submit(engine.kind(), {lane: True}) for lane in "ab"]
    valkey.client.flushall()
    for operation, (_, message) in zip(operations, broker.dequeue(), strict=True):
        assert SignedPackage.loads(message)["args"] == (operation.id,)
        assert broker.dequeue() == []  # its worker may be about to claim it
        assert engine.deliver(operation).state == "succeeded"
    assert [broker.dequeue() for _ in range(3)] == [[], [], []]


def test_operations_are_accepted_and_found_while_the_broker_is_away(engine, valkey, broker, caplog):
    valkey.stop()
    try:
        operation = engine.submit(engine.kind())
        assert next_task(broker)["args"] == (operation.id,)
        engine.deliver(operation)
    finally:
        valkey.start()
    engine.submit(engine.kind())
    assert len(valkey.client.keys()) == 1
    assert caplog.text.count("The broker cannot be used") == 1 and PASSWORD not in caplog.text


def test_the_database_takes_over_what_was_sent_to_a_broker_that_is_no_longer_set(engine, broker):
    operation = engine.submit(engine.kind())
    database = BellBroker(HOOKS_POOL)
    try:
        assert next_task(database)["args"] == (operation.id,)
    finally:
        database._bell[1].close()


@pytest.mark.parametrize("url", ["localhost:6379", "http://localhost", "redis://:pw@localhost:x", "redis://h?nope=1"])
def test_a_malformed_address_is_refused_by_name(monkeypatch, url):
    monkeypatch.setenv("REDIS_URL", url)
    with pytest.raises(Invalid, match="REDIS_URL must be"):
        brokers.redis_url()


def test_valkeys_own_scheme_is_understood(monkeypatch):
    monkeypatch.setenv("REDIS_URL", " valkeys://localhost/1\n")
    assert brokers.redis_url() == "rediss://localhost/1"
