"""The process that holds a sandbox up, for exactly as long as its owner lives. `cluster.Sandbox` starts it."""

import argparse
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from project.common.errors import Problem
from project.sandbox import cgroups, channel, credentials, directory, isolation, layout, real_node
from project.sandbox.containerd import Containerd
from project.sandbox.control_plane import ControlPlane
from project.sandbox.supervisor import Stopped, Supervisor, python_module

HOUSEKEEPING_SECONDS = 60


class Keeper:
    def __init__(self, owner: socket.socket, owner_pid: int, lifelines: list[int], tools: Path) -> None:
        self._owner = owner
        self._lifelines = lifelines
        self._tools = tools
        self._containerd: Containerd | None = None
        self._lock = directory.claim(owner_pid)
        os.ftruncate(2, 0)  # the log is this run's only now that the directory is
        cgroups.remove_recorded()
        credentials.ensure()
        self._host_socket = directory.reserve_port()
        self._port: int = self._host_socket.getsockname()[1]
        directory.write_private(layout.KUBECONFIG, credentials.kubeconfig(self._port))

    def run_simulated(self) -> None:
        with self._supervising() as supervisor:
            control_plane = ControlPlane(supervisor, self._tools, self._port, real_pods=False)
            control_plane.start()
            supervisor.start("simulated-node", python_module("simulated_node"))
            control_plane.wait_until_usable("simulated-node")
            self._serve(supervisor, control_plane)

    def run_real(self) -> None:
        # The inner process watches this one instead of dying with it, so that it can still remove the cgroups.
        self._lifelines.append(os.pidfd_open(os.getpid()))
        isolation.run_as_first_process(self._run_isolated)

    def _run_isolated(self) -> None:
        with _reporting_to(self._owner), isolation.private_machine(), self._supervising() as supervisor:
            self._containerd = Containerd(supervisor)
            self._containerd.start()
            control_plane = ControlPlane(supervisor, self._tools, layout.ISOLATED_API_PORT, real_pods=True)
            control_plane.start()
            listener = self._host_socket.fileno()
            supervisor.start("relay", python_module("relay", str(listener)), (listener,))
            supervisor.wait_until("relay", self._is_listening)
            real_node.start(supervisor, self._tools, control_plane)
            control_plane.wait_until_usable("kubelet")
            self._serve(supervisor, control_plane)

    def _is_listening(self) -> bool:
        return bool(self._host_socket.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))

    def _supervising(self) -> closing[Supervisor]:
        return closing(Supervisor(self._lifelines, self._lock))

    def _serve(self, supervisor: Supervisor, control_plane: ControlPlane) -> None:
        supervisor.restarts_components = True
        channel.send(self._owner, {"server": credentials.server_url(self._port)})
        while True:
            if not supervisor.tend(HOUSEKEEPING_SECONDS, [self._owner.fileno()]):
                continue
            if (request := channel.receive(self._owner)) is None:
                return
            answer = {"number": request["number"]}
            try:
                if request["action"] == "restart-api-server":
                    control_plane.restart_api_server()
                elif request["action"] == "import-images" and self._containerd:
                    self._containerd.import_archive(Path(request["archive"]))
            except Problem as problem:
                answer["error"] = str(problem)
            channel.send(self._owner, answer)


@contextmanager
def _reporting_to(owner: socket.socket) -> Iterator[None]:
    try:
        yield
    except Stopped:
        pass
    except (Problem, OSError) as error:
        message = str(error) if isinstance(error, Problem) else f"The sandbox could not be set up: {error}"
        print(message, flush=True)
        with suppress(OSError):
            channel.send(owner, {"error": message})


def _stop_requests() -> int:
    """A descriptor that a signal makes readable, in this process and in its fork alike."""
    requests = os.eventfd(0)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: os.eventfd_write(requests, 1))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # the owner's choices are inherited
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    return requests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pods", choices=["real", "simulated"])
    parser.add_argument("--tools", type=Path, required=True)
    parser.add_argument("--channel", type=int, required=True, help="descriptor of the socket to the owner")
    parser.add_argument("--lifeline", type=int, required=True, help="pidfd of the owner")
    arguments = parser.parse_args()
    lifelines = [arguments.lifeline, _stop_requests()]
    owner = socket.socket(fileno=arguments.channel)
    os.umask(0o022)  # containers that run as other users must be able to read their files
    with _reporting_to(owner):
        keeper = Keeper(owner, os.getppid(), lifelines, arguments.tools)
        if arguments.pods == "real":
            keeper.run_real()
        else:
            keeper.run_simulated()


if __name__ == "__main__":
    main()
