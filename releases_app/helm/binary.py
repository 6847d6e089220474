"""Which Helm to run."""

import re
import shutil
from functools import cache
from pathlib import Path

from django.conf import settings

from project.common.errors import Problem, Unavailable
from project.live import notices
from project.live.models import Notice
from project.processes import children, tools

# The first with `upgrade --take-ownership`.
OLDEST = (3, 17)
_SOURCE = "helm"


class HelmMissing(Unavailable):
    code = "helm-missing"
    title = "Helm cannot be run"
    transient = False


def find() -> tuple[str, int]:
    """Its path and major version."""
    if settings.HELM_BINARY:
        if not (path := shutil.which(settings.HELM_BINARY)):
            raise HelmMissing(f"Helm is missing: QUARTERDECK_HELM is {settings.HELM_BINARY}, which is not a program.")
        return _usable(path)
    fetched = tools.installed("helm")
    try:
        if path := shutil.which("helm"):
            return _usable(path)
    except HelmMissing:
        if not fetched:
            raise
    if not fetched:
        raise HelmMissing(
            "Helm is missing: it is not on PATH and was not fetched. Install it, or set QUARTERDECK_HELM."
        )
    return _usable(str(fetched / "helm"))


def version() -> tuple[int, int, int]:
    path, _ = find()
    return _version(path, Path(path).stat().st_mtime_ns)


def prepare() -> None:
    """Fetches Helm if there is none. Without one, all but changes to releases still works."""
    try:
        try:
            find()
        except HelmMissing:
            if settings.HELM_BINARY:
                raise
            tools.ensure("helm")
            find()
    except Problem as problem:
        _report(problem)
    else:
        notices.replace(_SOURCE, [])


def update_notice() -> None:
    """A standing notice keeps its words, which may say why fetching failed."""
    is_reported = Notice.objects.filter(key__startswith=f"{_SOURCE}|").exists()
    try:
        find()
    except HelmMissing as problem:
        if not is_reported:
            _report(problem)
    else:
        if is_reported:
            notices.replace(_SOURCE, [])


def _report(problem: Problem) -> None:
    notices.replace(_SOURCE, [notices.Condition("Releases cannot be changed without Helm", str(problem))])


def _usable(path: str) -> tuple[str, int]:
    path = str(Path(path).absolute())
    return path, _version(path, Path(path).stat().st_mtime_ns)[0]


@cache
def _version(path: str, modified: int) -> tuple[int, int, int]:
    try:
        answer = children.run(
            [path, "version", "--template", "{{.Version}}"],
            name=path,
            permit=children.Unconditional(),
            timeout=30,
            env=children.inherited_environment(),
        )
    except Problem as problem:
        raise HelmMissing(f"Helm cannot be run: {problem}") from None
    if answer.exit_code or not (found := re.match(rb"v?(\d+)\.(\d+)(?:\.(\d+))?", answer.stdout)):
        raise HelmMissing(f"{path} does not answer `helm version` as Helm 3 or 4 does.")
    if (numbers := (int(found[1]), int(found[2]), int(found[3] or 0))) < OLDEST:
        raise HelmMissing(f"{path} is Helm {numbers[0]}.{numbers[1]}; {OLDEST[0]}.{OLDEST[1]} or later is needed.")
    return numbers
