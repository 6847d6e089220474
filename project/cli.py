"""`quarterdeck` when installed, `manage.py` in a checkout."""

import gc
import os
import sys
from importlib import import_module

from project.common.errors import Problem
from project.common.version import version

USAGE = """\
Usage: quarterdeck COMMAND [OPTIONS]

  serve           Run the dashboard and the controller
  ctl             Drive a running Quarterdeck, for example from CI
  token           Create an API token
  changepassword  Set a person's password
  backup          Write an encrypted backup of the database
  restore         Put a backup in the place of the database
  rotate_key      Encrypt the database with a new secret key
  new-module      Write a working module to start from
  validate        Check a module tree, with no cluster
  shell_lib       Print the shell library for hooks

`quarterdeck COMMAND --help` lists a command's options, and `quarterdeck --version` prints the version."""

# These run in CI and in image builds, where there may be nowhere to write.
_STATELESS = ("new-module", "validate", "shell_lib")


def _require_system_calls() -> None:
    """Helm, hooks and credentials all go through these. A Python built for an old C library lacks them."""
    if missing := [f"os.{name}" for name in ("memfd_create", "pidfd_open") if not hasattr(os, name)]:
        sys.exit(
            f"Error: This Python ({sys.executable}) was built without {' and '.join(missing)}, which Quarterdeck "
            "needs to run Helm and hooks. conda-forge's builds are like that. Use your Linux distribution's Python."
        )


def _for_django(arguments: list[str]) -> list[str]:
    """It finds a command by the name of a Python module, which cannot hold a dash."""
    place = 1 if arguments[0] == "help" else 0
    return ["new_module" if (at, word) == (place, "new-module") else word for at, word in enumerate(arguments)]


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(USAGE)
        return
    gc.set_threshold(20_000)  # at the default of 700, collecting takes a sixth of the time to start
    if arguments[0] == "ctl":  # a client, which needs no settings and has a --version of its own
        from project.ctl import main as ctl

        sys.exit(ctl.run(arguments[1:]))
    if arguments == ["version"] or "--version" in arguments:
        print(f"Quarterdeck {version()}")
        return
    if arguments[0] in ("serve", "validate"):
        _require_system_calls()
    os.environ["DJANGO_SETTINGS_MODULE"] = "project.settings"
    # Without this, setting a process title overwrites the environment that `ps` and /proc show.
    os.environ["SPT_NOENV"] = "1"
    if arguments[0] in _STATELESS or arguments[0] == "help":
        os.environ["QUARTERDECK_STATELESS"] = "true"
        os.environ.pop("DATABASE_URL", None)
    from django.core.management import execute_from_command_line

    try:
        import_module("project.settings")
        execute_from_command_line([sys.argv[0], *_for_django(arguments)])
    except Problem as problem:
        sys.exit(f"Error: {problem}")
