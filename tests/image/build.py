"""Builds the Dockerfile with buildah, on a base from debootstrap, so that no image is pulled.

`python -m tests.image.build ARCHIVE`. The base and the layers are kept in a store of their own.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from project.processes import tools
from tests.deploy.image import NAME
from tests.image import machine

CACHE = tools.cache_folder().parent / "image"
BUILDAH = ("buildah", f"--root={CACHE / 'store'}", f"--runroot={CACHE / 'run'}")
# What the python:slim images have beyond Debian's minimum.
PACKAGES = "ca-certificates,netbase,python-is-python3,python3,python3-venv,tzdata"


def build(archive: Path) -> None:
    if missing := [name for name in ("buildah", "debootstrap") if not shutil.which(name)]:
        sys.exit(f"Building the image needs: apt-get install {' '.join(missing)}")
    if os.geteuid() != 0:
        sys.exit("debootstrap and the sandbox's real pods need root.")
    os.umask(0o022)
    CACHE.mkdir(parents=True, exist_ok=True)
    base = _base()
    with tempfile.TemporaryDirectory() as folder:
        mounts = []
        for place, text in machine.package_settings().items():
            (file := Path(folder, Path(place).name)).write_text(text)
            mounts.append(f"--volume={file}:{place}:ro")
        arguments = [f"--build-arg=PYTHON_IMAGE={base}", "--build-arg=CONDA_CHANNEL_ALIAS", *mounts]
        options = ["--layers", "--pull-never", "--network=host", f"--tag={NAME}"]
        _run(*BUILDAH, "build", *options, *arguments, Path(__file__).parents[2])
    archive.parent.mkdir(parents=True, exist_ok=True)
    archive.unlink(missing_ok=True)
    _run(*BUILDAH, "push", "--quiet", NAME, f"docker-archive:{archive}:{NAME}")


def _base() -> str:
    """Debian with Python and this machine's authorities, as a company's base image has its own."""
    source, trusted = machine.debian_sources()[0], machine.authorities()
    digest = hashlib.sha256(repr((source.suite, PACKAGES, sorted(trusted))).encode()).hexdigest()[:12]
    name = f"localhost/quarterdeck-base:{source.suite}-{digest}"
    if subprocess.run([*BUILDAH, "inspect", "--type=image", name], capture_output=True, check=False).returncode == 0:
        return name
    root = _bootstrapped(source)
    for number, authority in enumerate(sorted(trusted - machine.authorities(root / machine.AUTHORITIES[1:]))):
        (root / f"usr/local/share/ca-certificates/machine-{number}.crt").write_text(f"{authority}\n")
    _run("chroot", root, "/bin/sh", "-c", "update-ca-certificates && apt-get clean && rm -r /var/lib/apt/lists/*")
    for compiled in list((root / "usr/lib").rglob("__pycache__")):  # python:slim has none
        shutil.rmtree(compiled)
    for copied in ("etc/apt/sources.list", "etc/hostname", "etc/resolv.conf"):
        (root / copied).write_text("")
    container = subprocess.check_output([*BUILDAH, "from", "scratch"], text=True).strip()
    _run(*BUILDAH, "add", "--quiet", container, root, "/")
    _run(*BUILDAH, "config", "--env=PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    _run(*BUILDAH, "commit", "--quiet", "--rm", container, name)
    shutil.rmtree(root)
    return name


def _bootstrapped(source: machine.Source) -> Path:
    root = CACHE / "bootstrap"
    shutil.rmtree(root, ignore_errors=True)
    # In a mount namespace, so that an interrupted run leaves no /proc or /sys mounted in the folder.
    options = ["--variant=minbase", f"--include={PACKAGES}"]
    _run("unshare", "--mount", "debootstrap", *options, source.suite, root, source.url)
    return root


def _run(*command: str | Path) -> None:
    if code := subprocess.run(command, env=machine.environment(), check=False).returncode:
        sys.exit(f"{command[0]} ended with code {code}.")


if __name__ == "__main__":
    build(Path(sys.argv[1]).absolute())
