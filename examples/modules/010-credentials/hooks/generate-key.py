#!/usr/bin/env python3
"""Makes a signing key once. It is saved to the ConfigMap, so it survives a restart."""

import json
import os
import secrets
import sys
from pathlib import Path

if "--config" in sys.argv:
    print(json.dumps({"configVersion": "v1", "beforeHelm": 10}))
elif "signingKey" in json.loads(Path(os.environ["VALUES_PATH"]).read_text())["credentials"]:
    print("There is a key already")
else:
    patch = {"op": "add", "path": "/credentials/signingKey", "value": secrets.token_hex(16)}
    Path(os.environ["CONFIG_VALUES_JSON_PATCH_PATH"]).write_text(json.dumps(patch))
    print("Generated a key")
