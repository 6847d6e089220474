"""What Quarterdeck's own user may do."""

from releases_app.installations.desired.config.built_in import CURRENT, Version
from releases_app.installations.desired.manifest.model import Setting

GRANTS = "grants/query"
# A server refuses a user who has one of these beside `grants`.
INSTEAD_OF_GRANTS = (
    "access_management",
    "allow_databases",
    "allow_dictionaries",
    "named_collection_admin",
    "named_collection_control",
    "show_named_collections_secrets",
)

_GRANTS_SINCE: Version = (23, 5)
_SQL_SECURITY_SINCE: Version = (24, 3)
# A server does not start with a right that it does not know, and a tag need not tell its version. So these name only
# what 23.5 knows. What later versions ask for to copy a table, such as TABLE ENGINE and SET DEFINER, is left over.
_UNNEEDED = (
    "ACCESS MANAGEMENT",
    "ALTER",
    "BACKUP",
    "CLUSTER",
    "CREATE",
    "DROP",
    "INTROSPECTION",
    "KILL QUERY",
    "KILL TRANSACTION",
    "MOVE PARTITION BETWEEN SHARDS",
    "OPTIMIZE",
    "SYSTEM",
    "TRUNCATE",
    "UNDROP TABLE",
)
_UNNEEDED_ON_COLLECTIONS = (
    "ALTER NAMED COLLECTION",
    "CREATE NAMED COLLECTION",
    "DROP NAMED COLLECTION",
    "SHOW NAMED COLLECTIONS",
    "SHOW NAMED COLLECTIONS SECRETS",
)
_NEEDED = (
    *("CREATE DATABASE", "CREATE DICTIONARY", "CREATE FUNCTION", "CREATE TABLE", "CREATE VIEW"),
    *("DROP DATABASE", "DROP DICTIONARY", "DROP TABLE", "DROP VIEW"),
    *("SYSTEM DROP DNS CACHE", "SYSTEM DROP REPLICA", "SYSTEM RELOAD CONFIG"),
    "SHOW USERS",  # a plan asks where a view's definer is kept
)


def allows_security_none(version: Version) -> bool:
    return _SQL_SECURITY_SINCE <= version < CURRENT


def of_operator(version: Version) -> dict[str, Setting]:
    """An older server takes no list of rights. There a user has all but those that manage access."""
    if version < _GRANTS_SINCE:
        return {}
    needed = (*_NEEDED, *["ALLOW SQL SECURITY NONE"] * allows_security_none(version))
    return {
        GRANTS: (
            "GRANT ALL ON *.*",
            f"REVOKE {', '.join(_UNNEEDED)} ON *.*",
            f"REVOKE {', '.join(_UNNEEDED_ON_COLLECTIONS)} ON *",
            f"GRANT {', '.join(needed)} ON *.*",
        )
    }
