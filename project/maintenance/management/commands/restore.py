import shutil
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.management.base import BaseCommand

from project.maintenance import locks, restoring


class Command(BaseCommand):
    help = "Puts a backup in the place of the database. Quarterdeck must be stopped."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="a backup, or - for standard input")
        parser.add_argument("--replace", action="store_true", help="even if the database is not empty")
        parser.add_argument("--check", action="store_true", help="only read the backup through; works at any time")

    def handle(self, *args: Any, file: str, replace: bool, check: bool, **options: Any) -> None:
        with locks.explaining_failure("The backup cannot be read"), _opened(file) as source:
            backup = restoring.check(source)
            about = f"{backup.header.made_at:%Y-%m-%d %H:%M:%S} UTC, with {backup.rows} rows"
            if check:
                self.stdout.write(f"The backup of {about}, is whole and can be restored.")
                return
            cancelled = restoring.restore(backup, replace=replace)
        self.stdout.write(f"Restored the backup of {about}.")
        for operation in cancelled:
            self.stdout.write(f"Cancelled operation {operation.id}, which was unfinished then: {operation.title}")


def _opened(file: str) -> IO[bytes]:
    """It is read twice, which a pipe does not allow."""
    if file != "-":
        return Path(file).open("rb")
    copy = tempfile.TemporaryFile(dir=settings.DATA_DIR)  # noqa: SIM115  # the caller closes it
    shutil.copyfileobj(sys.stdin.buffer, copy)
    return copy
