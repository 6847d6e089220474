"""Current ClickHouse, as the chdb library behind the little of its HTTP interface that the driver uses.

Run as a program with a folder that holds `config.xml`, and ZooKeeper's address with its root. It prints its port, and
ends when its input does.
"""

import os
import re
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb
from kazoo.client import KazooClient

ADDRESS = f"{sys.argv[1]}/data?config-file={sys.argv[1]}/config.xml"


def zookeeper_table(found):
    """The library lacks `system.zookeeper`, so the nodes are read here and handed to it as a table."""
    path = found[1]
    names = zookeeper.get_children(path) if zookeeper.exists(path) else []
    nodes = [(name.encode().hex(), (zookeeper.get(f"{path}/{name}")[0] or b"").hex()) for name in names]
    rows = "".join(f", ('{path}', unhex('{name}'), unhex('{value}'))" for name, value in nodes)
    return f"values('path String, name String, value String', ('', '', ''){rows}) WHERE path = '{path}'"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        settings = dict(parse_qsl(urlsplit(self.path).query))
        query = re.sub(r"system\.zookeeper WHERE path = '([^']+)'", zookeeper_table, settings.pop("query"))
        self.answer(query, {**settings, "readonly": 2})

    def do_POST(self):
        statement = self.rfile.read(int(self.headers["Content-Length"])).decode()
        settings = dict(parse_qsl(urlsplit(self.path).query))
        self.answer(settings.pop("query", statement), settings)

    def answer(self, query, settings):
        del settings["wait_end_of_query"]
        try:
            with closing(chdb.connect(ADDRESS)) as connection:
                connection.query("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()))
                status, body = 200, connection.query(query, "TabSeparated").bytes()
        except RuntimeError as error:
            status, body = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


zookeeper = KazooClient(sys.argv[2])
zookeeper.start()
engine = chdb.connect(ADDRESS)  # it runs for as long as one connection is open
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
os._exit(0)  # the library hangs on an ordinary exit
