"""The generated files, read by Debian's ClickHouse 18.16 on loopback and by the current engine as a library."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from xml.etree.ElementTree import parse

import pytest
import urllib3

from releases_app.installations.desired.config import misplaced, server_files
from scripts.setting_names import QUERIES, TARGET
from tests.releases_app.installations.desired.support import from_secret, installation, shared
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SERVER, SHIPPED = Path("/usr/sbin/clickhouse-server"), Path("/etc/clickhouse-server")
ENVIRONMENT = {**os.environ, "CONFIGURATION_USERS_ENV_PASSWORD": "from-env", "CLICKHOUSE_INTERNODE_CLUSTER_SECRET": "s"}
LIBRARY = """
import os, sys, chdb
connection = chdb.connect(f"{sys.argv[1]}/data?config-file={sys.argv[1]}/config.xml")
for query in sys.argv[2:]:
    try:
        print(connection.query(query, "TabSeparated"), end="", flush=True)
    except RuntimeError as error:
        print(str(error).partition(".")[0], flush=True)
os._exit(0)  # the library hangs on an ordinary exit
"""


def one_local_host(image, users, tcp=9000, http=8123, interserver=9009, files=None):
    host = {"tcpPort": tcp, "httpPort": http, "interserverHTTPPort": interserver}
    local = {
        "defaults": {"templates": {"replicaServiceTemplate": "local"}},
        "templates": {"serviceTemplates": [{"name": "local", "generateName": "localhost"}]},
    }
    return installation(
        image,
        spec=local,
        files=files or {},
        users={
            **users,
            "ann/password": "a<b",
            "env/password": from_secret("logins", "env"),
            "locked/profile": "default",
        },
        profiles={"default/max_threads": 3, "own/max_threads": 2},
        settings={"macros/level": "top & all"},
        clusters=[
            {
                "name": "main",
                "secret": {"auto": "yes"},
                "settings": {"macros/level": "cluster"},
                "layout": {"shards": [{"replicas": [host]}]},
            }
        ],
    )


def write(folder, chi, files):
    """As a pod sees them, but with all paths inside `folder`, and listening on loopback alone."""
    listening = {"01-clickhouse-01-listen.xml": "<yandex><listen_host>127.0.0.1</listen_host></yandex>"}
    folders = {
        ".": {name: (SHIPPED / name).read_text() for name in ("config.xml", "users.xml")},
        "config.d": files.common | listening,
        "users.d": files.users,
        "conf.d": server_files.of_host(chi, chi.hosts[0]),
    }
    for below, contents in folders.items():
        (folder / below).mkdir(exist_ok=True)
        for name, text in contents.items():
            (folder / below / name).write_text(text.replace("/var/l", f"{folder}/var/l"))


def answers(folder, chi, files, queries):
    """The lines that the current engine answers with. An error is its code."""
    write(folder, chi, files)
    (folder / "config.xml").write_text(f"<clickhouse><users_config>{folder}/users.xml</users_config></clickhouse>")
    (folder / "config.d/quiet.xml").write_text("<clickhouse><logger><console>0</console></logger></clickhouse>")
    command = [sys.executable, "-c", LIBRARY, folder, *queries]
    ran = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()


@pytest.fixture(autouse=True)
def _installed():
    if not SERVER.exists():
        pytest.skip("Debian's clickhouse-server is not installed")


def test_an_old_server_starts_with_the_files_and_admits_only_whom_they_name(tmp_path, request):
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    chi = one_local_host("server:18.16.1", {"default/password": "first"}, *ports)
    files = shared(chi, sidelined=[chi.hosts[0].stateful_set], networks=["localhost"])
    write(tmp_path, chi, files)
    with (tmp_path / "output").open("w") as output:
        command = [SERVER, f"--config-file={tmp_path}/config.xml"]
        server = subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, stdout=output, stderr=output)
    request.addfinalizer(server.wait)
    request.addfinalizer(server.kill)

    def sql(query, user="clickhouse_operator", password="ours", source="127.0.0.1"):
        with urllib3.HTTPConnectionPool("127.0.0.1", ports[1], source_address=(source, 0), timeout=30) as pool:
            headers = {"X-ClickHouse-User": user, "X-ClickHouse-Key": password}
            return pool.request("POST", "/", body=query, headers=headers).data.decode().strip()

    def macros():
        return dict(line.split("\t") for line in sql("SELECT * FROM system.macros").splitlines())

    eventually(lambda: "Ready for connections" in (tmp_path / "output").read_text() or server.poll() is not None)
    assert server.poll() is None, (tmp_path / "output").read_text()

    assert macros().items() >= {server_files.MARKER: files.marker, "replica": "localhost", "level": "top & all"}.items()
    assert sql("SELECT port FROM system.clusters WHERE cluster = 'main'") == str(ports[0])
    for user, password in (("default", "first"), ("ann", "a<b"), ("env", "from-env")):
        assert sql("SELECT value FROM system.settings WHERE name = 'max_threads'", user, password) == "3"
    for user, password in (("default", ""), ("locked", ""), ("locked", "default"), ("locked", "0" * 64)):
        assert "password" in sql("SELECT 1", user, password).lower()
    assert "not allowed to connect" in sql("SELECT 1", source="127.0.0.2")
    merged = parse(next(tmp_path.rglob("preprocessed_configs/users.xml")))
    assert [each.text for each in merged.iterfind("users/default/networks/ip")] == ["::1", "127.0.0.1"]

    write(tmp_path, chi, changed := shared(chi))
    sql("SYSTEM RELOAD CONFIG")
    assert macros()[server_files.MARKER] == changed.marker != files.marker


def test_the_current_engine_accepts_the_files(tmp_path):
    chi = one_local_host("server:latest", {"default/access_management": 1})
    files = shared(chi)
    queries = [
        f"SELECT getMacro('{server_files.MARKER}'), getMacro('replica'), getMacro('level')",
        "SELECT DISTINCT cluster FROM system.clusters ORDER BY cluster",
        "SELECT name, auth_type[1] FROM system.users WHERE name != 'readonly' ORDER BY name",
        "SELECT profile_name, writability FROM system.settings_profile_elements "
        "WHERE setting_name LIKE '%display_secrets%' ORDER BY profile_name",
        "SELECT getSetting('load_balancing'), getSetting('max_threads')",
    ]

    assert answers(tmp_path, chi, files, queries) == [
        f"{files.marker}\tlocalhost\ttop & all",
        *("all-clusters", "all-replicated", "all-sharded", "main"),
        "ann\tsha256_password",
        "clickhouse_operator\tsha256_password",
        "default\tplaintext_password",
        "env\tplaintext_password",
        "locked\tsha256_password",
        *(f"{user}_without_secrets\tCONST" for user in ("ann", "default", "env", "locked")),
        "nearest_hostname\t3",
    ]


def test_the_names_of_settings_are_those_of_the_current_engine(tmp_path):
    """If not, run scripts/setting_names.py."""
    chi = one_local_host("server:26.3", {})
    queries = [f"SELECT arrayStringConcat(arraySort(groupArray(*)), ' ') FROM ({each})" for each in QUERIES.values()]
    found = dict(zip(QUERIES, map(str.split, answers(tmp_path, chi, shared(chi), queries)), strict=True))
    assert found == json.loads(TARGET.read_text())


def test_a_misplaced_setting_has_no_effect_and_the_likely_path_has(tmp_path):
    def limit(profiles):
        chi = installation("server:26.3", profiles=profiles)
        return answers(tmp_path, chi, shared(chi), ["SELECT getSetting('max_result_rows')"]), misplaced.warnings(chi)

    unchanged, (warning,) = limit({"max_result_rows": 77})
    changed, warnings = limit({warning.rpartition(".profiles.")[2].removesuffix("."): 77})
    assert (unchanged, changed, list(warnings)) == (["0"], ["77"], [])


def test_our_user_has_only_the_rights_that_its_sql_needs(tmp_path):
    """The tests of `clickhouse` run that SQL with these rights."""
    chi = one_local_host("server:latest", {"default/access_management": 1})
    # The names of single sources, which tables are read from and written to, are left out.
    query = (
        "SELECT DISTINCT toString(access_type) AS name FROM system.grants WHERE user_name = 'clickhouse_operator' "
        "AND NOT is_partial_revoke AND (grant_option OR access_type < (SELECT any(privilege) FROM system.privileges "
        "WHERE privilege = 'READ') OR access_type = 'CLUSTER') ORDER BY name"
    )

    assert answers(tmp_path, chi, shared(chi), [query]) == [
        *("CHECK", "CREATE DATABASE", "CREATE DICTIONARY", "CREATE FUNCTION", "CREATE TABLE", "CREATE VIEW"),
        *("DROP DATABASE", "DROP DICTIONARY", "DROP TABLE", "DROP VIEW", "INSERT", "NAMED COLLECTION", "SELECT"),
        *("SET DEFINER", "SHOW", "SHOW CONNECTIONS", "SHOW HANDLERS", "SHOW USERS"),
        *("SYSTEM DROP DNS CACHE", "SYSTEM DROP REPLICA", "SYSTEM RELOAD CONFIG", "TABLE ENGINE"),
        *("dictGet", "displaySecretsInShowAndSelect"),
    ]


IN_XML = "<clickhouse><users><default><profile>own</profile></default></users></clickhouse>"
GRANTED = ["GRANT ALL ON *.*", "GRANT displaySecretsInShowAndSelect ON *.*"]


@pytest.mark.parametrize(
    ("user", "files", "threads", "is_granted"),
    [
        ({}, {}, "3", False),
        ({"default/profile": "own", "default/grants/query": "GRANT ALL ON *.*"}, {}, "2", False),
        ({}, {"users.d/own.xml": IN_XML}, "2", False),
        ({"default/grants/query": GRANTED}, {}, "3", True),
    ],
    ids=["ordinary", "with all rights", "in a file", "granted"],
)
def test_only_a_user_who_is_granted_that_reads_the_passwords_in_definitions(tmp_path, user, files, threads, is_granted):
    """The library logs in as `default`."""
    chi = one_local_host("server:latest", user, files=files)
    ask = "SELECT create_table_query LIKE '%hunter2%' FROM system.tables WHERE name = 'outside'"
    queries = [
        "CREATE TABLE outside (id UInt8) ENGINE = MySQL('127.0.0.1:1', 'shop', 'orders', 'ann', 'hunter2')",
        "SELECT getSetting('max_threads')",
        ask,
        f"{ask} SETTINGS profile = 'clickhouse_operator'",
        f"{ask} SETTINGS format_display_secrets_in_show_and_select = 1",
    ]

    assert answers(tmp_path, chi, shared(chi), queries) == [threads, "0", "0", "1" if is_granted else "Code: 452"]
