"""The committed data of the release, and a way into its encrypted columns that needs none of today's code."""

import base64
import hmac
import sqlite3
from contextlib import closing
from pathlib import Path

from cryptography.fernet import Fernet

from tests.released.release import COMMIT

FOLDER = Path(__file__).with_name(COMMIT)
DATABASE = "quarterdeck.sqlite3"
SETTINGS = {"QUARTERDECK_CONTROLLERS": "installations", "QUARTERDECK_CLICKHOUSE_SQL": "off"}
# What is in the fixture opens nothing: all that it was for ended with the script that made it.
NOTIFICATION_KEY = "a-throw-away-signing-key"


def map_texts(data, change):
    """Passes every text in a data folder's database through `change`, decrypted."""
    key = hmac.digest((data / "secret.key").read_bytes().strip(), b"quarterdeck.columns", "sha256")
    cipher = Fernet(base64.urlsafe_b64encode(key))

    def changed(cell):
        if not cell.startswith("gAAAAA"):
            return change(cell)
        text = cipher.decrypt(cell).decode()
        return cell if (new := change(text)) == text else cipher.encrypt(new.encode()).decode()

    with closing(sqlite3.connect(data / DATABASE)) as database, database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for _, column, *_ in database.execute(f'PRAGMA table_info("{table}")').fetchall():
                cells = f'SELECT rowid, "{column}" FROM "{table}" WHERE typeof("{column}") = \'text\''
                for row, cell in database.execute(cells).fetchall():
                    if (new := changed(cell)) != cell:
                        database.execute(f'UPDATE "{table}" SET "{column}" = ? WHERE rowid = ?', (new, row))
