"""Upgrade, backup, restore and key rotation, each on SQLite and on PostgreSQL."""

import signal
import stat

import pytest

from tests.project.maintenance.conftest import Site
from tests.project.maintenance.rows import SECRET
from tests.support.server import Server

NEW_KEY = "a new key that is long enough to be taken"
NOT_BACKED_UP = ("live.Change", "operations.Preview", "modules.Task", "webhooks.Announcement")
UNFINISHED = """
from project.operations import service
from project.operations.models import Operation
from project.common.targets import Target
from releases_app.releases.operations import rollback
for name in "ab":
    target = Target.release("default", "shop", "web")
    service.submit(rollback.KIND, target=target, title=f"Roll back {name}", lanes={"web": True})
Operation.objects.unfinished().update(needs_cleanup=True)
"""


def lasting(tables):
    """Without what a restore or a rotation changes on purpose."""
    changed = (*NOT_BACKED_UP, "runtime.Instance", "accounts.AuditEntry")
    return {label: rows for label, rows in tables.items() if label not in changed}


def test_what_an_earlier_version_wrote_opens_whole(original):
    assert len(original.earlier) > 25
    assert all(original.earlier.values())
    assert original.earlier["clusters.Credentials"][0]["kubeconfig"] == {"password": SECRET}
    assert original.rows() == original.earlier


def test_an_earlier_backup_is_restored_into_the_other_database_under_another_key(original, postgres, tmp_path):
    other = Site(tmp_path, None if original.database else postgres.create_database("other"))
    assert "needs the key with the fingerprint" in other.run("restore", original.backup, status=1)

    other.run("restore", original.backup, QUARTERDECK_OLD_SECRET_KEY=original.key)

    other.python("from project.runtime import startup; startup.prepare_database(); call_command('token', 'new')")
    restored = other.rows()
    assert restored["accounts.Token"].pop()["name"] == "new"  # so ids go on after the restored ones
    assert lasting(restored) == lasting(original.earlier)
    assert not any(restored[label] for label in ("operations.Preview", "modules.Task"))


def test_a_restore_brings_back_no_access_that_was_taken_away(site):
    site.python(
        "from project.accounts import tokens\n"
        "from project.administration import api_tokens, people\n"
        "from project.accounts.models import User\n"
        "from project.accounts.roles import COMMAND_LINE\n"
        "User.objects.create(username='root', role='admin', password='!')\n"
        "zoe = User.objects.create(username='zoe', role='admin', password='leaked')\n"
        "leaked, kept = (tokens.find(api_tokens.create(COMMAND_LINE, name, 'viewer')) for name in ('leaked', 'kept'))\n"
        "call_command('backup', 'before.backup')\n"
        "api_tokens.revoke(COMMAND_LINE, leaked.id)\n"
        "User.objects.filter(username='zoe').update(password='new')\n"
        "people.change(COMMAND_LINE, zoe.id, role='viewer', is_active=False)"
    )

    site.run("restore", "--replace", site.folder / "before.backup")

    found = site.python(
        "from project.accounts.models import Token, User\n"
        "zoe = User.objects.get(username='zoe')\n"
        "ended = (Token.objects.get(name=name).has_expired for name in ('leaked', 'kept'))\n"
        "print(zoe.role, zoe.is_active, zoe.password, *ended)"
    )
    assert found.splitlines()[-1] == "viewer False new True False"


def test_a_backup_beside_serve_is_private_and_its_unfinished_operations_do_not_run_again(site):
    site.python(UNFINISHED)
    backup = site.folder / "today.backup"
    with Server(site.folder, ["--role", "web"], site.environment):
        assert "cannot be restored without it" in site.run("backup", backup)
        assert "is whole" in site.run("restore", "--check", backup)
        assert "in use" in site.run("restore", "--replace", backup, status=1)
        assert "in use" in site.run("rotate_key", status=1)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert not any(text.encode() in backup.read_bytes() for text in (site.key, "Roll back"))
    assert "exists already" in site.run("backup", backup, status=1)
    assert "--replace" in site.run("restore", backup, status=1)
    # As after an upgrade that is to be undone.
    site.python(
        "from django.db import connection\n"
        "connection.cursor().execute('CREATE TABLE accounts_later (id int)')\n"
        'connection.cursor().execute("INSERT INTO django_migrations (app, name, applied) '
        "VALUES ('accounts', '9999_later', '2030-01-01')\")"
    )

    assert site.run("restore", "--replace", backup).count("Cancelled operation") == 2

    operations = site.rows()["operations.Operation"]
    assert [(each["state"], each["ends_as"]) for each in operations[1:]] == [("cancelled", "")] * 2
    assert "The cluster may have moved on" in operations[1]["reason"]


def test_a_backup_shows_one_moment_and_holds_up_no_writer(site):
    written_meanwhile = """
from concurrent.futures import ThreadPoolExecutor
from project.maintenance import restoring, tables
from project.operations.models import Step
read = tables.read
def interrupted(model):
    if model._meta.label == "operations.Step":
        ThreadPoolExecutor().submit(Step.objects.update, title="later").result(20)
    return read(model)
tables.read = interrupted
call_command("backup", "today.backup")
backup = restoring.check(open("today.backup", "rb"))
content = str(list(restoring.archive.read_batches(backup.file, backup.secret)))
assert Step.objects.get().title == "later" and "operations.step" in content and "'later'" not in content
"""
    site.python(written_meanwhile)


def test_a_restore_that_dies_loses_nothing(site, original):
    dying = "from project.maintenance import restoring; rows.die_at(restoring, '_migrate_to_the_present')"
    site.python(f"{dying}; call_command('restore', '--replace', '{original.backup}')", status=-signal.SIGKILL)
    assert site.rows() == original.earlier


@pytest.mark.parametrize("original", ["sqlite"], indirect=True)
def test_a_damaged_or_newer_backup_is_refused(site, original):
    first, *lines = original.backup.read_bytes().splitlines(keepends=True)
    for content, complaint in [
        ([b"\xff\0"], "not a Quarterdeck backup"),
        ([first, *lines[:-1]], "its end is missing"),
        ([first, lines[0].swapcase(), *lines[1:]], "damaged in line 2"),
        ([first, *lines[1:]], "does not belong"),
        ([first.replace(b"0002_questions", b"9999_later"), *lines], "A newer Quarterdeck"),
    ]:
        (site.folder / "bad").write_bytes(b"".join(content))
        assert complaint in site.run("restore", "--replace", "bad", status=1)
    assert "No such file" in site.run("restore", "absent", status=1)
    assert site.rows() == original.earlier


def test_a_rotation_of_the_key_file_survives_crashes(site, original):
    old, rotate = site.key, "call_command('rotate_key')"
    half_way = "from cryptography.fernet import MultiFernet; rows.die_at(MultiFernet, 'rotate', call=20)"
    site.python(f"{half_way}; {rotate}", status=-signal.SIGKILL)
    assert site.rows() == original.earlier
    site.python(f"rows.die_at(rows.keys, 'promote_next'); {rotate}", status=-signal.SIGKILL)
    assert "run rotate_key" in site.run("serve", "--role", "worker", status=1)

    assert "now encrypted" in site.run("rotate_key")

    assert site.key != old
    assert lasting(site.rows()) == lasting(original.earlier)
    assert "InvalidToken" in site.python("rows.save('rows.json')", status=1, QUARTERDECK_SECRET_KEY=old)
    assert "is whole" in site.run("restore", "--check", original.backup)


def test_a_rotation_to_a_given_key_sends_waiting_work_again(site):
    site.python(UNFINISHED)
    old = site.key
    (site.data / "secret.key").unlink()
    assert "QUARTERDECK_OLD_SECRET_KEY" in site.run("rotate_key", status=1, QUARTERDECK_SECRET_KEY=NEW_KEY)
    assert "at least" in site.run("rotate_key", status=1, QUARTERDECK_SECRET_KEY="a", QUARTERDECK_OLD_SECRET_KEY=old)

    site.run("rotate_key", QUARTERDECK_SECRET_KEY=NEW_KEY, QUARTERDECK_OLD_SECRET_KEY=old)

    readable_with_the_new_key = """
from django_q.signing import SignedPackage
from project.operations import upkeep
from project.operations.q2.queue import BellBroker
from project.runtime import startup
startup.prepare_database()
upkeep.tick()
assert [SignedPackage.loads(message)["args"] for _, message in BellBroker("helm").dequeue()] == [(2,)]
call_command("rotate_key")
"""
    assert "Nothing to do" in site.python(readable_with_the_new_key, QUARTERDECK_SECRET_KEY=NEW_KEY)
