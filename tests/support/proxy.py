"""A TCP proxy on loopback that can drop and refuse connections."""

import json
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = []
        self._lock = threading.Lock()
        self._refusing = False
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.go_down()

    def drop_connections(self):
        with self._lock:
            while self._open:
                _close(self._open.pop())

    def go_down(self):
        self._refusing = True
        self.drop_connections()

    def come_back(self):
        self._refusing = False

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                with self._lock:
                    if self._refusing:
                        _close(near)
                        continue
                    far = socket.create_connection(("127.0.0.1", self._port))
                    self._open += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _close(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


def write_kubeconfig(path, cluster, server=None, user=None):
    """The cluster's kubeconfig, with another address or other credentials."""
    config = json.loads(cluster.kubectl("config", "view", "--raw", "--flatten", "--minify", "--output", "json"))
    if server:
        config["clusters"][0]["cluster"]["server"] = server
    if user:
        config["users"][0]["user"] = user
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(config))
    return draft.replace(path)
