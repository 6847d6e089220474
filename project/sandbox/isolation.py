"""Namespaces for a cluster with real pods.

The kernel ends every process of a PID namespace with its first one, and the mounts, interfaces and firewall rules go
with them. That leaves only cgroups to clean up, however the sandbox ends.
"""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from project.sandbox import cgroups, layout, linux
from project.sandbox.supervisor import run

# The sandbox's directory as the node sees it: short enough for socket paths, and free of spaces.
HOME = Path("/run/quarterdeck-sandbox")
# Folders where the node's programs write whatever they are told, and the entries in them that must not be the host's.
SHADOWED = {
    Path("/run"): {HOME.name, "containerd", "runc", "netns", "cni", "nri", "mount", "systemd", "dbus"},
    Path("/var/lib"): {"kubelet", "cni", "containerd"},
    Path("/var/log"): {"containers", "pods"},
}
# The kubelet sets these for the whole machine unless it reads these values.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def run_as_first_process(work: Callable[[], None]) -> None:
    """Forks into a new PID namespace, and waits until nothing in it is left."""
    linux.unshare(linux.CLONE_NEWPID)
    if child := os.fork():
        os.waitpid(child, 0)
        cgroups.remove_recorded()  # in case the child was killed before it could
        return
    try:
        work()
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(0)


@contextmanager
def private_machine() -> Iterator[None]:
    """Gives the first process of a PID namespace its own mounts, cgroups and network."""
    if os.getpid() != 1:
        raise RuntimeError("Leaving would kill processes that are not the sandbox's.")
    directory = os.open(".", os.O_PATH)
    host_namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("cgroup", "mnt")]
    groups = cgroups.Cgroups()
    try:
        linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWNET)
        linux.mount("none", "/", flags=linux.MS_REC | linux.MS_SLAVE)  # from here on, no mount reaches the host
        groups.enter()
        _arrange_mounts()
        _arrange_network()
        yield
    finally:
        _kill_the_rest()
        for namespace in host_namespaces:
            linux.join_namespace(namespace)
        os.fchdir(directory)
        groups.leave()
        cgroups.remove_recorded()


def _arrange_mounts() -> None:
    linux.mount("proc", "/proc", "proc")
    for folder, hidden in SHADOWED.items():
        _shadow(folder, hidden)
    HOME.mkdir()
    linux.mount(".", HOME, flags=linux.MS_BIND)
    os.chdir(HOME)
    for name, value in KUBELET_SYSCTLS.items():
        if (setting := Path("/proc/sys", name)).exists():
            stand_in = layout.SCRATCH / setting.name
            stand_in.write_text(f"{value}\n")
            linux.mount(stand_in, setting, flags=linux.MS_BIND)
    linux.mount("none", "/", flags=linux.MS_REC | linux.MS_SHARED)  # volumes must propagate into containers


def _shadow(folder: Path, hidden: set[str]) -> None:
    """Makes new entries of the folder go to memory. Its other subfolders stay, as Python itself may be in one."""
    descriptor = os.open(folder, os.O_PATH)
    linux.mount("tmpfs", folder, "tmpfs", options="mode=755")
    for entry in Path(f"/proc/self/fd/{descriptor}").iterdir():
        if entry.name in hidden:
            continue
        if entry.is_symlink():
            (folder / entry.name).symlink_to(entry.readlink())
        elif entry.is_dir():
            (folder / entry.name).mkdir()
            linux.mount(entry, folder / entry.name, flags=linux.MS_BIND | linux.MS_REC)
    os.close(descriptor)


def _arrange_network() -> None:
    """One interface that leads nowhere. Service addresses need a route before kube-proxy's rules see them."""
    run("ip", "link", "add", "node0", "type", "veth", "peer", "name", "node1")
    run("ip", "address", "add", f"{layout.NODE_ADDRESS}/32", "dev", "node0")
    for interface in ("lo", "node0", "node1"):
        run("ip", "link", "set", interface, "up")
    run("ip", "route", "add", str(layout.SERVICE_NETWORK), "dev", "node0")


def _kill_the_rest() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)  # everything else in this PID namespace
    with suppress(ChildProcessError):
        while True:
            os.wait()
