"""Pinned programs from conda-forge, fetched once into a per-user cache.

Run as `python -m project.processes.tools NAME...`. Fetching always happens in a process of its own, because the
installer starts threads and `serve` must stay safe to fork.
"""

import asyncio
import fcntl
import os
import subprocess
import sys
from pathlib import Path

from project.common import logs
from project.common.errors import Unavailable

# Kubelet 1.35 refuses hosts with cgroup v1.
KUBERNETES_VERSION = "1.34.3"
TOOLSETS = {
    "helm": ("kubernetes-helm==4.2.0",),
    "helm3": ("kubernetes-helm==3.19.0",),
    "kubernetes": (
        f"kubernetes-server=={KUBERNETES_VERSION}",
        f"kubernetes-node=={KUBERNETES_VERSION}",
        f"kubernetes-client=={KUBERNETES_VERSION}",
        "etcd==3.4.16",
        "coredns==1.8.4",
    ),
    "kubectl": (f"kubernetes-client=={KUBERNETES_VERSION}",),  # for the image
    # For the tests and benchmarks.
    "postgres": ("postgresql==18.6",),
    "valkey": ("valkey-server==9.1.0",),
    "prometheus": ("prometheus==2.34.0",),
    "helmfile": ("helmfile==1.5.2",),
    "python": ("python==3.13.16",),  # the first that judges certificates more strictly than Go
}
FETCH_TIMEOUT_SECONDS = 1800
SHARED_CACHE = Path("/var/cache/quarterdeck/tools")


def cache_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("QUARTERDECK_TOOLS_DIR") or cache / "quarterdeck" / "tools").absolute()


def _prefix(toolset: str) -> Path:
    version = TOOLSETS[toolset][0].partition("==")[2]
    # PostgreSQL refuses to run as root, and no other user may enter root's home.
    folder = SHARED_CACHE if toolset == "postgres" and os.geteuid() == 0 else cache_folder()
    return folder / f"{toolset}-{version}"


def installed(toolset: str) -> Path | None:
    """The toolset's `bin` folder, if it was fetched completely."""
    prefix = _prefix(toolset)
    return prefix / "bin" if (prefix / ".complete").exists() else None


def ensure(toolset: str) -> Path:
    """The toolset's `bin` folder. Fetches it first if need be, with progress on standard output."""
    if folder := installed(toolset):
        return folder
    search_path = os.pathsep.join(sys.path)
    try:
        fetch = subprocess.run(
            [sys.executable, "-P", "-m", __spec__.name, toolset],
            env={**os.environ, "PYTHONPATH": search_path},
            stdout=subprocess.DEVNULL if logs.is_json() else None,
            stderr=subprocess.PIPE,
            text=True,
            timeout=FETCH_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"Fetching {toolset} from conda-forge took over {FETCH_TIMEOUT_SECONDS} s.") from None
    if folder := installed(toolset):
        return folder
    raise Unavailable(fetch.stderr.strip() or f"Fetching {toolset} from conda-forge was interrupted.")


async def _fetch(toolset: str, prefix: Path) -> None:
    import rattler

    print(f"Fetching {toolset} from conda-forge into {prefix}", flush=True)
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")  # conda's own setting
    channel = rattler.Channel("conda-forge", rattler.ChannelConfig(f"{mirror.rstrip('/')}/") if mirror else None)
    records = await rattler.solve([channel], TOOLSETS[toolset], virtual_packages=rattler.VirtualPackage.detect())
    for record in records:
        print(f"  {record.name.normalized} {record.version} ({(record.size or 0) / 1e6:.0f} MB)", flush=True)
    install = asyncio.ensure_future(rattler.install(records, prefix, show_progress=sys.stderr.isatty()))
    while not (await asyncio.wait([install], timeout=5))[0]:
        if not sys.stderr.isatty():
            done = len(list(prefix.glob("conda-meta/*.json")))
            print(f"  {done} of {len(records)} packages in place", flush=True)
    install.result()
    (prefix / ".complete").touch()
    print(f"  {toolset} is ready", flush=True)


def main(toolsets: list[str]) -> int:
    for toolset in toolsets:
        prefix = _prefix(toolset)
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with (prefix.parent / f"{toolset}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not installed(toolset):
                    asyncio.run(_fetch(toolset, prefix))
        except Exception as error:  # rattler's errors share no base class
            print(f"Could not fetch {toolset} from conda-forge: {error}", file=sys.stderr, flush=True)
            return 1
    return 0


if __name__ == "__main__":
    # A thread of rattler's that is still handing back a result would crash an orderly end of Python.
    os._exit(main(sys.argv[1:]))
