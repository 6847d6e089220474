"""A script in a container: putting it there, starting it, and learning how it ended."""

import codecs
import math
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from project.common.errors import Problem
from project.common.trees import Tree
from project.kube import exec
from project.kube.client import KubeClient
from project.operations.run import Run
from releases_app.guards.scripts import shell

ERRAND_SECONDS = 20  # for each command around the script
LONGEST_LINE = 64 * 1024

_FOLDER = re.compile(r"/[a-z/]+/quarterdeck-[0-9a-f]{32}")


class CannotStart(Problem):
    """Its message completes a sentence about the script."""


@dataclass(frozen=True)
class Container:
    run: Run
    client: KubeClient
    pod: Tree
    name: str

    def prepare(self, content: bytes | None, path: str) -> tuple[str, list[str]]:
        """A new folder, and the command that runs the script. Nothing of the script has run yet."""
        content = None if content is None else _as_unix_text(content)
        interpreter = [] if content is None else _interpreter(content)
        program = path if content is None else "".join(interpreter[:1])
        file = re.sub(r"[^\w.-]|^\.", "_", PurePosixPath(path).name, flags=re.ASCII)[:100] or "script"
        arguments = [f"quarterdeck-{uuid.uuid4().hex}", program, "" if content is None else str(len(content)), file]
        try:
            result = self._errand(shell.PREPARE, *arguments, stdin=content)
        except exec.ExecFailed as failure:
            if re.search("not found in|no such file", str(failure)):
                raise CannotStart("its image has no shell (sh)") from failure
            raise
        if result.exit_code:
            raise CannotStart(_why_unprepared(result, program))
        printed, _, beginning = result.stdout.partition(b"\n")
        if not _FOLDER.fullmatch(folder := printed.decode(errors="replace")):
            raise CannotStart("its sh does not behave like a POSIX shell")
        if content is not None:
            return folder, [*interpreter, f"{folder}/script/{file}"]
        if beginning.startswith(codecs.BOM_UTF8):
            raise CannotStart(f"{path} in its image begins with a byte order mark (BOM)")
        if re.match(rb"#![^\n]*\r\n", beginning):
            raise CannotStart(f"{path} in its image has Windows line ends (CRLF)")
        return folder, [path]

    def start(self, folder: str, command: Sequence[str], seconds: float) -> str:
        return self._stream(seconds, shell.START, folder, str(math.ceil(seconds)), *command)

    def follow(self, folder: str, seconds: float) -> str:
        return self._stream(seconds, shell.FOLLOW, folder)

    def outcome(self, folder: str) -> str:
        return self._errand(shell.OUTCOME, folder).stdout.decode(errors="replace").strip()

    def stop(self, folder: str) -> None:
        """Works in a run that is cancelled."""
        command = _shell(shell.STOP, folder)
        exec.run(self.client, self.pod, command, container=self.name, timeout=2 * shell.GRACE_SECONDS)

    def tidy(self, folder: str) -> None:
        if _FOLDER.fullmatch(folder):  # it comes from a ConfigMap, which others may edit
            with suppress(Problem):
                self._errand('rm -rf "$1"', folder)

    def _errand(self, program: str, *arguments: str, stdin: bytes | None = None) -> exec.Result:
        command, check = _shell(program, *arguments), self.run.check
        return exec.run(
            self.client, self.pod, command, container=self.name, stdin=stdin, timeout=ERRAND_SECONDS, check=check
        )

    def _stream(self, seconds: float, program: str, *arguments: str) -> str:
        """Logs whole lines, since half a secret would not be masked. Returns the last one."""
        pending = bytearray()

        def log(data: bytes) -> None:
            pending.extend(data)
            if end := len(pending) if len(pending) > LONGEST_LINE else pending.rfind(b"\n") + 1:
                self.run.log(_text(pending[:end]).removesuffix("\n"))
                del pending[:end]

        command, timeout = _shell(program, *arguments), seconds + ERRAND_SECONDS
        result = exec.run(
            self.client, self.pod, command, container=self.name, timeout=timeout, on_output=log, check=self.run.check
        )
        if pending:
            self.run.log(_text(pending))
        return self.run.masker.output(_text(result.stdout[-LONGEST_LINE:])).strip().rpartition("\n")[2][:300]


def _shell(program: str, *arguments: str) -> list[str]:
    return ["sh", "-c", program, "quarterdeck", *arguments]


def _text(output: bytes | bytearray) -> str:
    return output.decode(errors="replace").replace("\r\n", "\n").replace("\0", "\ufffd")


def _as_unix_text(content: bytes) -> bytes:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    return content if b"\0" in content else content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def _interpreter(content: bytes) -> list[str]:
    """What the kernel would start. Naming it lets a script run from a folder that is mounted `noexec`."""
    if content.startswith(b"#!"):
        return content[2:256].partition(b"\n")[0].decode(errors="replace").strip().split(maxsplit=1) or ["sh"]
    return [] if b"\0" in content else ["sh"]


def _why_unprepared(result: exec.Result, program: str) -> str:
    said = _text(result.stderr or result.stdout).strip()[-300:]
    reasons = {
        shell.NO_TOOL: f"its image has no {said}",
        shell.NO_PROGRAM: f"its image has no executable {program}",
        shell.NO_FOLDER: "none of /tmp, /var/tmp and /dev/shm is writable there",
    }
    return reasons.get(result.exit_code, f"preparing it ended with exit code {result.exit_code} ({said})")
