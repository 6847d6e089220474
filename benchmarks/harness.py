"""What a benchmark is given: its size, a cluster of its own and the real `serve`."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from project.sandbox.cluster import Sandbox
from tests.support.cluster import Cluster
from tests.support.server import AFRESH, Server


class Bench(ExitStack):
    """Whatever it has started ends with it."""

    def __init__(self, folder: Path, scale: float, rounds: int) -> None:
        super().__init__()
        self.folder, self.scale, self.rounds = folder, scale, rounds

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def new_folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder))

    @cached_property
    def cluster(self) -> Cluster:
        """A real API server with simulated pods."""
        return Cluster(self.enter_context(Sandbox(self.new_folder("cluster") / "sandbox", "simulated")))

    def server(self, *arguments: str, **environment: object) -> Server:
        """A new interpreter and an empty data folder, pointed at the cluster. It runs inside a `with`."""
        return Server(self.new_folder("server"), arguments, {**self.cluster.environment, **environment}, AFRESH)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
