"""`quarterdeck` when installed, `manage.py` in a checkout."""

import os
import sys
from importlib import import_module

from project.common.errors import Problem


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "project.settings"
    # Without this, setting a process title overwrites the environment that `ps` and /proc show.
    os.environ["SPT_NOENV"] = "1"
    from django.core.management import execute_from_command_line

    try:
        import_module("project.settings")
        execute_from_command_line()
    except Problem as problem:
        sys.exit(f"Error: {problem}")
