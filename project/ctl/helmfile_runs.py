"""Runs the user's helmfile, with a stand-in for Helm that notes what it is given.

`helmfile build --embed-values` would be simpler, but its values are not those that a sync installs. It reads `yes` as
text, rewrites dates, keeps only a file's first document, and leaves `secrets` and most `ref+` addresses unresolved.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree
from project.ctl.helmfile_lines import shown

TIMEOUT = 600
MAX_STATE_BYTES = 32 << 20
_NO_RELEASES = 3  # helmfile's exit code
_SOURCE = re.compile(rb"^---\n#  Source: (.*)\n", re.MULTILINE)
_SKIPPED = re.compile(r"^(?:skipping missing|no matches for path).*", re.MULTILINE)
_LOGIN_OR_QUERY = re.compile(r'(?<=//)[^/"]*@|\?[^"]*=[^"]*')
# The server fetches charts, so a pull only leaves something for helmfile to find. The rest, such as the decryption
# of secrets, is the real Helm's work.
_STAND_IN = """#!/bin/sh
verb=$1 destination=$4
[ "$1" = --kube-context ] && verb=$3 destination=$6
if [ "$verb" = template ] && [ -n "$QUARTERDECK_HELM_CALLS" ]; then
    printf '%s\\0' "$#" "$PWD" "$@" >> "$QUARTERDECK_HELM_CALLS"
elif [ "$verb" = pull ] && [ "${destination#"$HELMFILE_CACHE_HOME"}" != "$destination" ]; then
    mkdir -p "$destination/chart" &&
        echo '{apiVersion: v2, name: chart, version: 0.0.0}' > "$destination/chart/Chart.yaml"
else
    exec "$QUARTERDECK_REAL_HELM" "$@"
fi
"""


class ChartNotMade(Invalid):
    """A program failed that helmfile ran, as it does to make a chart of a folder, or to add to one."""


@dataclass(frozen=True)
class State:
    """One helmfile, with its bases, templates and lock file worked in."""

    path: Path
    fields: Tree


@dataclass(frozen=True)
class Call:
    """What Helm would get for one release."""

    folder: Path  # that paths start from
    arguments: Sequence[str]  # after `template`: the name, the chart, and flags

    def given(self, flag: str) -> list[str]:
        found, words = [], iter(self.arguments[2:])
        for word in words:
            if word == flag:
                found.append(next(words, ""))
            elif word.startswith(f"{flag}="):
                found.append(word.partition("=")[2])
        return found

    @property
    def release(self) -> tuple[str, str, str]:
        """Its context, namespace and name."""
        return ["", *self.given("--kube-context")][-1], ["", *self.given("--namespace")][-1], self.arguments[0]


def states_in(output: bytes) -> Iterator[State]:
    """In the order of a sync: nested helmfiles come before the one that names them."""
    _, *parts = _SOURCE.split(output)
    for source, text in zip(map(os.fsdecode, parts[::2]), parts[1::2], strict=True):
        (fields,) = yaml.load_all(text, f"What helmfile makes of {source}", MAX_STATE_BYTES)
        # For the files of a folder, `Source` has the path twice.
        path = Path(fields["filepath"])
        yield State(path if path.is_absolute() else Path(source), fields)


def calls_in(record: bytes) -> Iterator[Call]:
    words = map(os.fsdecode, record.split(b"\0")[:-1])
    for count in words:
        folder, *arguments = islice(words, int(count) + 1)
        yield Call(Path(folder), arguments[3 if arguments[0] == "--kube-context" else 1 :])


class Helmfile:
    """`private` gets values, and `cache` what helmfile downloads."""

    def __init__(self, file: Path, environment: str, private: Path, cache: Path) -> None:
        if not file.exists():
            raise Invalid(f"{shown(file)} does not exist.")
        self._file, self._environment, self._private, self._cache = file, environment, private, cache
        self._program = _find("helmfile", "Install helmfile 1.5, which ctl runs to read your helmfile")
        self._helm = os.environ.get("HELMFILE_HELM_BINARY") or "helm"
        self._stand_in = private / "bin" / "helm"
        self._stand_in.parent.mkdir()
        self._stand_in.write_text(_STAND_IN)
        self._stand_in.chmod(0o700)
        self.skipped: list[str] = []  # helmfile's warnings of files that it did not find

    def states(self) -> list[State]:
        # `--helm-binary` would hide the helmfile's own `helmBinary`.
        path = f"{self._stand_in.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        output = self._helmfile("build", PATH=path, HELMFILE_HELM_BINARY="", **self._for_stand_in())
        states = list(states_in(output))
        if (named := states[-1].fields["helmBinary"]) != "helm":
            self._helm = str(states[-1].path.parent / named) if os.sep in named else named
        return states

    def calls(self) -> list[Call]:
        (record := self._private / "calls").touch()
        options = ("--helm-binary", str(self._stand_in), "--skip-deps", "--skip-cleanup")
        self._helmfile("template", *options, QUARTERDECK_HELM_CALLS=str(record), **self._for_stand_in())
        return list(calls_in(record.read_bytes()))

    def build_dependencies(self, chart: Path) -> None:
        self._run([self._real_helm(), "dependency", "build", str(chart)], f"build the dependencies of {shown(chart)}")

    def add_repositories(self) -> None:
        self._helmfile("repos")

    def usual_namespace(self, context: str) -> str:
        """Where Helm would put a release that names none. It reads only the kubeconfig for that."""
        command = [self._real_helm(), "env", "HELM_NAMESPACE", *[f"--kube-context={context}"] * bool(context)]
        return self._run(command, "name its namespace").decode().strip()

    def _real_helm(self) -> str:
        return _find(self._helm, "helmfile needs Helm, even to read a helmfile")

    def _for_stand_in(self) -> dict[str, str]:
        return {"QUARTERDECK_REAL_HELM": self._real_helm()}

    def _helmfile(self, *arguments: str, **variables: str) -> bytes:
        options = [f"--file={self._file}", f"--environment={self._environment}", "--sequential-helmfiles"]
        command = [self._program, *options, "--log-level=warn", "--no-color", *arguments]
        own = {"HELMFILE_TEMPDIR": str(self._private), "HELMFILE_CACHE_HOME": str(self._cache), "HELMFILE_DEBUG": ""}
        own["TMPDIR"] = str(self._private)  # it leaves rendered manifests behind
        return self._run(command, f"read {shown(self._file)}", HELMFILE_UPGRADE_NOTICE_DISABLED="1", **own, **variables)

    def _run(self, command: list[str], purpose: str, **variables: str) -> bytes:
        failure = f"{Path(command[0]).name} could not {purpose}"
        try:
            ended = subprocess.run(
                command,
                cwd=self._file.parent,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise Invalid(f"{failure} within {TIMEOUT} s.") from None
        except OSError as error:
            raise Invalid(f"{failure}: {error.strerror}.") from None
        errors = ended.stderr.decode(errors="replace").strip()
        if ended.returncode == _NO_RELEASES and "no releases found" in errors:
            raise Invalid(
                f"{shown(self._file)} has no releases in the environment `{self._environment}`. "
                "Is that name among its `environments`?"
            )
        if ended.returncode:
            hint = "\nctl needs helmfile 1.5 or later." * ("unknown flag" in errors)
            raise (ChartNotMade if "\nCOMMAND:\n" in errors else Invalid)(f"{failure}:\n{errors[-4000:]}{hint}")
        # These become notes, which may end up in a pull request.
        self.skipped += [_LOGIN_OR_QUERY.sub("", line) for line in _SKIPPED.findall(errors)]
        return ended.stdout


def _find(program: str, advice: str) -> str:
    if not (path := shutil.which(program)):
        raise Invalid(f"`{program}` is not on PATH. {advice}.")
    return str(Path(path).absolute())
