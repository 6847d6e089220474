"""The one secret from which the signing, encryption and masking keys are derived."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from project.common.errors import Invalid
from project.common.masking import Masker


def stored_secret(path: Path) -> str:
    """Reads the key file. The first process to ask creates it, whole or not at all."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())  # or a power cut could keep the database and lose its key
            path.hardlink_to(draft.name)
    with suppress(UnicodeDecodeError):
        if secret := path.read_text().strip():
            return secret
    raise Invalid(f"The key file {path} is empty or damaged. Restore it, or set QUARTERDECK_SECRET_KEY.")


def derive(purpose: str) -> bytes:
    return hmac.digest(settings.SECRET_KEY.encode(), f"quarterdeck.{purpose}".encode(), "sha256")


def new_masker() -> Masker:
    return Masker(derive("masking"))
