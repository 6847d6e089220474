"""Images of ClickHouse and ZooKeeper, made from the Debian packages that this machine has installed."""

import fcntl
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from project.common.errors import Unavailable
from project.common.trees import digest
from project.processes import tools
from project.sandbox import images
from project.sandbox.requirements import find_program

CLICKHOUSE = "sandbox.test/clickhouse-server:18.16.1"
ZOOKEEPER = "sandbox.test/zookeeper:3"

OWN_FILES = Path(__file__).parent / "image_files"
SERVER = Path("/usr/sbin/clickhouse-server")
CLIENT = Path("/usr/bin/clickhouse-client")
JARS = [
    Path(f"/usr/share/java/{name}.jar")
    for name in (
        "zookeeper",
        "zookeeper-jute",
        "commons-io",
        "metrics-core",
        "slf4j-api",
        "slf4j-simple",
        "snappy-java",
    )
]
JAVA_LIBRARIES = ("java", "jimage", "jli", "jsvml", "management", "management_ext", "net", "nio", "extnet", "zip")


@dataclass(frozen=True)
class _Recipe:
    image: str
    folder: str  # in OWN_FILES
    files: Mapping[Path, Path]  # where each is in the image, and on this machine
    writable: tuple[str, ...]


def missing() -> str | None:
    """Why the images cannot be made on this machine, or None if they can."""
    present = {
        "clickhouse-server": SERVER.exists(),
        "clickhouse-client": CLIENT.exists(),
        "libzookeeper-java": all(jar.exists() for jar in JARS),
        "default-jre-headless": java_home(),
    }
    if packages := " ".join(package for package, is_present in present.items() if not is_present):
        return f"ClickHouse in the sandbox needs Debian's packages (apt-get install {packages})."
    return None


def java_home() -> Path | None:
    return next((java.parents[1] for java in sorted(Path("/usr/lib/jvm").glob("java-*-openjdk-*/bin/java"))), None)


def archives() -> list[Path]:
    """Kept beside the fetched tools, and made again only when a file in them has changed."""
    if reason := missing():
        raise Unavailable(reason)
    try:
        return [_archive(_zookeeper()), _archive(_clickhouse())]
    except (OSError, subprocess.SubprocessError) as error:
        raise Unavailable(f"Cannot make the images of ClickHouse and ZooKeeper: {error}") from error


def _clickhouse() -> _Recipe:
    zones = Path("/usr/share/zoneinfo")
    wanted = [SERVER, CLIENT, *_libraries_of([SERVER, CLIENT]), *zones.glob("UTC"), *zones.glob("[A-Z]*/*")]
    files = {path: path for path in wanted if path.is_file()} | {Path("/etc/localtime"): zones / "UTC"}
    mounted = (f"etc/clickhouse-server/{name}.d" for name in ("config", "users", "conf"))
    return _Recipe(CLICKHOUSE, "clickhouse", files, ("var/lib/clickhouse", "var/log/clickhouse-server", *mounted))


def _zookeeper() -> _Recipe:
    home = Path(str(java_home()))
    programs = [home / "bin/java", home / "lib/server/libjvm.so"]
    programs += [library for name in JAVA_LIBRARIES if (library := home / f"lib/lib{name}.so").exists()]
    data = ("lib/modules", "lib/jvm.cfg", "lib/tzdb.dat", "lib/server/classes.jsa", "conf/security/java.security")
    runtime = [*programs, *(home / name for name in data if (home / name).exists())]
    files = {Path("/opt/java") / path.relative_to(home): path for path in runtime}
    files |= {path: path for path in [*JARS, *_libraries_of(programs)] if not path.is_relative_to(home)}
    return _Recipe(ZOOKEEPER, "zookeeper", files, ("data",))


def _libraries_of(programs: Iterable[Path]) -> list[Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True, timeout=60).stdout
    return sorted({Path(found) for found in re.findall(r"(/\S+) \(0x", listing)})


def _archive(recipe: _Recipe) -> Path:
    own = OWN_FILES / recipe.folder
    files = {**recipe.files, Path("/bin/busybox"): Path(str(find_program("busybox")))}
    installed = sorted((str(place), path.stat().st_size, path.stat().st_mtime) for place, path in files.items())
    written = [(str(path.relative_to(own)), path.read_text()) for path in sorted(own.rglob("*")) if path.is_file()]
    cache = tools.cache_folder() / "images"
    archive = cache / f"{recipe.folder}-{digest(recipe.image, recipe.writable, installed, written)[:12]}.tar"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{recipe.folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                rootfs, unfinished = Path(scratch, "rootfs"), Path(scratch, "image.tar")
                _lay_out(rootfs, own, files, recipe.writable)
                images.write_archive(unfinished, rootfs, {recipe.image: ["/entrypoint.sh"]})
                unfinished.rename(archive)
    return archive


def _lay_out(rootfs: Path, own: Path, files: Mapping[Path, Path], writable: Iterable[str]) -> None:
    shutil.copytree(own, rootfs)
    for place, path in files.items():
        copy = rootfs / place.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    applets = subprocess.run([rootfs / "bin/busybox", "--list"], capture_output=True, text=True, check=True).stdout
    for applet in set(applets.split()) - {"busybox"}:
        (rootfs / "bin" / applet).symlink_to("busybox")
    (rootfs / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nclickhouse:x:101:101::/:/bin/sh\n")
    for entry in rootfs.rglob("*"):  # whatever the umask was, a pod may run as any user
        entry.chmod(0o755)
    for folder in ("tmp", *writable):
        (rootfs / folder).mkdir(parents=True, exist_ok=True)
        (rootfs / folder).chmod(0o777)
