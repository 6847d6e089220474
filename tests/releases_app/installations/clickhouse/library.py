"""Current ClickHouse as a library, reached directly, with a real ZooKeeper."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from project.sandbox import package_images
from releases_app.installations.clickhouse import keeper
from releases_app.installations.clickhouse.server import Server
from releases_app.installations.desired.config import rights
from tests.releases_app.installations.clickhouse.support import PASSWORD, client, pod_at
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

SHARDS = {"first": "0", "second": "0", "other": "1"}
CONFIG = """<clickhouse>
<macros><shard>{shard}</shard><replica>{name}</replica><quarterdeck_config>one</quarterdeck_config></macros>
<zookeeper><node><host>127.0.0.1</host><port>{port}</port></node><root>/made/here</root></zookeeper>
<interserver_http_host>127.0.0.1</interserver_http_host>
<remote_servers><main><shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard></main></remote_servers>
<users_config>{folder}/users.xml</users_config>
</clickhouse>"""
# The library logs in as `default`, so that user gets the rights of ours, and one that only a test needs.
GRANTS = (*rights.of_operator((26, 3))[rights.GRANTS], "GRANT SYSTEM DISTRIBUTED SENDS ON *.*")
USERS = f"""<clickhouse>
<profiles><default/></profiles>
<users><default><password/><grants><query>{"</query><query>".join(GRANTS)}</query></grants></default></users>
</clickhouse>"""


@contextmanager
def running(command, folder=None):
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def zookeeper_in(folder):
    if missing := package_images.missing():
        pytest.skip(missing)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = (package_images.OWN_FILES / "zookeeper/etc/zoo.cfg").read_text()
    (folder / "zoo.cfg").write_text(f"{settings}clientPort={port}\nclientPortAddress=127.0.0.1\ndataDir={folder}\n")
    java = [package_images.java_home() / "bin/java", "-Xmx96m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", ":".join(map(str, package_images.JARS))]
    with running([*java, "org.apache.zookeeper.server.ZooKeeperServerMain", folder / "zoo.cfg"]):
        block = {"nodes": [{"host": "127.0.0.1", "port": port}], "root": "/made/here"}
        eventually(lambda: keeper.ensure_root(block) == "")
        yield block


class Library(Server):
    def __init__(self, folder, port, *, read_only=False):
        """`folder` has the server's name, and the files of its FileLog tables."""
        super().__init__(client(read_only=read_only), pod_at(folder.name, port), PASSWORD, direct=True)
        self.folder, self.port = folder, port


@contextmanager
def libraries(zookeeper, above, names=SHARDS):
    with ExitStack() as stack:
        processes, address = {}, f"127.0.0.1:{zookeeper['nodes'][0]['port']}{zookeeper['root']}"
        for name in names:
            (folder := above / name).mkdir()
            config = CONFIG.format(name=name, shard=SHARDS[name], folder=folder, **zookeeper["nodes"][0])
            (folder / "config.xml").write_text(config)
            only_here = "<author><password/></author>" if name == "first" else ""
            (folder / "users.xml").write_text(USERS.replace("</users>", f"{only_here}</users>"))
            command = [sys.executable, "-P", REPOSITORY / "tests/support/clickhouse_library.py", folder, address]
            processes[folder] = stack.enter_context(running(command, folder))
        yield [Library(folder, int(process.stdout.readline())) for folder, process in processes.items()]


class Pretending(Library):
    """Shows its own database as a Replicated one, and notes the statements for that which it cannot run."""

    def __init__(self, server, own):
        super().__init__(server.folder, server.port)
        self.pretended, self.statements = own, []

    def rows(self, query, settings=None):
        engine = {"engine": "Replicated", "engine_full": f"Replicated('/{self.pretended}', '{{shard}}', '{{replica}}')"}
        found = super().rows(query, settings)
        return [row | engine if "engine_full" in row and row["name"] == self.pretended else row for row in found]

    def run(self, statement, *options):
        self.statements.append(statement)
        if "DATABASE REPLICA" not in statement:
            super().run(statement.partition(" ENGINE = Replicated(")[0], *options)

    define = run
