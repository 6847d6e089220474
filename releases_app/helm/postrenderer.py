"""Hands Helm `postrender.apply` as its post-renderer.

The program is this Python itself, and the temporary folder holds only data, so it may be mounted `noexec`.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from project.common import scratch
from releases_app.helm.postrender import Rules

PLUGIN = "quarterdeck"

_SCRIPT = Path(__file__).absolute().with_name("postrender_main.py")
# Helm splits a plugin's command at spaces and then expands variables, so only a variable can carry any path.
_PYTHON_VARIABLE = "QUARTERDECK_POSTRENDER_PYTHON"
_PLUGIN_FILE = {
    "apiVersion": "v1",
    "type": "postrenderer/v1",
    "name": PLUGIN,
    "version": "1.0.0",
    "runtime": "subprocess",
    "runtimeConfig": {"platformCommand": [{"command": f"${{{_PYTHON_VARIABLE}}}"}]},
}


@contextmanager
def attached(rules: Rules, namespace: str, major: int) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The arguments and the environment variables to add to Helm's."""
    with scratch.folder() as folder:
        job = {
            "import_path": [str(Path(entry).absolute()) for entry in sys.path],
            "namespace": namespace,
            "pull_secrets": [asdict(rule) for rule in rules.pull_secrets],
            "labels": dict(rules.labels),
            "env_as_written": list(rules.env_as_written),
            "accounts": dict(rules.accounts),
        }
        (job_file := folder / "job.json").write_text(json.dumps(job))
        # Without -P, the files beside the script would hide modules of the same name.
        arguments = [f"--post-renderer-args={argument}" for argument in ("-P", _SCRIPT, job_file)]
        if major == 3:
            yield [f"--post-renderer={sys.executable}", *arguments], {}
            return
        (plugin := folder / "plugins" / PLUGIN).mkdir(parents=True)
        (plugin / "plugin.yaml").write_text(json.dumps(_PLUGIN_FILE))
        environment = {"HELM_PLUGINS": str(plugin.parent), _PYTHON_VARIABLE: sys.executable}
        yield [f"--post-renderer={PLUGIN}", *arguments], environment
