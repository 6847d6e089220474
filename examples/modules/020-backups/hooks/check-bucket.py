#!/usr/bin/env python3
"""Looks the bucket up before the chart is applied. Name any other bucket in the ConfigMap to see a hook fail."""

import json
import os
import sys
from pathlib import Path

REGIONS = {"harbour-backups": "eu-north", "harbour-archive": "eu-west"}

if "--config" in sys.argv:
    print(json.dumps({"configVersion": "v1", "beforeHelm": 10}))
    sys.exit()

bucket = json.loads(Path(os.environ["VALUES_PATH"]).read_text())["backups"]["bucket"]
print(f"Looking for the bucket {bucket}")
if bucket not in REGIONS:
    sys.exit(f"The bucket {bucket} does not exist. These do: {', '.join(REGIONS)}")
patch = {"op": "add", "path": "/backups/internal", "value": {"endpoint": f"{REGIONS[bucket]}/{bucket}"}}
Path(os.environ["VALUES_JSON_PATCH_PATH"]).write_text(json.dumps(patch))
