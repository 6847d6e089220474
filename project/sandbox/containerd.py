"""The real node's container runtime, with its pod network and built-in images."""

import json
import shutil
from pathlib import Path

from project.sandbox import images, layout, linux, requirements
from project.sandbox.directory import write_private
from project.sandbox.isolation import HOME
from project.sandbox.supervisor import Supervisor, run

BUSYBOX_IMAGE = "sandbox.test/busybox:1"
PAUSE_IMAGE = "sandbox.test/pause:1"
# /run and /var/lib/cni are in memory here, so to containerd each start looks like a reboot.
SOCKET = Path("/run/containerd/containerd.sock")
CTR = ("ctr", f"--address={SOCKET}", "--namespace=k8s.io")


class Containerd:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._snapshotter = "overlayfs" if _supports_overlays() else "native"

    def start(self) -> None:
        self._supervisor.start("containerd", ["containerd", f"--config={self._write_configuration()}"])
        self._supervisor.wait_until("containerd", SOCKET.exists)
        archive = layout.SCRATCH / "built-in.tar"
        images.write_archive(archive, _busybox_rootfs(), {BUSYBOX_IMAGE: [], PAUSE_IMAGE: ["sleep", "2147483647"]})
        self.import_archive(archive)
        self._run_trial_container()

    def import_archive(self, archive: Path) -> None:
        run(*CTR, "images", "import", f"--snapshotter={self._snapshotter}", archive)

    def _run_trial_container(self) -> None:
        """The kubelet reports Ready even on a machine where no container can start."""
        rootfs = HOME / layout.SCRATCH / "busybox"
        trial = ("ctr", f"--address={SOCKET}", "--namespace=trial")
        if run(*trial, "containers", "list", "--quiet").strip():  # a crash interrupted the last one
            run(*trial, "containers", "delete", "trial")
        run(*trial, "run", "--rm", "--rootfs", rootfs, "trial", "/bin/true")

    def _write_configuration(self) -> Path:
        network_folder = HOME / layout.CONFIG / "cni"
        network_folder.mkdir(exist_ok=True)
        # Routed links rather than a bridge, which would need br_netfilter for Services to work.
        addresses = {"type": "host-local", "subnet": str(layout.POD_NETWORK), "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
        write_private(network_folder / "pods.conflist", json.dumps(network))
        settings = f"""\
version = 2
root = "{HOME}/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "/run/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
# Loading a profile would change the host, and lowering a score takes a capability that root may lack.
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "{self._snapshotter}"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{requirements.network_plugin_folder()}"
conf_dir = "{network_folder}"
"""
        return write_private(layout.CONFIG / "containerd.toml", settings)


def _supports_overlays() -> bool:
    """False, for one, where the directory is itself on an overlay, as in most containers."""
    folders = {role: layout.SCRATCH / "overlay" / role for role in ("lowerdir", "upperdir", "workdir")}
    for folder in folders.values():
        folder.mkdir(parents=True)
    options = ",".join(f"{role}={folder}" for role, folder in folders.items())
    try:
        linux.mount("overlay", folders["lowerdir"], "overlay", options=options)
    except OSError:
        return False
    linux.unmount(folders["lowerdir"])
    return True


def _busybox_rootfs() -> Path:
    rootfs = layout.SCRATCH / "busybox"
    for folder in ("bin", "etc", "root", "tmp"):
        (rootfs / folder).mkdir(parents=True)
    (rootfs / "tmp").chmod(0o1777)
    (rootfs / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
    (rootfs / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    shutil.copy(str(requirements.find_program("busybox")), rootfs / "bin/busybox")
    for applet in set(run("busybox", "--list").split()) - {"busybox"}:
        (rootfs / "bin" / applet).symlink_to("busybox")
    return rootfs
