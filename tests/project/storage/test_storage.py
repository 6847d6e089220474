"""These also run on PostgreSQL, from tests/project/runtime/test_postgres.py."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection

from project.live import feed, notices
from project.live.models import Notice
from project.operations import queries
from project.runtime.models import Instance
from project.storage import bells, keys
from project.storage.transactions import storable, writing

pytestmark = pytest.mark.django_db(transaction=True)


def in_thread(function, *arguments):
    def run():
        with closing(connection):
            function(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def test_a_bell_wakes_every_listener_once_its_transaction_commits():
    with closing(bells.listen("test")) as one, closing(bells.listen("test")) as other:
        one.wait(0)
        other.wait(0)
        waiting = [in_thread(listener.wait, 600) for listener in (one, other)]
        with writing():
            bells.ring("test")
            assert all(thread.is_alive() for thread in waiting)
        for thread in waiting:
            thread.join(30)
        assert not any(thread.is_alive() for thread in waiting)


def test_a_ring_is_kept_for_a_listener_that_was_busy():
    with closing(bells.listen("test")) as listener:
        listener.wait(0)
        bells.ring("test")
        thread = in_thread(listener.wait, 600)
        thread.join(30)
        assert not thread.is_alive()


def test_a_read_followed_by_a_write_cannot_race():
    def count():
        for _ in range(20):
            with writing():
                Instance.objects.update(key_check=str(int(Instance.objects.get().key_check) + 1))

    Instance.objects.all().delete()
    Instance.objects.create(key_check="0")
    for thread in [in_thread(count) for _ in range(4)]:
        thread.join()
    assert Instance.objects.get().key_check == "80"


def test_the_feed_reports_committed_changes_once():
    feed.publish("before")
    cursor = feed.latest()
    with pytest.raises(ZeroDivisionError), writing():
        feed.publish("rolled back")
        raise ZeroDivisionError
    feed.publish("a", "b")
    cursor, topics = feed.since(cursor)
    assert (topics, feed.since(cursor)) == ({"a", "b"}, (cursor, set()))


@pytest.mark.parametrize("distance", [-feed.KEPT_CHANGES, 1])
def test_a_reader_that_lost_its_place_refreshes_everything(distance):
    assert feed.since(feed.latest() + distance)[1] == {feed.EVERYTHING}


def test_a_notice_keeps_its_age_and_goes_only_with_its_own_source():
    notices.replace("helm", [notices.Condition("Missing", "one")])
    since = Notice.objects.get().since
    notices.replace("helm", [notices.Condition("Missing", "two")])
    notices.replace("Helm", [])
    assert (Notice.objects.get().since, Notice.objects.get().detail) == (since, "two")
    notices.replace("helm", [])
    assert not Notice.objects.exists()


def test_an_encrypted_column_holds_no_plain_text():
    notices.replace("test", [notices.Condition("Odd\0" * 200, "hunter2 \0 🎉")])
    with connection.cursor() as cursor:
        cursor.execute("SELECT detail FROM live_notice")
        assert "hunter2" not in cursor.fetchone()[0]
    assert Notice.objects.get().detail == "hunter2 \0 🎉"


def test_text_that_a_database_would_refuse_can_be_stored_and_searched_for():
    text = storable("start\0\ud800" + "x" * 500 + "end", 64)
    Instance.objects.create(id=7, key_check=text)
    assert text.startswith("start") and text.endswith("end") and len(text) == 64
    assert list(queries.search(q="\0", target="\0\ud800")) == []


def test_processes_that_start_together_agree_on_one_private_key(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(keys.stored_secret, [tmp_path / "secret.key"] * 8))) == 1
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]
