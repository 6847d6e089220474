"""The one secret from which the signing, encryption and masking keys are derived."""

import base64
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet
from django.conf import settings

from project.common.errors import Invalid
from project.common.masking import Masker, boundary
from project.storage import files

FINGERPRINT_LENGTH = 12


def stored_secret(path: Path) -> str:
    """Reads the key file. The first process to ask creates it, whole or not at all."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())  # or a power cut could keep the database and lose its key
            path.hardlink_to(draft.name)
            files.flush(path.parent)
    with suppress(UnicodeDecodeError):
        if secret := path.read_text().strip():
            return secret
    raise Invalid(f"The key file {path} is empty or damaged. Restore it, or set QUARTERDECK_SECRET_KEY.")


def derive(purpose: str, secret: str = "") -> bytes:
    return hmac.digest((secret or settings.SECRET_KEY).encode(), f"quarterdeck.{purpose}".encode(), "sha256")


def cipher(purpose: str, secret: str = "") -> Fernet:
    return Fernet(base64.urlsafe_b64encode(derive(purpose, secret)))


def check(secret: str) -> str:
    """What the database keeps, to tell a wrong key from damaged data."""
    return derive("check", secret).hex()


def fingerprint(secret: str) -> str:
    """Names a key in messages and backups."""
    return check(secret)[:FINGERPRINT_LENGTH]


def others() -> list[str]:
    """Keys that only `backup`, `restore` and `rotate_key` try: earlier ones, and that of an interrupted rotation."""
    stored = [path.read_text(errors="replace").strip() for path in sorted(settings.DATA_DIR.glob("secret.key*"))]
    return list(filter(None, [settings.OLD_SECRET_KEY, *stored]))


def next_file() -> Path:
    return Path(settings.DATA_DIR, "secret.key.next")


def promote_next() -> None:
    """The present key stays under another name, for the backups that need it."""
    current = Path(settings.DATA_DIR, "secret.key")
    with suppress(FileExistsError):
        current.with_name(f"secret.key.{fingerprint(stored_secret(current))}").hardlink_to(current)
    files.publish(next_file(), current)


def new_masker(purpose: str = "masking") -> Masker:
    return boundary.consult(Masker(derive(purpose)))


def readers_masker() -> Masker:
    """For what a reader wrote who may be guessing. None of its masks equals that of a real secret."""
    return Masker(derive("masking.reader"))
