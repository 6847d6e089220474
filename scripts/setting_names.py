"""Rewrites the names of ClickHouse's settings from the installed chdb. Run it after changing chdb's version."""

import json
import os
from pathlib import Path

TARGET = Path(__file__).resolve().parents[1] / "releases_app/installations/desired/config/setting_names.json"
QUERIES = {
    "query": "SELECT name FROM system.settings",
    "obsolete": "SELECT name FROM system.settings WHERE is_obsolete",
    "server": "SELECT replaceAll(name, '.', '/') FROM system.server_settings",
    "merge_tree": "SELECT name FROM system.merge_tree_settings",
    "quota": "SELECT substring(name, 5) FROM system.columns WHERE table = 'quota_limits' AND name LIKE 'max%'",
}

if __name__ == "__main__":
    import chdb  # a test reads QUERIES, and must not load the engine

    names = {kind: sorted(chdb.query(query, "TSV").bytes().decode().split()) for kind, query in QUERIES.items()}
    TARGET.write_text(json.dumps(names, indent=0) + "\n")
    os._exit(0)  # the library hangs on an ordinary exit
