"""Carries connections from the host's loopback to the API server in the node's network namespace.

It runs inside that namespace, on a listening socket that was opened outside. TLS passes through untouched.
"""

import socket
import sys
import threading
from contextlib import suppress

from project.kube.client import KubeClient
from project.sandbox import layout, volumes

CHUNK_BYTES = 1 << 18


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(CHUNK_BYTES):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)  # also ends the copy in the other direction


def _carry(client: socket.socket) -> None:
    with client, suppress(OSError), socket.create_connection(("127.0.0.1", layout.ISOLATED_API_PORT)) as server:
        answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
        answers.start()
        _copy(client, server)
        answers.join()


def main(descriptor: int) -> None:
    listener = socket.socket(fileno=descriptor)
    listener.listen(socket.SOMAXCONN)
    volumes.start(KubeClient(str(layout.COMPONENT_KUBECONFIG)))  # here, to save a process
    while True:
        threading.Thread(target=_carry, args=(listener.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    main(int(sys.argv[1]))
