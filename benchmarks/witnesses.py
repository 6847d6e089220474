"""What happened, by other accounts than Quarterdeck's own."""

import json
import shlex
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from project.kube.client import METADATA_LIST, resource_path
from tests.support.cluster import Cluster, helm_binary
from tests.support.files import write_files

LONGEST_SILENCE_SECONDS = 120
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION")
_HEARTBEATS = ("leases", "nodes")


def until_deployed(cluster: Cluster, namespace: str, count: int, change: Callable[[], object]) -> float:
    """Seconds from the start of the change until a watch has seen so many new revisions deployed."""
    path, deployed = resource_path("v1", "secrets", namespace), {"labelSelector": "owner=helm,status=deployed"}
    version = cluster.api.get(path, {**deployed, "limit": 1}, METADATA_LIST)["metadata"]["resourceVersion"]
    query = {**deployed, "watch": "true", "resourceVersion": version}
    with closing(
        cluster.api.open("GET", path, query=query, accept=_METADATA, read_timeout=LONGEST_SILENCE_SECONDS)
    ) as events:
        started, seen, unfinished = time.perf_counter(), 0, b""
        change()
        while seen < count:
            data = events.read1(1 << 16)
            assert data, f"the watch ended after {seen} of {count} revisions"
            *lines, unfinished = (unfinished + data).split(b"\n")
            seen += sum(json.loads(line)["type"] == "ADDED" for line in lines)
        return time.perf_counter() - started


def writes_served(cluster: Cluster) -> int:
    """By the API server's own count, from any client."""
    lines = cluster.api.open("GET", "/metrics", accept="text/plain").data.decode().splitlines()
    requests = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    return sum(
        int(sample.value)
        for family in text_string_to_metric_families(requests)
        for sample in family.samples
        if sample.labels["verb"] in _WRITES and sample.labels["resource"] not in _HEARTBEATS
    )


class CountedHelm:
    """The real Helm, behind a script that notes each start."""

    def __init__(self, folder: Path) -> None:
        self._starts, self.path = folder / "starts", folder / "helm"
        starts, real = shlex.quote(str(self._starts)), shlex.quote(str(helm_binary()))
        write_files(folder, {"helm": f'#!/bin/sh\necho "$1" >> {starts}\nexec {real} "$@"\n', "starts": ""})

    @property
    def starts(self) -> int:
        return len(self._starts.read_text().splitlines())
