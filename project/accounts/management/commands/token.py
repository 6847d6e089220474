from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import connection

from project.accounts import tokens
from project.accounts.roles import COMMAND_LINE, Role
from project.storage import schema


class Command(BaseCommand):
    help = "Creates an API token and prints it as the last line."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="what the audit log calls it")
        parser.add_argument("--role", type=str.lower, choices=Role.values, default=Role.VIEWER.value)

    def handle(self, *args: Any, name: str, role: str, **options: Any) -> None:
        schema.migrate()
        secret = tokens.create(COMMAND_LINE, name, role)
        self.stdout.write(f"Data folder: {settings.DATA_DIR}")
        if connection.vendor != "sqlite":
            self.stdout.write("Database: the one in DATABASE_URL")
        self.stdout.write(f"A token named {name} with the {role} role. It is not shown again:\n{secret}")
