import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from project.common.errors import Invalid
from project.maintenance import backups


class Command(BaseCommand):
    help = "Writes an encrypted backup of the database. Works while `serve` runs."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="a new file, or - for standard output")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        if file == "-" and sys.stdout.isatty():
            raise Invalid("Standard output is a terminal. Redirect it to a file, and give kubectl exec no -t.")
        header = backups.write(sys.stdout.buffer) if file == "-" else backups.save(Path(file))
        print(
            f"The backup is complete. It does not hold the secret key, and cannot be restored without it.\n"
            f"Keep the key with the fingerprint {header.key} in another place.",
            file=sys.stderr,
        )
