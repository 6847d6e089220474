from typing import Any

from django.core.management.base import BaseCommand

from modules_app.hooks.process import SHELL_LIB


class Command(BaseCommand):
    help = "Prints the shell library, which hooks expect at /shell_lib.sh."
    requires_system_checks: list[str] = []

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(SHELL_LIB.read_text())
