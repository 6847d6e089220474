"""Which kind of folder was named: a modules root, the folder above one, or a single module."""

from dataclasses import dataclass
from pathlib import Path

from modules_app.folders import discovery
from modules_app.folders.oversights import MODULE_FILES, MODULE_FOLDERS, NUMBERED


@dataclass(frozen=True)
class Layout:
    root: Path | None
    global_hooks: Path | None = None
    only: Path | None = None  # the one module to check

    @classmethod
    def of(cls, folder: Path) -> "Layout":
        if any((folder / name).is_file() for name in MODULE_FILES):
            return cls(folder.parent, only=folder)
        root, global_hooks = (path if path.is_dir() else None for path in (folder / "modules", folder / "global-hooks"))
        if root or global_hooks:
            return cls(root, global_hooks)
        below = [path.name for path in discovery.module_folders(folder)]
        has_parts = any(name in MODULE_FOLDERS for name in below) or (NUMBERED.match(folder.name) and not below)
        if has_parts and not any(map(NUMBERED.match, below)):
            return cls(folder.parent, only=folder)
        return cls(folder)
