"""A stack file or a helmfile, with all that it names, as one request. The server checks its keys and meaning."""

import base64
import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeGuard

from project.common import environment as env
from project.common import values_files, yaml
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree, digest, mappings_at
from project.ctl import files, local_charts, stack_yaml
from project.ctl.stack_yaml import Document

MAX_REQUEST_BYTES = 32 << 20
MAX_NAME = 63
DEFAULT = "default"

_REQUEST_ONLY = {
    "charts": "Name a local chart in its release, as `chart: ./charts/web`.",
    "prune": "Use --prune.",
    "plan": "Use --plan.",
}
_HELMFILE_KEYS = ("repositories", "helmDefaults", "environments", "helmfiles", "bases", "templates")
_HELMFILE_NAME = re.compile(r"helmfile(\..+)?\.ya?ml|.*\.gotmpl")
_USE_HELMFILE = "Give it with --helmfile, or name it in a stack file as `helmfile:`."


@dataclass
class Stack:
    body: Tree = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    document: Document | None = None
    origins: list[str] = field(default_factory=list)  # of each release, if a helmfile has them

    def placed(self, errors: list[Tree]) -> list[str]:
        """The server's errors, each after its file and line."""
        paths = [self._path(str(error.get("field"))) for error in errors]
        places = self.document.places(paths) if self.document else [""] * len(paths)
        return [
            ": ".join(filter(None, (self._origin(path) or place, _with_key(path, str(error.get("message"))))))
            + self._hint(path)
            for error, path, place in zip(errors, paths, places, strict=True)
        ]

    def _path(self, dotted: str) -> list[str]:
        """A packed chart is blamed on the first release that names it."""
        for index, release in _entries(self.body, "releases") if dotted.startswith("charts.") else ():
            if dotted == f"charts.{release.get('chart')}":
                return ["releases", str(index), "chart"]
        return dotted.split(".")

    def _hint(self, path: list[str]) -> str:
        """Helm itself takes `charts/web` for a folder if there is one."""
        listed = _entries(self.body, "releases")
        charts = {f"releases.{index}.chart": each.get("chart") for index, each in listed}
        if not (self.document and isinstance(chart := charts.get(".".join(path)), str)) or is_local(chart):
            return ""
        is_there = chart.isprintable() and os.access(Path(self.document.source).parent / chart / "Chart.yaml", os.F_OK)
        return f" For the folder, write ./{chart}." if is_there else ""

    def _origin(self, path: list[str]) -> str:
        if path[0] == "releases" and path[1:] and path[1].isdecimal() and int(path[1]) < len(self.origins):
            return self.origins[int(path[1])]
        return ""


def _with_key(path: Sequence[str], message: str) -> str:
    """One line may hold a whole release."""
    key = next((step for step in reversed(path) if not step.isdecimal()), "")
    return message if key in ("", "body", "releases", "stages") or f"`{key}`" in message else f"{key}: {message}"


def is_local(chart: object) -> TypeGuard[str]:
    return isinstance(chart, str) and (chart in (".", "..") or chart.startswith(("./", "../", "/")))


def read(file: str) -> Stack:
    """`-` is standard input, whose paths are relative to the working folder."""
    source, folder = "standard input" if file == "-" else file, Path(file).parent
    content = files.read(file, stack_yaml.MAX_BYTES)
    try:
        document = Document(content, source)
    except Invalid as error:
        if _HELMFILE_NAME.fullmatch(Path(file).name):
            raise Invalid(f"{error} If this is a helmfile: {_USE_HELMFILE}") from None
        raise
    _require_stack(document)
    stack = Stack(document.tree, document=document)
    if "helmfile" in stack.body:
        _add_helmfile(stack, _helmfile_in(document, folder))
    else:
        _Reader(document, folder).fill()
    return stack


def from_helmfile(file: Path, environment: str | None, cluster: str | None, name: str | None) -> Stack:
    environment, cluster = environment or env.text("HELMFILE_ENVIRONMENT") or DEFAULT, cluster or DEFAULT
    stack = Stack({"name": name or _name_for(file, environment, cluster)})
    if not name:
        stack.notes.append(f"The stack is named {stack.body['name']}. --name gives it another name.")
    if cluster != DEFAULT:
        stack.body["stages"] = [{"name": cluster, "clusters": {"name": cluster}}]
    _add_helmfile(stack, file, environment)
    return stack


def _name_for(file: Path, environment: str, cluster: str) -> str:
    path = Path(os.path.abspath(file))  # noqa: PTH100  # `resolve` would take the name of a link's target
    folder = path if path.is_dir() else path.parent
    folder = folder.parent if folder.name == "helmfile.d" else folder
    # Many repositories have a folder such as `deploy`, and a clone's own folder may have any name.
    origin = re.split("[/:]", _git(folder, "config", "remote.origin.url").rstrip("/"))[-1].removesuffix(".git")
    words = [origin, _git(folder, "rev-parse", "--show-prefix")] if origin else [folder.name]
    words += [] if path.is_dir() else [path.name.removeprefix("helmfile").partition(".y")[0]]
    words += [word for word in (environment, cluster) if word != DEFAULT]
    name = re.sub("[^a-z0-9]+", "-", "-".join(words).lower()).strip("-") or "helmfile"
    return name if len(name) <= MAX_NAME else f"{name[: MAX_NAME - 9]}-{digest(name)[:8]}"


def _git(folder: Path, *arguments: str) -> str:
    with suppress(OSError):
        return subprocess.run(
            ["git", "-C", folder, *arguments], capture_output=True, text=True, check=False
        ).stdout.strip()
    return ""


def _require_stack(document: Document) -> None:
    tree = document.tree
    if "sops" in tree:
        values_files.require_plain(tree, document.source)
    signs = [key for key in _HELMFILE_KEYS if key in tree]
    if "name" not in tree and (signs or _HELMFILE_NAME.fullmatch(Path(document.source).name)):
        raise document.error(signs[:1], f"this is a helmfile, not a stack file. {_USE_HELMFILE}")
    for key, advice in _REQUEST_ONLY.items():
        if key in tree:
            raise document.error([key], f"a stack file has no key `{key}`. {advice}")
    for index, stage in _entries(tree, "stages"):
        if "environment" in stage and "helmfile" not in tree:
            raise document.error(["stages", index, "environment"], "only a stack with a `helmfile` has environments.")
        if "helmfile" in tree and not stage.get("name"):
            raise document.error(["stages", index], "with a `helmfile`, each stage needs a `name`.")


def _entries(tree: Tree, key: str) -> Iterator[tuple[int, Tree]]:
    """Anything of another shape is passed on for the server to refuse."""
    listed = tree[key] if isinstance(tree.get(key), list) else []
    return ((index, each) for index, each in enumerate(listed) if isinstance(each, dict))


def _helmfile_in(document: Document, folder: Path) -> Path:
    if "releases" in document.tree:
        raise document.error(["helmfile"], "`helmfile` takes the place of `releases`. Give only one of them.")
    if not isinstance(file := document.tree.pop("helmfile"), str) or not file.strip():
        raise document.error(["helmfile"], "`helmfile` must be the path of one helmfile.")
    if not os.access(folder / file.replace("\0", "?"), os.F_OK):
        raise document.error(["helmfile"], f"there is no {folder / file}.")
    return folder / file


def _add_helmfile(stack: Stack, file: Path, default: str = DEFAULT) -> None:
    from project.ctl import helmfiles  # only a helmfile needs what this imports

    stages: dict[str, list[str]] = {}
    for stage in mappings_at(stack.body, "stages"):
        stages.setdefault(str(stage.get("environment") or default), []).append(stage["name"])
    request, stack.body["releases"] = _Request(stack.body), []
    for environment, names in (stages or {default: []}).items():
        found = helmfiles.releases_of(file, environment)
        request.spend(len(json.dumps(found.releases)))
        keys = {key: request.add_chart(key, chart) for key, chart in found.charts.items()}
        for release in found.releases:
            chart = {"chart": keys[release["chart"]]} if release.get("chart") in keys else {}
            stack.body["releases"].append(release | chart | ({"stages": names} if names else {}))
        stack.origins += [f"{source}, line {line}" if line else source for source, line in found.origins]
        stack.notes += [note for note in found.notes if note not in stack.notes]


class _Request:
    """Counts as it grows, since a small file can name a large one many times."""

    def __init__(self, body: Tree) -> None:
        self._body, self._size = body, 0
        self._pack = cache(lambda path: base64.b64encode(local_charts.pack(path)).decode())

    def spend(self, size: int) -> None:
        self._size += size
        if self._size > MAX_REQUEST_BYTES:
            raise TooLarge(f"With its values and charts the stack is over the limit of {MAX_REQUEST_BYTES >> 20} MiB.")

    def add_chart(self, key: str, path: Path) -> str:
        """Returns its key, which is another if two environments of a helmfile mean different charts by one."""
        charts, archive = self._body.setdefault("charts", {}), self._pack(path)
        if charts.get(key, archive) != archive:
            key = f"{key}-{digest(archive)[:8]}"
        if key not in charts:
            self.spend(len(archive))
            charts[key] = archive
        return key


@dataclass(frozen=True)
class _ValuesFile:
    values: Tree
    size: int
    is_blank: bool


class _Reader:
    """Puts the content of values files and local charts in the place of their names."""

    def __init__(self, document: Document, folder: Path) -> None:
        self._document, self._folder = document, folder
        self._request = _Request(document.tree)
        self._files: dict[Path, _ValuesFile] = {}

    def fill(self) -> None:
        for index, release in _entries(self._document.tree, "releases"):
            self._fill_values(release, ("releases", index))
            for position, special in _entries(release, "perCluster"):
                self._fill_values(special, ("releases", index, "perCluster", position), may_be_blank=True)
            if is_local(chart := release.get("chart")):
                with self._at("releases", index, "chart"):
                    path = self._path(chart)
                    # The same in every checkout, so that a plan from one can be applied from another.
                    key = f"./{os.path.relpath(path, self._folder)}" if chart.startswith("/") else chart
                    release["chart"] = self._request.add_chart(key, path)

    def _fill_values(self, holder: Tree, path: tuple[object, ...], *, may_be_blank: bool = False) -> None:
        if not (given := holder.get("values")):
            return
        layers = given if isinstance(given, list) else [given]
        holder["values"], blank = [], []
        for position, layer in enumerate(layers):
            with self._at(*path, "values", position):
                if isinstance(layer, str):
                    file = self._values_file(self._path(layer))
                    self._request.spend(file.size)
                    holder["values"].append(file.values)
                    blank += [layer] * file.is_blank
                elif isinstance(layer, dict):
                    values_files.require_plain(layer, "values")
                    self._request.spend(len(json.dumps(layer)))
                    holder["values"].append(layer)
                else:
                    raise Invalid("each entry of `values` is the path of a file, or a mapping.")
        if len(blank) == len(layers) and not may_be_blank:
            with self._at(*path, "values", 0):
                values_files.require_content("", str(self._path(blank[0])))

    def _values_file(self, path: Path) -> _ValuesFile:
        if (real := Path(os.path.realpath(path))) not in self._files:
            values = yaml.load_mapping(content := files.read(path), str(path))
            values_files.require_plain(values, str(path))
            is_blank = not values and not yaml.load_all(content, str(path))
            self._files[real] = _ValuesFile(values, len(json.dumps(values)), is_blank)
        return self._files[real]

    def _path(self, text: str) -> Path:
        if not text.strip() or not text.isprintable() or ": " in text:
            raise Invalid("this is not the path of a file. Write values in place as a mapping, not as text.")
        return self._folder / text

    @contextmanager
    def _at(self, *path: object) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            raise self._document.error(path, error) from None
