"""The program's own log: lines for people, or one JSON object a line."""

import json
import logging
import os
import socket
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from project.common import environment as env
from project.common.errors import Invalid
from project.common.masking import boundary

SHORTEST_SEARCHED = 6
LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")

_process = {"role": "command"}
_subject: ContextVar[dict[str, Any] | None] = ContextVar("subject", default=None)


def is_json() -> bool:
    name = env.text("QUARTERDECK_LOG_FORMAT", default="text").lower()
    if name not in ("text", "json"):
        raise Invalid(f"QUARTERDECK_LOG_FORMAT must be text or json, not {name!r}.")
    return name == "json"


def configuration(own_packages: Iterable[str], secrets: Iterable[str]) -> dict[str, Any]:
    """For `LOGGING`. The `secrets` are hidden wherever they appear."""
    level = env.text("QUARTERDECK_LOG_LEVEL", default="info").upper()
    if (level := "WARNING" if level == "WARN" else level) not in LEVELS:
        raise Invalid(f"QUARTERDECK_LOG_LEVEL must be debug, info, warning or error, not {level.lower()!r}.")
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": JsonFormatter if is_json() else TextFormatter, "secrets": list(secrets)}},
        "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "line"}},
        # Below WARNING, libraries log requests and command lines, with the credentials in them.
        "root": {"handlers": ["console"], "level": max(level, "WARNING", key=LEVELS.index)},
        "loggers": {
            **{package: {"level": level} for package in own_packages},
            "django": {"handlers": [], "level": "ERROR"},
            "urllib3": {"level": "ERROR"},
        },
    }


def passwords_in(*urls: str) -> list[str]:
    """As written, and as meant."""
    written = [url.rpartition("@")[0].partition("://")[2].partition(":")[2] for url in urls]
    return [*written, *map(unquote, written)]


def name_process(role: str, process: str) -> None:
    _process.update(role=role, process=process)


@contextmanager
def about(operation: int, target: str) -> Iterator[None]:
    """Whatever this thread logs inside names the operation."""
    token = _subject.set({"operation": operation, "target": target})
    try:
        yield
    finally:
        _subject.reset(token)


def capture_stray_output() -> None:
    """Python writes warnings and uncaught exceptions past the log."""

    def uncaught(error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            logging.getLogger(__name__).error("An exception was not handled", exc_info=error)

    logging.captureWarnings(True)
    sys.excepthook = lambda kind, error, trace: uncaught(error)
    sys.unraisablehook = lambda event: uncaught(event.exc_value)
    threading.excepthook = lambda event: uncaught(event.exc_value)


class TextFormatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        # A password that is an ordinary word, as on a laptop, would garble messages and be guessed from the gaps.
        searched = {each for each in secrets if len(each) >= SHORTEST_SEARCHED and not _is_a_word(each)}
        self._secrets = sorted(searched, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        return self._hide(super().format(record))

    def _hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, boundary.HIDDEN)
        return boundary.hide(text)


class JsonFormatter(TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": self._hide(record.getMessage()),
            "logger": record.name,
            **_process,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            **(_subject.get() or {}),
        }
        if record.exc_info:
            entry["exception"] = self._hide(self.formatException(record.exc_info))
        return json.dumps(entry)


def _is_a_word(secret: str) -> bool:
    return secret.isalpha() and secret.islower() and len(secret) < 12
