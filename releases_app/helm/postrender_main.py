"""The program that Helm runs, with a manifest on stdin. `postrenderer.attached` writes the job that it is given."""

import json
import sys
from pathlib import Path


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    sys.path[:] = job["import_path"]  # a checkout is not installed, so this Python would not find it
    from releases_app.helm.postrender import PullSecret, Rules, apply

    secrets = [PullSecret(rule["prefix"], rule["name"], tuple(rule["namespaces"])) for rule in job["pull_secrets"]]
    manifest = sys.stdin.buffer.read().decode(errors="surrogateescape")
    result = apply(manifest, job["namespace"], Rules(secrets, job["labels"], job["env_as_written"], job["accounts"]))
    sys.stdout.buffer.write(result.text.encode(errors="surrogateescape"))


if __name__ == "__main__":
    main(sys.argv[1])
