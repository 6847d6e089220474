"""The backup file: a line of JSON in the clear, then one encrypted line for each batch of rows.

Each encrypted line carries its number and the header's digest, and the last says that it is the last. So a file that
was cut short, reordered or edited is recognised.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import chain
from typing import IO, Any

from cryptography.fernet import InvalidToken
from django.utils.duration import duration_iso_string
from pydantic import AwareDatetime, BaseModel, ValidationError

from project.common.errors import Invalid
from project.storage import keys

FORMAT = 1
_MAGIC = b"quarterdeck-backup "
_MAX_HEADER_BYTES = 1 << 20

Batch = dict[str, Any]  # `model`, `fields` and `rows`


class Header(BaseModel):
    format: int = FORMAT
    version: str
    made_at: AwareDatetime
    key: str  # its fingerprint
    migrations: list[tuple[str, str]]


def write(file: IO[bytes], header: Header, batches: Iterable[Batch], secret: str) -> None:
    first = _MAGIC + header.model_dump_json().encode() + b"\n"
    file.write(first)
    cipher, digest = keys.cipher("backups", secret), hashlib.sha256(first).hexdigest()
    for number, batch in enumerate(chain(batches, [None])):
        content = json.dumps([digest, number, batch], default=_as_text).encode()
        file.write(cipher.encrypt(zlib.compress(content, 1)) + b"\n")


def read_header(file: IO[bytes]) -> Header:
    file.seek(0)
    first = file.readline(_MAX_HEADER_BYTES)
    if not first.startswith(_MAGIC):
        raise Invalid("This is not a Quarterdeck backup.")
    try:
        return Header.model_validate_json(first.removeprefix(_MAGIC))
    except ValidationError:
        raise Invalid("The backup is damaged: its first line cannot be read.") from None


def read_batches(file: IO[bytes], secret: str) -> Iterator[Batch]:
    file.seek(0)
    cipher, digest = keys.cipher("backups", secret), hashlib.sha256(file.readline().rstrip() + b"\n").hexdigest()
    for number, line in enumerate(file):
        try:
            *place, batch = json.loads(zlib.decompress(cipher.decrypt(line.rstrip())))
        except InvalidToken:
            raise Invalid(f"The backup is damaged in line {number + 2}.") from None
        if place != [digest, number]:
            raise Invalid(f"The backup is damaged: line {number + 2} does not belong after those before it.")
        if batch is None:
            return
        yield batch
    raise Invalid("The backup is damaged: its end is missing.")


def _as_text(value: object) -> str:
    """In the form that its field's `to_python` takes."""
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    return duration_iso_string(value) if isinstance(value, timedelta) else str(value)
