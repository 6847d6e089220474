"""What the Dockerfile makes, put together without Docker: from the wheel, and this machine's Python and programs."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

from project.processes import tools
from project.runtime.authorities import SYSTEM_BUNDLE
from project.sandbox.requirements import find_program
from tests.support.cluster import helm_binary
from tests.support.server import REPOSITORY

NAME = "sandbox.test/quarterdeck:0.1.0"
_HOME = Path("/opt/quarterdeck")
_UNUSED = {"test", "idlelib", "tkinter", "ensurepip", "lib2to3", "site-packages", "dist-packages"}


_loaded = set()


def load(cluster, folder):
    """`make image` names the archive of a real build, which then takes this one's place."""
    if cluster in _loaded:
        return
    _loaded.add(cluster)
    if archive := os.environ.get("BUILT_IMAGE"):
        cluster.sandbox.load_archive(Path(archive))
    else:
        cluster.sandbox.load_image(NAME, _assemble(folder), ["quarterdeck"])


def _assemble(folder):
    """Returns the image's root. Files are links where they can be, so none may be changed."""
    root, python = folder / "root", Path(sys.executable).resolve()
    packages = _HOME / f"lib/python{sysconfig.get_python_version()}/site-packages"
    files = {path: path for path in _standard_library()} | {packages / name: path for name, path in _requirements()}
    programs = [python, *(Path(find_program(name)) for name in ("bash", "jq"))]
    extensions = [path for path in files.values() if ".so" in path.suffixes]
    files |= {path: path for path in [*programs, *_system_libraries([*programs, *extensions])]}
    files |= {
        SYSTEM_BUNDLE: SYSTEM_BUNDLE,
        Path("/bin/busybox"): Path(find_program("busybox")),
        Path("/usr/local/bin/helm"): helm_binary(),
        Path("/usr/local/bin/kubectl"): tools.ensure("kubernetes") / "kubectl",
    }
    umask = os.umask(0o022)  # the pod's user is not the files' owner
    try:
        for place, path in files.items():
            _put(path.resolve(), _inside(root, place))
        _install_wheel(folder, root, python, packages)
        for applet in ("sh", "cat", "env", "id", "sleep", "touch"):
            (root / "bin" / applet).symlink_to("busybox")
    finally:
        os.umask(umask)
    return root


def _inside(root, place):
    path = root / Path(place).relative_to("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _put(path, place):
    if path.suffix == ".pyc":  # an image's files are dated 0, and Python would compile them again at every start
        compiled = path.read_bytes()
        place.write_bytes(compiled[:8] + bytes(4) + compiled[12:])
    elif path.stat().st_mode & 0o004 and path.stat().st_dev == place.parent.stat().st_dev and os.geteuid() == 0:
        place.hardlink_to(path)
    else:
        shutil.copy(path, place)
        place.chmod(0o755)


def _standard_library():
    for folder, subfolders, names in os.walk(sysconfig.get_path("stdlib")):
        subfolders[:] = [name for name in subfolders if name not in _UNUSED and not name.startswith("config-")]
        yield from (path for name in names if ".opt-" not in name and (path := Path(folder, name)).exists())


def _requirements():
    locked = set(re.findall(r"^([\w.-]+)==", (REPOSITORY / "requirements.txt").read_text(), re.MULTILINE))
    for name in locked - {"py-rattler"}:  # a quarter of the size, and only fetches Helm
        for file in metadata.files(name):
            if ".." not in file.parts and file.suffix != ".po" and file.locate().exists():
                yield file, Path(file.locate())


def _system_libraries(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    found = {Path(os.path.normpath(path)) for path in re.findall(r"(/\S+) \(0x", listing)}
    return [path for path in found if "site-packages" not in path.parts]


def _install_wheel(folder, root, python, packages):
    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], check=True, cwd=folder, stdout=subprocess.PIPE).stdout

    run("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", REPOSITORY)
    (wheel,) = folder.glob("dist/*.whl")
    run("-m", "pip", "install", "--no-deps", "--no-index", "--target", _inside(root, packages), wheel)
    for package in ("project", "modules_app", "releases_app"):
        for compiled in (_inside(root, packages) / package).rglob("*.pyc"):
            _put(compiled, compiled)
    _inside(root, _HOME / "bin/python").symlink_to(python)
    _inside(root, _HOME / "pyvenv.cfg").write_text(f"home = {python.parent}\n")
    _, script = _inside(root, packages / "bin/quarterdeck").read_text().split("\n", 1)
    command = _inside(root, "/usr/local/bin/quarterdeck")
    command.write_text(f"#!{_HOME}/bin/python\n{script}")
    command.chmod(0o755)
    (root / "shell_lib.sh").write_bytes(run(REPOSITORY / "manage.py", "shell_lib"))
