"""Rendered objects, and what differs between two sets of them."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from project.common import yaml
from project.common.masking import Masker
from project.common.trees import Tree, at, digest, mapping_at
from project.operations.planning import ChartHook

MAX_MANIFEST_BYTES = 64 << 20
# Comparing lines takes quadratic time at worst.
MAX_DIFF_LINES = 10_000
# By these, with its label, Helm knows which release an object belongs to.
RELEASE_ANNOTATIONS = ("meta.helm.sh/release-namespace", "meta.helm.sh/release-name")
RESOURCE_POLICY, HOOK = "helm.sh/resource-policy", "helm.sh/hook"
# Helm 4 hands a post-renderer each template's name in this, and takes it off again afterwards.
SOURCE_ANNOTATION = "postrenderer.helm.sh/postrender-filename"
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")

_SEPARATOR = re.compile(r"^---[ \t]*\r?$", re.MULTILINE)
_SOURCE = re.compile(r"^# Source: (.+?)\r?$", re.MULTILINE)


@dataclass(frozen=True)
class Rendered:
    body: Tree
    namespace: str  # the release's, where the object names none
    source: str  # the template that made it; empty if a post-renderer dropped the comment
    listed_in: Tree | None = None

    @property
    def api_version(self) -> str:
        return str(self.body.get("apiVersion") or "")

    @property
    def kind(self) -> str:
        return str(self.body.get("kind") or "")

    @property
    def name(self) -> str:
        return str(at(self.body, "metadata", "name") or "")

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.kind, self.name, self.namespace, self.group

    @property
    def is_hook(self) -> bool:
        return HOOK in mapping_at(self.body, "metadata", "annotations")

    @property
    def is_kept(self) -> bool:
        return str(at(self.body, "metadata", "annotations", RESOURCE_POLICY)).strip().lower() == "keep"

    @property
    def outlives_uninstall(self) -> bool:
        """An uninstall reads the stored document, a list as a whole, and passes over a policy of any word."""
        return RESOURCE_POLICY in mapping_at(self.listed_in or self.body, "metadata", "annotations")

    def summary(self) -> Tree:
        return {"api_version": self.api_version, "kind": self.kind, "namespace": self.namespace, "name": self.name}


def release_marked_on(obj: Tree | None) -> list[Any]:
    """The namespace and the name that a live object gives for its release, or None for each."""
    return [at(obj, "metadata", "annotations", key) for key in RELEASE_ANNOTATIONS]


def outlives_upgrade(obj: Tree) -> bool:
    """An upgrade or a rollback reads the live object, and only this very word."""
    return bool(at(obj, "metadata", "annotations", RESOURCE_POLICY) == "keep")


def documents(manifest: str) -> list[str]:
    """Joining them with `---` gives the manifest again."""
    return _SEPARATOR.split(manifest)


def parse(manifest: str, namespace: str) -> list[Rendered]:
    objects = []
    for text in documents(manifest):
        source = found[1] if (found := _SOURCE.search(text)) else ""
        for document in yaml.load_all(text, source or "The manifest", MAX_MANIFEST_BYTES):
            objects += objects_in(document, namespace, take_source(document) or source)
    return objects


def take_source(document: Any) -> str:
    """Removes the annotation as Helm 4 will, which removes it from the aliases of that mapping too."""
    source = (annotations := mapping_at(document, "metadata", "annotations")).pop(SOURCE_ANNOTATION, "")
    if source and not annotations:
        del document["metadata"]["annotations"]
    return str(source)


def put_source(document: Any, source: str) -> None:
    """Undoes `take_source`."""
    if source:
        document["metadata"].setdefault("annotations", {})[SOURCE_ANNOTATION] = source


def with_hooks(manifest: str, hooks: Iterable[Tree]) -> list[str]:
    return [manifest, *(str(hook.get("manifest")) for hook in hooks)]


def objects_in(document: Any, namespace: str, source: str) -> list[Rendered]:
    is_list = str(at(document, "kind")).endswith("List") and isinstance(at(document, "items"), list)
    return [
        Rendered(body, str(at(body, "metadata", "namespace") or namespace), source, document if is_list else None)
        for body in (document["items"] if is_list else [document])
        if isinstance(body, dict) and body
    ]


def hooks_fired(hooks: Sequence[Tree], event: str) -> list[ChartHook]:
    """`event` is install, upgrade, rollback or delete."""
    return [
        ChartHook(fired, str(hook.get("kind")), str(hook.get("name")))
        for fired in (f"pre-{event}", f"post-{event}")
        for hook in hooks
        if fired in (hook.get("events") or [])
    ]


def of_hooks(hooks: Sequence[Tree], namespace: str, event: str) -> list[Rendered]:
    """The objects that a change of this kind creates as hooks."""
    fired = (hook for hook in hooks if {f"pre-{event}", f"post-{event}"} & set(hook.get("events") or ()))
    return [item for hook in fired for item in parse(str(hook.get("manifest") or ""), namespace)]


def split_hooks(output: str) -> tuple[str, list[Tree]]:
    """Parts what `helm template` prints into the manifest and the hooks, as a release record has them."""
    documents, hooks = [], []
    for text in _SEPARATOR.split(output):
        item = next(iter(parse(text, "")), None) if HOOK in text else None
        if item and (events := at(item.body, "metadata", "annotations", HOOK)):
            fired = [event.strip().lower().replace("test-success", "test") for event in str(events).split(",")]
            hooks.append({"kind": item.kind, "name": item.name, "path": item.source, "manifest": text, "events": fired})
        else:
            documents.append(text)
    return "---".join(documents), hooks


def render(objects: Sequence[Rendered], masker: Masker | None = None) -> str:
    return "".join(
        "---\n"
        + (f"# Source: {item.source}\n" if item.source else "")
        + yaml.dump(masker.object(item.body) if masker else item.body)
        for item in objects
    )


def only_in(objects: Sequence[Rendered], others: Sequence[Rendered]) -> list[Rendered]:
    present = {item.identity for item in others}
    return [item for item in objects if item.identity not in present]


def diff(before: Any, after: Any) -> str:
    """A unified diff of two values as YAML, without file headers. None stands for absent."""
    old, new = ([] if side in (None, {}) else yaml_lines(side) for side in (before, after))
    if max(len(old), len(new)) > MAX_DIFF_LINES and old != new:
        return f"@@ Too long to compare: {len(old):,} lines before, {len(new):,} after @@"
    return "\n".join(list(difflib.unified_diff(old, new, lineterm=""))[2:])


def yaml_lines(value: Any) -> list[str]:
    """As `yaml.dump` sorts and writes it. That is slow, and the objects of a plan repeat a few hundred words."""
    try:
        return _lines(value)
    except (TypeError, ValueError):
        return yaml.dump(value, sort_keys=True).split("\n")[:-1]


def _lines(value: Any) -> list[str]:
    if isinstance(value, list) and value:
        return [f"{' ' if n else '-'} {line}" for item in value for n, line in enumerate(_inner(item))]
    if not (isinstance(value, dict) and value):
        raise TypeError("A lone value has an ending of its own.")
    found = []
    for key in sorted(value):
        if not (0 < len(key) < 100 and str.isascii(key) and key.isprintable()):
            raise ValueError("Such a key may take a line of its own.")
        lines = _inner(item := value[key])
        is_nested = item and isinstance(item, dict | list)
        found += [f"{_word(key)}:", *(f"  {line}" for line in lines)] if is_nested else [f"{_word(key)}: {lines[0]}"]
    return found


def _inner(item: Any) -> list[str]:
    return (_lines(item) if item else [str(item)]) if isinstance(item, dict | list) else [_word(item)]


@lru_cache(maxsize=4096, typed=True)
def _word(scalar: str | float | None) -> str:
    if len(str(scalar)) > 1000 or "\n" in str(scalar) or isinstance(scalar, float | tuple):
        raise ValueError("It is not worth keeping, or takes several lines.")
    return yaml.dump([scalar])[2:-1]


def changes(before: Sequence[Rendered], after: Sequence[Rendered], masker: Masker) -> list[Tree]:
    """One entry for each object that differs, deletions first."""
    old, new = ({item.identity: item for item in side} for side in (before, after))
    found = []
    for identity in sorted(old.keys() | new.keys(), key=lambda identity: (identity in new, identity)):
        was, becomes = old.get(identity), new.get(identity)
        if was and becomes and digest(was.body) == digest(becomes.body):
            continue
        item = becomes or old[identity]
        action = "create" if not was else "update" if becomes else "keep" if was.is_kept else "delete"
        templates = [digest(at(side.body, "spec", "template")) for side in (was, becomes) if side]
        shown = (masker.object(side.body) if side else None for side in (was, becomes))
        found.append(
            {
                **item.summary(),
                "name": masker.text(item.name),
                "action": action,
                "restarts": item.kind in WORKLOADS and len(set(templates)) == 2,
                "diff": "" if action == "keep" else diff(*shown),
            }
        )
    return found
