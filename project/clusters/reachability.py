"""Whether a cluster that is marked unreachable really is.

The mark alone cannot say. It lags behind a cluster that has come back, and is also set on one that answers but refuses
our listing. So the cluster is asked, briefly, and by one thread of a process at a time.
"""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from project.clusters.models import Cluster
from project.kube.client import KubeClient
from project.kube.errors import ApiError, Unreachable

PATIENCE_SECONDS = 1.0
REMEMBERED_SECONDS = 3.0


@dataclass
class _Verdict:
    lock: threading.Lock = field(default_factory=threading.Lock)
    generation: str = ""
    until: float = 0.0
    error: str = ""


_verdicts: dict[str, _Verdict] = {}
os.register_at_fork(after_in_child=_verdicts.clear)


def require(cluster: Cluster, connect: Callable[[], KubeClient]) -> None:
    verdict = _verdicts.setdefault(cluster.name, _Verdict())
    with verdict.lock:
        if verdict.generation != cluster.generation or time.monotonic() >= verdict.until:
            started = time.monotonic()
            verdict.generation, verdict.error = cluster.generation, _ask(connect)
            # A quick failure costs nothing to repeat, and remembering it would hide that the cluster is back.
            is_quick_failure = verdict.error and time.monotonic() - started < PATIENCE_SECONDS
            verdict.until = 0.0 if is_quick_failure else time.monotonic() + REMEMBERED_SECONDS
        if verdict.error:
            raise Unreachable(verdict.error)


def _ask(connect: Callable[[], KubeClient]) -> str:
    try:
        connect().version(PATIENCE_SECONDS)
    except Unreachable as problem:
        return str(problem)
    except ApiError:
        pass  # a refusal is an answer, and the caller's own request will get one as quickly
    return ""
