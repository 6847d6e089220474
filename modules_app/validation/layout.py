"""Which kind of folder was named: a modules root, the folder above one, or a single module."""

import re
from dataclasses import dataclass
from pathlib import Path

from modules_app.folders import discovery

_NUMBERED = re.compile(r"[0-9]+-.")
_MODULE_FILES = ("Chart.yaml", "module.yaml", "enabled")
_MODULE_FOLDERS = ("templates", "hooks", "openapi", "crds")


@dataclass(frozen=True)
class Layout:
    root: Path | None
    global_hooks: Path | None = None
    only: Path | None = None  # the one module to check

    @classmethod
    def of(cls, folder: Path) -> "Layout":
        if any((folder / name).is_file() for name in _MODULE_FILES):
            return cls(folder.parent, only=folder)
        root, global_hooks = (path if path.is_dir() else None for path in (folder / "modules", folder / "global-hooks"))
        if root or global_hooks:
            return cls(root, global_hooks)
        below = [path.name for path in discovery.module_folders(folder)]
        has_parts = any(name in _MODULE_FOLDERS for name in below) or (_NUMBERED.match(folder.name) and not below)
        if has_parts and not any(map(_NUMBERED.match, below)):
            return cls(folder.parent, only=folder)
        return cls(folder)
