from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import connection

from project.accounts import scopes
from project.accounts.roles import COMMAND_LINE, Role
from project.administration import api_tokens
from project.clusters import typed_scopes
from project.common import moments
from project.common.errors import Invalid
from project.storage import schema


class Command(BaseCommand):
    help = "Creates an API token and prints it as the last line."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="what the audit log calls it")
        parser.add_argument("--role", type=str.lower, choices=Role.values, default=Role.VIEWER.value)
        parser.add_argument("--expires", default="", help="a duration such as 90d or 12h, or a date; by default never")
        parser.add_argument("--holder", default="", help="the person who uses it, so that it can be a second person")
        parser.add_argument(
            "--scope", action="append", default=[], help="limits it to CLUSTER/NAMESPACE or CLUSTER/*; may be repeated"
        )

    def handle(self, *args: Any, name: str, role: str, scope: list[str], expires: str, **options: Any) -> None:
        expires_at = moments.ahead(expires, "--expires")
        if not all(each.strip() for each in scope):  # such as an unset variable, which must not lift the limit
            raise Invalid("--scope is empty. Leave it out for a token with no limit.")
        schema.migrate()
        secret = api_tokens.create(
            COMMAND_LINE, name, role, scopes=scope, expires_at=expires_at, holder=options["holder"]
        )
        for warning in typed_scopes.warnings(scopes.parse(scope)):
            self.stderr.write(f"Warning: {warning}")
        self.stdout.write(f"Data folder: {settings.DATA_DIR}")
        if connection.vendor != "sqlite":
            self.stdout.write("Database: the one in DATABASE_URL")
        if expires_at:
            self.stdout.write(f"Expires: {expires_at:%Y-%m-%d %H:%M} UTC")
        self.stdout.write(f"A token named {name} with the {role} role. It is not shown again:\n{secret}")
