import shlex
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
        self.stdout.write(f"Wrote {folder}. To check it:\n\n  quarterdeck validate {folder}\n  pytest {folder}")
