"""A Helm repository's index.yaml."""

import io
import json
import os
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from project.common import downloads, scratch
from project.common.errors import Invalid, Problem
from project.processes import children
from releases_app.charts import index_reader
from releases_app.charts.endpoints import Endpoint
from releases_app.charts.entries import Entries

MAX_INDEX_BYTES = 64 << 20
DOWNLOAD_SECONDS = 180
READ_SECONDS = 120

# Taken only once the download is on disk, so a slow server holds up no other.
_readers = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class Reading:
    """What a repository offers now."""

    charts: Iterable[tuple[str, Entries]]
    warning: str = ""
    unread: set[str] = field(default_factory=set)  # charts about which nothing was learnt


def read(endpoint: Endpoint) -> Reading:
    url = endpoint.at(f"{endpoint.url}/index.yaml", is_relative=True).signed_url
    with scratch.folder() as folder:
        with (path := folder / "index.yaml").open("wb") as file:
            downloads.fetch(
                url, limit=MAX_INDEX_BYTES, login=endpoint.login, ca=endpoint.ca, into=file, seconds=DOWNLOAD_SECONDS
            )
        return read_file(path, downloads.shown(url))


def read_file(path: Path, source: str) -> Reading:
    with _readers:
        finished = children.run(
            [sys.executable, "-P", "-m", index_reader.__name__, path],
            name=f"Reading {source}",
            permit=children.Unconditional(),
            timeout=READ_SECONDS,
            env={**children.inherited_environment(), "PYTHONPATH": os.pathsep.join(sys.path)},
        )
    if finished.exit_code == index_reader.REFUSED:
        raise Invalid(f"{source} cannot be read: {finished.stderr.decode(errors='replace').strip()}.")
    if finished.exit_code:
        raise Problem(f"The process that reads {source} {finished.ending}.")
    lines, _, last = finished.stdout.rstrip().rpartition(b"\n")
    skipped, first = json.loads(last)
    counted = "1 entry of the index was" if skipped == 1 else f"{skipped:,} entries of the index were"
    warning = f"{counted} left out. The first: {first}." if skipped else ""
    return Reading(map(json.loads, io.BytesIO(lines)), warning)
