"""What Quarterdeck changes in a rendered manifest: pull secrets, duplicate `env` names and labels.

A preview and a run both call `apply`, so they come out the same.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml as pyyaml

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.helm import manifests
from releases_app.helm.postrender import env, images

MAX_DOCUMENT_BYTES = 64 << 20

_IN_TEMPLATE = ("spec", "template", "spec")
_POD_SPEC_PATHS = {
    "Pod": ("spec",),
    "PodTemplate": ("template", "spec"),
    "CronJob": ("spec", "jobTemplate", *_IN_TEMPLATE),
    **dict.fromkeys(("Deployment", "DaemonSet", "StatefulSet", "Job"), _IN_TEMPLATE),
    **dict.fromkeys(("ReplicaSet", "ReplicationController"), _IN_TEMPLATE),
}
# A custom kind may share a name with one of these, but not its schema.
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
DOCUMENT_START = re.compile(r"^(?=---(?:\s|\Z))", re.MULTILINE)
_HEADER = re.compile(r"(?:---(?:[ \t]+#.*|[ \t\r]*)\n)?(?:[ \t\r]*(?:#.*)?\n)*")


@dataclass(frozen=True)
class PullSecret:
    prefix: str  # a registry's host, and perhaps a path
    name: str
    namespaces: tuple[str, ...] = ()  # empty means all


@dataclass(frozen=True)
class Rules:
    pull_secrets: Sequence[PullSecret] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # for each object itself, not for its pods
    env_as_written: Sequence[str] = ()  # containers whose repeated names stay, see `with_repeated_env`
    accounts: Mapping[str, list[Tree]] = field(default_factory=dict)  # the pull secrets of live ones, by namespace/name


@dataclass(frozen=True)
class Result:
    text: str
    changed: bool
    secrets: frozenset[tuple[str, str]]  # (namespace, name) of the pull secrets that must exist
    notes: list[str]
    accounts: frozenset[str]  # those that the manifest lacks, and whose pull secrets its pods have to keep


def apply(manifest: str, namespace: str, rules: Rules) -> Result:
    """Documents that need no change pass byte for byte. So do those that cannot be read, for Helm to judge."""
    editor = _Editor(namespace, rules)
    texts = DOCUMENT_START.split(manifest)
    documents = [editor.read(text) for text in texts]
    written = "".join(
        rewritten(text, document) if editor.edit(document) else text
        for text, document in zip(texts, documents, strict=True)
    )
    notes = list(dict.fromkeys(editor.notes))
    return Result(written, written != manifest, frozenset(editor.secrets), notes, frozenset(editor.live_accounts))


def with_repeated_env(bodies: Iterable[Tree], namespace: str) -> list[str]:
    """The containers that repeat an `env` name. Once that is deployed, a patch which drops one entry drops them all."""
    return [
        _place(body, namespace, container)
        for body in bodies
        if (path := _POD_SPEC_PATHS.get(_built_in_kind(body)))
        for container in _containers(mapping_at(body, *path))
        if len(entries := mappings_at(container, "env")) > len({str(entry.get("name")) for entry in entries})
    ]


def _place(body: Tree, namespace: str, container: Tree) -> str:
    return f"{body['kind']}/{at(body, 'metadata', 'namespace') or namespace}/{_name(body)}/{container.get('name')}"


class _Editor:
    def __init__(self, namespace: str, rules: Rules) -> None:
        self._namespace, self._rules = namespace, rules
        self._accounts: dict[tuple[str, str], list[Tree]] = {}
        self.secrets: set[tuple[str, str]] = set()
        self.live_accounts: set[str] = set()
        self.notes: list[str] = []

    def read(self, text: str) -> Any:
        """None if there is nothing to do with it. That spares parsing CRDs, which are most of a large manifest."""
        if not (self._rules.labels or "ontainers" in text or "ServiceAccount" in text):
            return None
        try:
            found = yaml.load_all(text, "A rendered document", MAX_DOCUMENT_BYTES)
        except Invalid as problem:
            self.notes.append(f"{problem} It is not post-rendered.")
            return None
        if len(found) != 1:
            return None
        # Aliases share one value. A label added to it would also appear in the selector that is its alias.
        source, document = manifests.take_source(found[0]), json.loads(json.dumps(found[0]))
        manifests.put_source(document, source)
        for body in _objects(document):
            if _built_in_kind(body) == "ServiceAccount":
                self._accounts[self._namespace_of(body), _name(body)] = mappings_at(body, "imagePullSecrets")
        return document

    def edit(self, document: Any) -> bool:
        """Whether it changed."""
        before = json.dumps(document)
        for body in _objects(document):
            self._label(body)
            if (path := _POD_SPEC_PATHS.get(_built_in_kind(body))) and (pod := mapping_at(body, *path)):
                subject = f"{body['kind']} {_name(body)}"
                self._add_pull_secrets(pod, self._namespace_of(body), subject)
                for container in _containers(pod):
                    if _place(body, self._namespace, container) in self._rules.env_as_written:
                        continue
                    notes = env.resolve_duplicates(container)
                    self.notes += [f"{subject}, container {container.get('name')}: {note}" for note in notes]
        return json.dumps(document) != before

    def _namespace_of(self, body: Tree) -> str:
        return str(at(body, "metadata", "namespace") or self._namespace)

    def _label(self, body: Tree) -> None:
        metadata = body.get("metadata")
        if self._rules.labels and isinstance(metadata, dict) and isinstance(own := metadata.get("labels") or {}, dict):
            metadata["labels"] = own | dict(sorted(self._rules.labels.items()))

    def _add_pull_secrets(self, pod: Tree, namespace: str, subject: str) -> None:
        needed = []
        for image in _images(pod):
            if rule := self._rule_for(image, namespace):
                needed.append(rule.name)
                if (host := image.partition("/")[0]) != host.lower() and "/" in image:
                    self.notes.append(
                        f"{subject}: write {host} in lower case, or the kubelet will not use the pull secret for it."
                    )
        own = pod.get("imagePullSecrets") or []
        if not needed or not isinstance(own, list):
            return
        self.secrets |= {(namespace, name) for name in needed}
        # Kubernetes gives a pod its account's pull secrets only if the pod names none.
        account = str(pod.get("serviceAccountName") or pod.get("serviceAccount") or "default")
        if not own and (own := self._accounts.get((namespace, account))) is None:
            self.live_accounts.add(f"{namespace}/{account}")
            own = self._rules.accounts.get(f"{namespace}/{account}", [])
        references = [*own, *({"name": name} for name in needed)]
        pod["imagePullSecrets"] = list({json.dumps(reference): reference for reference in references}.values())

    def _rule_for(self, image: str, namespace: str) -> PullSecret | None:
        """The longest prefix wins, and then a rule that names the namespace."""
        repository = images.repository(image)
        ranked = [
            ((-len(prefix), not rule.namespaces, rule.name), rule)
            for rule in self._rules.pull_secrets
            if not rule.namespaces or namespace in rule.namespaces
            if f"{repository}/".startswith(f"{(prefix := images.prefix(rule.prefix))}/")
        ]
        return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _objects(document: Any) -> Iterator[Tree]:
    if not isinstance(document, dict):
        return
    if str(document.get("kind")).endswith("List") and isinstance(document.get("items"), list):
        for item in document["items"]:
            yield from _objects(item)
    else:
        yield document


def _built_in_kind(body: Tree) -> str:
    return str(body.get("kind")) if str(body.get("apiVersion")).rpartition("/")[0] in _BUILT_IN_GROUPS else ""


def _name(body: Tree) -> str:
    return str(at(body, "metadata", "name") or at(body, "metadata", "generateName") or "")


def _containers(pod: Tree) -> list[Tree]:
    return [each for key in ("initContainers", "containers", "ephemeralContainers") for each in mappings_at(pod, key)]


def _images(pod: Tree) -> list[str]:
    named = [container.get("image") for container in _containers(pod)]
    named += [at(volume, "image", "reference") for volume in mappings_at(pod, "volumes")]
    return [image.strip() for image in named if isinstance(image, str) and image.strip()]


class _QuotingDumper(pyyaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> pyyaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"')


_QuotingDumper.add_representer(str, _QuotingDumper.represent_text)


def rewritten(text: str, document: Any) -> str:
    header = found[0] if (found := _HEADER.match(text)) else ""
    if text.startswith("---") and not header:  # the content began on the separator's line
        header = "---\n"
    body = yaml.dump(document)
    # Helm trims the white space around a document, which must not be the end of its last value.
    if body.endswith("\n...\n") or body[-2].isspace():
        body = pyyaml.dump(document, Dumper=_QuotingDumper, allow_unicode=True, sort_keys=False, width=1 << 30)
    return header + body
