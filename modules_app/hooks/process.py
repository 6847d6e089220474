"""Runs a hook or an `enabled` script, and exchanges files with it."""

import errno
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from modules_app.folders import files
from modules_app.hooks import last_lines
from modules_app.hooks.module_sdk import config as sdk_config
from modules_app.hooks.module_sdk import output as sdk_output
from modules_app.sdk.detection import is_sdk_hook
from project.common import scratch
from project.common.errors import Invalid, Problem, TooLarge
from project.processes import children, warm

MAX_PRINTED_BYTES = 8 << 20
MAX_OUTPUT_FILE_BYTES = 8 << 20
SHELL_LIB = Path(__file__).with_name("shell_lib.sh")

_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ")  # for Linux, macOS and Windows
# Two names for one file.
_ALIASES = {"ADMISSION_RESPONSE_PATH": "VALIDATING_RESPONSE_PATH"}


class ScriptFailed(Problem):
    code = "hook-failed"
    title = "A hook failed"

    def __init__(self, message: str, last_words: str = "") -> None:
        super().__init__(message)
        self.last_words = last_words


class SettingsRejected(Invalid):
    """By the settings check of a module-sdk executable."""


@dataclass
class Result:
    finished: children.Finished | None = None  # None if it could not start, or was stopped
    outputs: dict[str, bytes] = field(default_factory=dict)
    problem: Problem | None = None

    def checked(self) -> dict[str, bytes]:
        if self.problem:
            raise self.problem
        return self.outputs

    @property
    def warnings(self) -> str:
        """Those of a settings check that has passed."""
        verdict = sdk_output.of_settings(self.finished.stderr) if self.finished and not self.problem else None
        return verdict.remark if verdict else ""


@dataclass(frozen=True)
class Script:
    path: Path
    name: str
    permit: children.Permit
    timeout: float
    environment: Mapping[str, str] = field(default_factory=dict)
    log: Callable[[str], None] | None = None
    venv: Path | None = None
    cwd: Path | None = None
    module: str = ""  # its name, or `global`
    is_module_sdk: bool = False
    arguments: tuple[str, ...] = ()  # which choose one of the hooks of a module-sdk executable

    def ask(self, *question: str) -> bytes:
        finished = self._run(list(question), {}, on_line=None)
        self._require_success(finished, *question)
        return finished.stdout

    def exchange(self, inputs: Mapping[str, Any], outputs: Sequence[str]) -> Result:
        """Each name is a variable that points to a file: inputs hold JSON, and outputs start empty."""
        result = Result()
        with scratch.folder() as folder:
            paths = {name: Path(folder) / f"{name.lower()}.json" for name in (*inputs, *outputs)}
            for name, path in paths.items():
                path.write_bytes(json.dumps(inputs[name], ensure_ascii=False).encode() if name in inputs else b"")
            paths |= {alias: paths[name] for name, alias in _ALIASES.items() if name in paths}
            try:
                variables = {name: str(path) for name, path in paths.items()}
                result.finished = self._run(list(self.arguments), variables, self._log if self.log else None)
                result.outputs = {name: self._read(paths[name], name) for name in outputs}
                self._require_success(result.finished)
            except Problem as problem:
                result.problem = problem
        return result

    def _log(self, printed: str) -> None:
        if self.log:
            self.log(self._readable(printed))

    def _readable(self, printed: str) -> str:
        return sdk_output.readable(printed) if self.is_module_sdk else printed

    def _read(self, path: Path, variable: str) -> bytes:
        if not path.is_file():
            return b""
        if path.stat().st_size > MAX_OUTPUT_FILE_BYTES:
            raise TooLarge(f"{self.name} wrote over {MAX_OUTPUT_FILE_BYTES >> 20} MiB to {variable}.")
        return path.read_bytes()

    def _run(
        self, arguments: list[str], variables: Mapping[str, str], on_line: Callable[[str], None] | None
    ) -> children.Finished:
        environment = {**children.inherited_environment(), "SHELL_LIB": str(SHELL_LIB), **self.environment, **variables}
        start = partial(children.run, [self.path, *arguments])
        if is_sdk_hook(self.path):
            start = partial(warm.run, self.path, arguments, preload="modules_app.sdk.runner")
        elif self.venv and self.path.suffix == ".py" and (python := self.venv / "bin" / "python3").exists():
            start = partial(children.run, [python, self.path, *arguments])
            if not (self.venv / "pyvenv.cfg").exists():  # a whole Python installation, not a virtual environment
                environment["PYTHONHOME"] = str(self.venv)
        try:
            return start(
                name=self.name,
                permit=self.permit,
                timeout=self.timeout,
                env=environment,
                cwd=self.cwd if self.path.is_file() else None,
                on_line=on_line,
                max_output=MAX_PRINTED_BYTES,
            )
        except children.Unstartable as error:
            raise Invalid(f"{self.name} cannot be started: {self._why_unstartable(error)}.") from None

    def _require_success(self, finished: children.Finished, *arguments: str) -> None:
        if self.arguments == sdk_config.CHECK and (verdict := sdk_output.of_settings(finished.stderr)):
            if not verdict.passed:
                raise SettingsRejected(f"{self.name} rejects the settings: {verdict.remark or 'it gives no reason.'}")
        elif finished.exit_code:
            printed = self._readable((finished.stderr.strip() or finished.stdout.strip()).decode(errors="replace"))
            # With a prompt of its own, a trace cannot be told from the rest.
            last_words = "" if self._sets_its_prompt() else last_lines.of(printed)
            what = " ".join([self.name, *arguments, finished.ending])
            raise ScriptFailed(f"{what}: {last_words}{self._hint(printed)}" if last_words else f"{what}.", last_words)
        elif self.is_module_sdk and (last_words := last_lines.of(sdk_output.unreported_failure(finished.stdout))):
            raise ScriptFailed(f"{' '.join([self.name, *arguments])} failed: {last_words}", last_words)

    def _sets_its_prompt(self) -> bool:
        if not self.path.is_file():
            return False
        with self.path.open("rb") as file:
            return b"PS4=" in file.read(1 << 16)

    def _first_line(self) -> bytes:
        with self.path.open("rb") as file:
            return file.readline(200)

    def _hint(self, printed: str) -> str:
        if self.path.is_file() and self._first_line().endswith(b"\r\n") and not is_sdk_hook(self.path):
            return "\nThe file has Windows (CRLF) line endings; save it with LF."
        if "/shell_lib.sh: No such file" in printed:
            return "\nInstall the shell library: quarterdeck shell_lib > /shell_lib.sh"
        return ""

    def _why_unstartable(self, error: children.Unstartable) -> str:
        if not self.path.is_file():
            return "the file is gone"
        if not files.is_executable(self.path):
            return "it is not executable (chmod +x)"
        first_line = self._first_line()
        if first_line.startswith(_COMPILED) and error.error_number in (errno.ENOEXEC, errno.ENOENT):
            return f"it was built for another system, processor or C library ({error.reason})"
        if first_line.startswith(b"\xef\xbb\xbf"):
            return "it begins with a byte order mark (BOM); save it without one"
        if first_line.endswith(b"\r\n"):
            return "it has Windows (CRLF) line endings; save it with LF"
        if error.error_number == errno.ENOEXEC:
            return "its first line must name an interpreter, such as #!/bin/bash"
        if error.error_number == errno.ENOENT:
            return f"its interpreter is not installed ({first_line.decode(errors='replace').strip()})"
        return error.reason
