from typing import Any

from django.core.management.base import BaseCommand

from project.maintenance import rotation
from project.storage import keys


class Command(BaseCommand):
    help = (
        "Encrypts the database with a new secret key. Quarterdeck must be stopped. With secret.key in the data folder, "
        "it makes the key. Otherwise give the new one in QUARTERDECK_SECRET_KEY, the old in QUARTERDECK_OLD_SECRET_KEY."
    )
    requires_system_checks: list[str] = []

    def handle(self, *args: Any, **options: Any) -> None:
        old, new = map(keys.fingerprint, rotation.rotate())
        if old == new:
            self.stdout.write(f"Nothing to do: the database is encrypted with QUARTERDECK_SECRET_KEY ({new}) already.")
        else:
            self.stdout.write(f"The database is now encrypted with the key {new}. Keep a copy of it.")
            self.stdout.write(f"Earlier backups still need the key {old}.")
