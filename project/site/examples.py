"""Sets the sandbox up with the examples, the way a team would have set up its own cluster."""

import logging
import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import connection

from modules_app.sources import setting as module_sources
from project.accounts import tokens
from project.accounts.roles import COMMAND_LINE, Role
from project.administration import api_tokens
from project.clusters import access
from project.clusters.models import DEFAULT
from project.common import scratch
from project.common.errors import Conflict, Invalid, Problem
from project.processes import children, tools
from project.sandbox import package_images
from project.sandbox.cluster import Sandbox
from releases_app.charts import uploads

log = logging.getLogger(__name__)

NAMESPACE = "quarterdeck"
INSTALLATIONS = "installations"
SOURCE = "harbour"
SETUP_SCRIPT = "setup.sh"
SETUP_TIMEOUT = 120


def load(folder: Path) -> None:
    folder = folder.absolute()
    if not (folder / "modules").is_dir():
        raise Invalid(f"--examples takes a folder with `modules` inside, and {folder} has none.")
    settings.MODULES_DIR, settings.MODULES_NAMESPACE = str(folder / "modules"), NAMESPACE
    settings.GLOBAL_HOOKS_DIR = str(hooks) if (hooks := folder / "global-hooks").is_dir() else ""
    os.environ["PATH"] = os.pathsep.join([*_tool_folders(), os.environ.get("PATH", os.defpath)])
    if not (folder / SETUP_SCRIPT).is_file():
        return
    source = settings.DATA_DIR / f"{SOURCE}.git"
    with scratch.folder() as offered:
        # It may leave chart archives for the catalog in the one, and a Git repository of modules in the other.
        _set_up(folder, CATALOG_DIR=str(offered), SOURCE_DIR=str(source))
        for archive in sorted(offered.glob("*.tgz")):
            with suppress(Conflict):  # from an earlier start
                uploads.add(COMMAND_LINE, archive.read_bytes())
    if source.is_dir() and SOURCE not in module_sources.every():
        settings.MODULE_SOURCES = [*settings.MODULE_SOURCES, f"{SOURCE}={source}"]


def has_installations(folder: Path) -> bool:
    return (folder / INSTALLATIONS / SETUP_SCRIPT).is_file()


def missing_for_installations(sandbox: Sandbox) -> str | None:
    return package_images.missing() if sandbox.real_pods else "ClickHouse needs real pods."


def load_installations(folder: Path, sandbox: Sandbox) -> None:
    """Loading images takes seconds, so this runs once pages are served, and a failure does not end them."""
    try:
        for archive in package_images.archives():
            sandbox.load_archive(archive)
        _set_up(folder.absolute() / INSTALLATIONS)
    except Problem as problem:
        log.error("The example installation is left out: %s", problem)


def _set_up(folder: Path, **variables: str) -> None:
    run(SETUP_SCRIPT, ["sh", SETUP_SCRIPT], folder, {**access.child_environment(DEFAULT), **variables})


def run(name: str, command: list[str], folder: Path, variables: Mapping[str, str]) -> None:
    finished = children.run(
        command,
        name=name,
        permit=children.Unconditional(),
        timeout=SETUP_TIMEOUT,
        env={**children.inherited_environment(), **variables},
        cwd=folder,
    )
    if finished.exit_code:
        raise Problem(f"{name} in {folder} {finished.ending}: {finished.stderr.decode(errors='replace').strip()}")


def program() -> list[str]:
    return [sys.executable, str(Path(sys.argv[0]).absolute())]


def write_shell_file(address: str | None, role: Role) -> Path:
    """Sourcing it points a shell's kubectl, Helm and `quarterdeck` at the sandbox."""
    path: Path = settings.DATA_DIR / "sandbox.env"
    folders = shlex.quote(os.pathsep.join(_tool_folders()))
    data = f"DATABASE_URL= QUARTERDECK_DATA_DIR={shlex.quote(str(settings.DATA_DIR))}"
    lines = [f"export KUBECONFIG={shlex.quote(str(settings.KUBECONFIG))}", f'export PATH={folders}:"$PATH"']
    if address:
        _keep_token(role)
        lines.append(f"export QUARTERDECK_URL={shlex.quote(address)}")
        lines.append(f"export QUARTERDECK_TOKEN_FILE={shlex.quote(str(token_file()))}")
        lines.append("unset QUARTERDECK_TOKEN")  # it would win over the file, and is meant for another server
    if connection.vendor == "sqlite":
        lines.append(f'quarterdeck() {{ {data} {shlex.join(program())} "$@"; }}')
    path.write_text("\n".join([*lines, ""]))
    return path


def token_file() -> Path:
    return Path(settings.DATA_DIR, "sandbox.token")


def _keep_token(role: Role) -> None:
    """The same token from start to start, unless it was revoked or has another role."""
    (path := token_file()).touch(0o600)
    if (token := tokens.find(path.read_text().strip())) and token.role == role:
        return
    if token:
        api_tokens.revoke(COMMAND_LINE, token.id)
    path.write_text(api_tokens.create(COMMAND_LINE, "sandbox", role) + "\n")


def _tool_folders() -> list[str]:
    return [str(folder) for toolset in ("helm", "kubernetes") if (folder := tools.installed(toolset))]
