"""A local Kubernetes cluster that lives no longer than the process that started it.

This side starts no thread and holds no lock, so its process can fork. A keeper process does the lasting work.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from project.common.errors import Invalid, Unavailable
from project.processes import tools
from project.processes.watchdog import readable
from project.sandbox import cgroups, channel, images, layout
from project.sandbox.directory import LOCK, log_tail, wait_until_free
from project.sandbox.requirements import missing_for_real_pods, search_path
from project.sandbox.supervisor import python_module

__all__ = ["Pods", "Sandbox", "missing_for_real_pods"]

Pods = Literal["auto", "real", "simulated"]

KEEPER_LOG = layout.LOGS / "keeper.log"
ANSWER_TIMEOUT_SECONDS = 600  # the keeper's own limits are shorter, and name the cause
STOP_TIMEOUT_SECONDS = 30


class Sandbox:
    def __init__(self, directory: Path, pods: Pods = "auto") -> None:
        if pods not in ("auto", "real", "simulated"):
            raise Invalid(f"The sandbox's pods must be auto, real or simulated, not {pods!r}.")
        self.directory = directory.absolute()
        self.kubeconfig = self.directory / layout.KUBECONFIG
        self.server = ""
        self.real_pods = False
        self.simulated_reason = ""
        self._pods = pods
        self._keeper: _KeeperProcess | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Blocks until pods can be created and run."""
        if self.is_running():
            return
        self.stop()
        reason = "Simulated pods were asked for." if self._pods == "simulated" else missing_for_real_pods()
        if reason and self._pods == "real":
            raise Unavailable(reason)
        programs = tools.ensure("kubernetes")
        if not reason:
            try:
                self._launch("real", programs)
            except Unavailable as problem:
                if self._pods == "real":
                    raise
                reason = f"The real node did not start. {problem}"
        if reason:
            self._launch("simulated", programs)
        self.real_pods, self.simulated_reason = not reason, reason or ""

    def stop(self) -> None:
        """Ends every process, and keeps the cluster's state. In a fork of the owner it leaves the cluster running."""
        if keeper := self._keeper:
            self._keeper = None
            keeper.close()

    def is_running(self) -> bool:
        return self._keeper is not None and self._keeper.is_alive()

    def restart_api_server(self) -> None:
        """Kills the API server, and blocks until the next one is ready."""
        self._running_keeper().ask({"action": "restart-api-server"})

    def load_image(self, name: str, rootfs: Path, entrypoint: list[str]) -> None:
        """Makes an image of the folder, which pods can then use by this name."""
        keeper = self._running_keeper()
        if not self.real_pods:
            raise Unavailable(f"Only a sandbox with real pods can load an image. {self.simulated_reason}")
        with tempfile.NamedTemporaryFile(dir=self.directory / layout.SCRATCH, suffix=".tar") as file:
            archive = Path(file.name)
            try:
                images.write_archive(archive, rootfs, {name: entrypoint})
            except OSError as error:
                raise Invalid(f"Cannot make an image of {rootfs}: {error}") from error
            keeper.ask({"action": "import-images", "archive": str(layout.SCRATCH / archive.name)})

    def load_archive(self, archive: Path) -> None:
        """Takes in the images that `images.write_archive` wrote. Simulated pods need none."""
        self._running_keeper().ask({"action": "import-images", "archive": str(archive.absolute())})

    def _running_keeper(self) -> "_KeeperProcess":
        if not self._keeper or not self._keeper.is_alive():
            raise Unavailable("The sandbox is not running.")
        return self._keeper

    def _launch(self, pods: str, programs: Path) -> None:
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.directory.chmod(0o700)
            (self.directory / layout.LOGS).mkdir(exist_ok=True)
            self._keeper = _KeeperProcess(self.directory, pods, programs)
        except OSError as error:
            raise Unavailable(f"Cannot start a sandbox in {self.directory}: {error}") from error
        try:
            self.server = self._keeper.answer()["server"]
        except BaseException:
            self.stop()
            raise


class _KeeperProcess:
    def __init__(self, directory: Path, pods: str, programs: Path) -> None:
        self._directory = directory
        self._log = directory / KEEPER_LOG
        self._owner = os.getpid()
        self._requests = 0
        # A pipe would not tell the keeper of the owner's death, since the owner's forks keep it open.
        lifeline = os.pidfd_open(self._owner)
        self._channel, far_end = channel.pair()
        options = f"--tools={programs}", f"--channel={far_end.fileno()}", f"--lifeline={lifeline}"
        try:
            with far_end, self._log.open("ab") as log:
                self._process = subprocess.Popen(
                    python_module("keeper", pods, *options),
                    cwd=directory,
                    env=_keeper_environment(directory),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(far_end.fileno(), lifeline),
                    start_new_session=True,
                )
        finally:
            os.close(lifeline)
        self._ended = os.pidfd_open(self._process.pid)

    def is_alive(self) -> bool:
        return not readable([self._ended], 0)

    def ask(self, request: channel.Message) -> None:
        self._requests += 1
        with suppress(ConnectionError):  # `answer` explains that
            channel.send(self._channel, {**request, "number": self._requests})
        self.answer()

    def answer(self) -> channel.Message:
        while readable([self._channel.fileno()], ANSWER_TIMEOUT_SECONDS):
            if (message := channel.receive(self._channel)) is None:
                raise Unavailable(f"The sandbox's keeper has ended. {self._log} ends:\n{log_tail(self._log)}")
            if message.get("number", self._requests) != self._requests:
                continue  # its request was interrupted
            if "error" in message:
                raise Unavailable(message["error"])
            return message
        raise Unavailable(f"The sandbox's keeper gave no answer in {ANSWER_TIMEOUT_SECONDS} s.")

    def close(self) -> None:
        if os.getpid() == self._owner:
            if self.is_alive():
                self._process.terminate()
            if not readable([self._ended], STOP_TIMEOUT_SECONDS):
                self._process.kill()
            self._process.wait()
            # A killed keeper's processes take a moment to follow it, and may leave their cgroups.
            with suppress(FileNotFoundError), (self._directory / LOCK).open("r+b") as lock:
                if wait_until_free(lock.fileno(), self._process.pid):
                    cgroups.remove_recorded(self._directory / cgroups.RECORD)
        self._channel.close()
        os.close(self._ended)


def _keeper_environment(directory: Path) -> dict[str, str]:
    """Little is inherited: a proxy setting or a stray ETCD_ variable would redirect the components."""
    package_root = str(Path(__file__).parents[2])
    inherited = ("LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "GOMAXPROCS")
    return {
        **{name: os.environ[name] for name in inherited if name in os.environ},
        "PATH": search_path(),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in [*sys.path, package_root]),
        "HOME": str(directory / layout.SCRATCH),
        "TMPDIR": str(directory / layout.SCRATCH),
        "GOGC": "300",  # a little more memory for less CPU
        "ETCD_UNSUPPORTED_ARCH": images.architecture(),  # etcd 3.4 starts on arm64 only with this
    }
