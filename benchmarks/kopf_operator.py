"""Kopf at its quickest: an async handler of raw events, which keeps no state and writes nothing to the cluster."""

import os
import time
from pathlib import Path
from typing import Any

import kopf


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False


@kopf.on.event("v1", "configmaps", labels={"watched": "yes"})
async def report(name: str, body: kopf.Body, **_: Any) -> None:
    started = time.time()
    Path(os.environ["REPORTS"]).write_text(f"kopf {name} {body['data']['number']} {started}\n")
