"""What a machine needs to run real pods."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

# With the Debian package that has each.
PROGRAMS = {
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "runc": "runc",
    "iptables": "iptables",
    "ip": "iproute2",
    "mount": "mount",
    "unshare": "util-linux",
    "busybox": "busybox-static",
}
NETWORK_PLUGINS = ("ptp", "host-local", "loopback")
NETWORK_PLUGIN_FOLDERS = ("/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin")
ELF_INTERPRETER_SEGMENT = 3


def search_path() -> str:
    """Services and `su` often leave the administrator's folders out of PATH."""
    return os.pathsep.join([*map(os.path.abspath, os.get_exec_path()), "/usr/local/sbin", "/usr/sbin", "/sbin"])


def find_program(name: str) -> Path | None:
    found = shutil.which(name, path=search_path())
    return Path(found) if found else None


def network_plugin_folder() -> Path | None:
    folders = map(Path, NETWORK_PLUGIN_FOLDERS)
    return next((folder for folder in folders if all((folder / name).exists() for name in NETWORK_PLUGINS)), None)


def missing_for_real_pods() -> str | None:
    """Why real pods cannot run on this machine, or None if they can."""
    if os.geteuid() != 0:
        return "Real pods need root."
    missing = {name: package for name, package in PROGRAMS.items() if not find_program(name)}
    if not network_plugin_folder():
        missing["the CNI plugins"] = "containernetworking-plugins"
    if (busybox := find_program("busybox")) and _needs_libraries(busybox):
        missing["a statically linked busybox"] = "busybox-static"
    if missing:
        packages = " ".join(dict.fromkeys(missing.values()))
        return f"Real pods need {', '.join(missing)} (on Debian: apt-get install {packages})."
    probe = subprocess.run(
        ["unshare", "--mount", "--net", "--pid", "--cgroup", "--fork", "--mount-proc", "true"],
        env={"PATH": search_path()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if probe.returncode:
        return f"Real pods need namespaces, which are not permitted here ({probe.stderr.strip()})."
    return None


def _needs_libraries(program: Path) -> bool:
    """Reads a 64-bit ELF file's segment table. Any other file is left for the first container to judge."""
    content = program.read_bytes()
    if not content.startswith(b"\x7fELF\x02"):
        return False
    table, entry_size, entries = struct.unpack_from("=Q14xHH", content, 32)
    kinds = (struct.unpack_from("=I", content, table + index * entry_size)[0] for index in range(entries))
    return ELF_INTERPRETER_SEGMENT in kinds
