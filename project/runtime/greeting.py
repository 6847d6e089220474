"""What `serve` says once it runs, where standard output has to be JSON too."""

import logging
import os
from pathlib import Path

from django.conf import settings

from project.administration.people import FIRST_ADMIN

log = logging.getLogger(__name__)


def announce(text: str) -> None:
    """At any log level, as the plain greeting is."""
    log.handle(log.makeRecord(log.name, logging.INFO, __file__, 0, text, (), None))


def leave_password(password: str) -> None:
    """A structured log is shipped and kept, so the password goes into a file."""
    path: Path = settings.DATA_DIR / "first-password"
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        print(password, file=file)
    announce(f"The password of {FIRST_ADMIN} is in {path}. Delete that file once you have logged in.")
