import shlex
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from modules_app.folders import starter


class Command(BaseCommand):
    help = "Writes a working, enabled module with a chart, a schema, a hook and its test. It overwrites nothing."
    requires_system_checks: list[str] = []

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        return super().create_parser(prog_name, "new-module", **kwargs)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="such as census, or 050-census to set its order")
        parser.add_argument("--dir", type=Path, default=Path(), help="the modules folder; by default the current one")

    def handle(self, *args: Any, **options: Any) -> None:
        folder = shlex.quote(str(starter.write(options["dir"], options["name"])))
        is_checkout = Path(sys.argv[0]).name == "manage.py"
        program = f"python {shlex.quote(sys.argv[0])}" if is_checkout else "quarterdeck"
        self.stdout.write(
            f"Wrote {folder}. To check it:\n\n  {program} validate {folder}\n  python -m pytest {folder}\n\n"
            "The test needs a Python that has both Quarterdeck and pytest."
        )
