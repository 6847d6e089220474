"""A cgroup of the sandbox's own in each hierarchy, which the node then takes for the whole tree."""

import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from project.sandbox import linux
from project.sandbox.directory import write_private

ROOT = Path("/sys/fs/cgroup")
RECORD = Path("cgroups")
PREFIX = "quarterdeck-sandbox-"
REMOVAL_SECONDS = 5


@dataclass(frozen=True)
class Hierarchy:
    mount_point: Path
    kind: str
    options: str
    current: Path  # the cgroup that this process started in


def hierarchies() -> list[Hierarchy]:
    memberships = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    found = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split(" ")
        mounted_root, mount_point, kind, options = fields[3], Path(fields[4]), fields[-3], fields[-1].split(",")
        if kind not in ("cgroup", "cgroup2") or not mount_point.is_relative_to(ROOT):
            continue
        for controllers, path in memberships:
            if (kind == "cgroup2" and not controllers) or controllers.split(",")[0] in options:
                current = mount_point / os.path.relpath(path, mounted_root)
                found[mount_point] = Hierarchy(mount_point, kind, controllers, current)
    return list(found.values())


class Cgroups:
    def __init__(self) -> None:
        self._hierarchies = hierarchies()
        self._unified = [hierarchy.mount_point for hierarchy in self._hierarchies] == [ROOT]
        name = PREFIX + secrets.token_hex(4)
        # Below the caller's cgroup its limits still hold. Version 2 gives no controllers to a group's children
        # while it has processes, so there the top of the tree is the only place.
        self._own = [(ROOT if self._unified else hierarchy.current) / name for hierarchy in self._hierarchies]
        write_private(RECORD, "".join(f"{group}\n" for group in self._own))

    def enter(self) -> None:
        """Call this in a private mount namespace."""
        if self._unified:
            _hand_down_controllers(ROOT)
        for group in self._own:
            group.mkdir()
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if not self._unified and (group / setting).exists():  # starts empty, which admits no process
                    (group / setting).write_text((group.parent / setting).read_text())
            _move_into(group)
        linux.unshare(linux.CLONE_NEWCGROUP)
        if self._unified:
            self._narrow_unified_view()
        else:
            self._narrow_split_view()

    def leave(self) -> None:
        """Call this back in the original namespaces."""
        for hierarchy in self._hierarchies:
            with suppress(OSError):
                _move_into(hierarchy.current)

    def _narrow_unified_view(self) -> None:
        linux.unmount(ROOT)
        linux.mount("cgroup2", ROOT, "cgroup2")
        (ROOT / "keeper").mkdir()
        _move_into(ROOT / "keeper")
        _hand_down_controllers(ROOT)

    def _narrow_split_view(self) -> None:
        aliases = {entry: entry.readlink() for entry in ROOT.iterdir() if entry.is_symlink()}
        linux.unmount(ROOT)
        linux.mount("tmpfs", ROOT, "tmpfs", options="mode=755")
        for hierarchy in self._hierarchies:
            hierarchy.mount_point.mkdir()
            linux.mount(hierarchy.kind, hierarchy.mount_point, hierarchy.kind, options=hierarchy.options)
        for alias, target in aliases.items():
            alias.symlink_to(target)


def remove_recorded(record: Path = RECORD) -> None:
    """Removes the cgroups of the last run, whose processes must have been killed."""
    try:
        groups = [Path(line) for line in record.read_text().splitlines()]
    except FileNotFoundError:
        return
    groups = [group for group in groups if group.is_relative_to(ROOT) and group.name.startswith(PREFIX)]
    deadline = time.monotonic() + REMOVAL_SECONDS
    while groups := [group for group in groups if not _remove_tree(group)]:
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    record.unlink(missing_ok=True)


def _remove_tree(group: Path) -> bool:
    for folder, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):  # busy while a killed process is on its way out
            Path(folder).rmdir()
    return not group.exists()


def _move_into(group: Path) -> None:
    (group / "cgroup.procs").write_text("0")


def _hand_down_controllers(group: Path) -> None:
    enabled = (group / "cgroup.subtree_control").read_text().split()
    for controller in (group / "cgroup.controllers").read_text().split():
        if controller not in enabled:
            with suppress(OSError):  # the kubelet names any that it cannot do without
                (group / "cgroup.subtree_control").write_text(f"+{controller}")
