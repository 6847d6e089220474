"""What loads without an error and yet does nothing: hooks that never run, and folders that hold no module."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from modules_app.folders import files

NUMBERED = re.compile(r"[0-9]+-.")
MODULE_FILES = ("Chart.yaml", "module.yaml", "enabled")
MODULE_FOLDERS = ("templates", "hooks", "openapi", "crds")

_HEAD_BYTES = 64 << 10
_NOT_GO_HOOKS = {"vendor", "testdata"}


def idle_hooks(folder: Path, named_from: Path) -> dict[Path, str]:
    """A sentence for each file in a hooks folder that is meant as a hook and is never run."""
    hooks, found = set(files.hooks_in(folder)), {}
    ported = {_bare_name(path) for path in hooks if path.suffix != ".go"}
    paths = list(files.walk(folder, files.may_hold_hooks))
    sdk_sources = {path.parent for path in paths if path.name == "go.mod" and _is_for_module_sdk(path)}
    for path in paths:
        name = path.relative_to(named_from)
        if path.name.startswith("."):
            continue
        if path.name == "go.mod" and path.parent in sdk_sources and all(hook.suffix for hook in hooks):
            advice = "Build them into an executable without an extension, in the hooks folder."
            found[path] = f"{name.parent} holds the source of module-sdk hooks, which never runs as it is. {advice}"
        elif path.suffix == ".go":
            is_support = path.name.endswith("_test.go") or _NOT_GO_HOOKS.intersection(path.relative_to(folder).parts)
            if not is_support and sdk_sources.isdisjoint(path.parents) and _bare_name(path) not in ported:
                found[path] = (
                    f"{name} is a Go hook, so it never runs. Put a Python or shell hook of that name beside it."
                )
        elif path not in hooks and _lacks_its_mode(path):
            advice = "Use chmod +x, or move it into a `lib` folder."
            found[path] = f"{name} looks like a hook but is not executable, so it never runs. {advice}"
    return found


def _is_for_module_sdk(go_mod: Path) -> bool:
    """Hooks that are linked into addon-operator use the SDK's types too."""
    with suppress(OSError):
        return b"github.com/deckhouse/module-sdk" in (text := head(go_mod)) and b"flant/addon-operator" not in text
    return False


def _bare_name(path: Path) -> Path:
    return path.parent / path.stem.replace("-", "_")


def _lacks_its_mode(path: Path) -> bool:
    with suppress(OSError):  # it does not run either way, so it must not stop its module
        start = head(path).removeprefix(b"\xef\xbb\xbf")
        is_program = start.startswith((b"#!", b"\x7fELF")) and ".so" not in path.suffixes
        is_hook = is_program or (path.suffix in ("", ".sh", ".py") and b"configVersion" in start)
        return is_hook and not files.is_executable(path)
    return False


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def about_root(root: Path, folders: Sequence[Path]) -> str:
    """Why a modules root with these folders in it gives no module, or none that was meant. Empty if it is sound."""
    names = [folder.name for folder in folders]
    if not any(map(NUMBERED.match, names)):
        parts = [name for name in _names_in(root) if name in (*MODULE_FILES, *MODULE_FOLDERS)]
        if parts and not any(_is_module(folder) for folder in folders if folder.name not in MODULE_FOLDERS):
            return f"No module was found in {root}: it has `{parts[0]}`, so it is a module itself. Name {root.parent}."
        # Global hooks have `hooks` and `openapi`, as a module does.
        if not any(_is_module(folder) for folder in folders if folder.name != "global-hooks"):
            roots = [folder for folder in folders if folder.name == "modules" or _holds_modules(folder)]
            if roots:
                return f"No module was found in {root}, but there are some further down. Name {roots[0]}."
    return "" if folders else f"No module was found in {root}. Each module is a folder in it, such as 010-web."


def about_module(folder: Path) -> str:
    if _is_module(folder) or "values.yaml" in _names_in(folder):
        return ""
    hint = " There are modules inside it, where none is looked for." if _holds_modules(folder) else ""
    return f"{folder.name} counts as a module, but has no chart, hook, CRD, schema or values.{hint}"


def is_meant_as_module(folder: Path) -> bool:
    """A repository has other folders too, such as `docs`."""
    return bool(NUMBERED.match(folder.name)) or (folder.name != "global-hooks" and _is_module(folder))


def _is_module(folder: Path) -> bool:
    return any(name in (*MODULE_FILES, *MODULE_FOLDERS) for name in _names_in(folder))


def _holds_modules(folder: Path) -> bool:
    return any(name == "modules" or _is_module(folder / name) for name in _names_in(folder))


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    return []
