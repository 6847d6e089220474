import json
import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from modules_app.validation import tree
from modules_app.validation.report import ERROR


def _path(text: str) -> Path:
    """A link keeps its own name, which may be a module's."""
    return Path(os.path.normpath(Path(text).absolute()))


class Command(BaseCommand):
    help = "Checks a module tree with no cluster. It runs every hook with --config, and exits with 1 on errors."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder", metavar="DIR", type=_path, help="a modules root, a folder with modules/ in it, or one module"
        )
        parser.add_argument("--config-map", metavar="FILE", type=_path, help="a manifest of the ConfigMap")
        parser.add_argument("--global-hooks", metavar="DIR", type=_path, help="by default DIR/global-hooks")
        parser.add_argument("--shell-hooks", metavar="DIR", type=_path, help="a folder of shell-operator hooks")
        parser.add_argument("--format", type=str.lower, choices=("text", "json"), default="text")

    def handle(self, *args: Any, **options: Any) -> None:
        report = tree.validate(
            tree.Options(
                **{name: options[name] for name in ("folder", "config_map", "global_hooks", "shell_hooks")},
                namespace=settings.MODULES_NAMESPACE or "default",
                config_map_name=settings.MODULES_CONFIG_MAP,
                unnumbered_order=settings.UNNUMBERED_MODULES_ORDER,
                skipped_crd_prefixes=settings.CRD_SKIPPED_PREFIXES,
            )
        )
        text = json.dumps(report.as_json(), indent=2) if options["format"] == "json" else report.as_text()
        self.stdout.write(text.encode(errors="backslashreplace").decode())  # a file's name need not be UTF-8
        if report.count(ERROR):
            sys.exit(1)
