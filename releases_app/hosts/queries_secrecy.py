"""What to hide in a host's objects, events and logs: the secrets of its manifest, its templates and its Secrets."""

import hashlib
import html
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from project.common.errors import Invalid
from project.common.masking import Masker, names_a_secret
from project.common.trees import Tree, mapping_at, mappings_at
from project.kube.client import KubeClient
from project.storage import keys
from releases_app.helm.manifests import Rendered
from releases_app.hosts import crd, requests
from releases_app.hosts.manifest import normalising, secrets
from releases_app.hosts.manifest.model import TEMPLATE_KIND
from releases_app.hosts.models import Installation
from releases_app.inspection import secrecy

_PLACEHOLDER = re.compile(r"<secret:[0-9a-f]{10}>")
_ELEMENT = re.compile(r"<(?P<name>[\w.-]{1,100}+)(?:\s[^<>]*+)?(?<!/)>\s*+(?:<!\[CDATA\[)?+(?P<text>[^<]++)")


def masker_for(client: KubeClient, installation: Installation, objects: Sequence[Tree]) -> Masker:
    """It fails where the templates cannot be read, rather than show what may be a secret."""
    masker = keys.new_masker().learn_names(installation.namespace, installation.name).learn_objects(objects)
    templates = client.items(crd.path(kind=TEMPLATE_KIND))
    for manifest in (installation.manifest, *templates):
        spec = {"spec": mapping_at(manifest, "spec")}
        for secret in _hidden(spec, requests.masked(spec)):
            masker.learn_secrets(_spellings(secret))
    # Until the rollout reaches it, a host has the secrets of an earlier manifest.
    files = (text for each in objects for text in mapping_at(each, "data").values())
    masker.learn_secrets(html.unescape(_text_of(match)) for text in files for match in _secret_elements(text))
    pods = [each for each in objects if each["kind"] == "Pod"]
    for container in (each for pod in pods for each in mappings_at(pod, "spec", "containers")):
        masker.learn_values([entry for entry in mappings_at(container, "env") if "value" in entry])
    secrecy.learn_live(masker, client, _named_secrets(installation, templates), pods)
    return masker


def masked_object(masker: Masker, obj: Tree) -> Tree:
    """A secret element of a configuration file is masked where it stands, however short it is."""
    if files := mapping_at(obj, "data"):
        obj = {**obj, "data": {name: _masked_file(masker, text) for name, text in files.items()}}
    return masker.object(obj)


def _masked_file(masker: Masker, text: str) -> str:
    parts, position = [], 0
    for match in _secret_elements(text):
        parts += [text[position : match.start("text")], masker.values({"secret": _text_of(match)})["secret"]]
        position = match.start("text") + len(_text_of(match))
    return "".join([*parts, text[position:]])


def _secret_elements(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _ELEMENT.finditer(text) if match["name"] == "identity" or names_a_secret(match["name"]))


def _text_of(element: re.Match[str]) -> str:
    return element["text"].rstrip().removesuffix("]]>")


def _spellings(secret: str) -> list[str]:
    """As generated files have it."""
    return [secret, html.escape(secret, quote=False), hashlib.sha256(secret.encode()).hexdigest()]


def _hidden(plain: Any, masked: Any) -> Iterator[str]:
    """What stands in `plain` where `masked` has a placeholder."""
    if isinstance(plain, dict) and isinstance(masked, dict):
        for key in plain.keys() & masked.keys():
            yield from _hidden(plain[key], masked[key])
    elif isinstance(plain, list) and isinstance(masked, list):
        for pair in zip(plain, masked, strict=False):
            yield from _hidden(*pair)
    elif isinstance(masked, str) and plain != masked:
        first, *others = _PLACEHOLDER.split(masked)
        rest = str(plain).removeprefix(first)
        for following in others[:-1]:
            secret, _, rest = rest.partition(following) if following else ("", "", rest)
            yield secret
        yield rest.removesuffix(others[-1] if others else "")


def _named_secrets(installation: Installation, templates: Sequence[Tree]) -> list[Rendered]:
    """Also those that no pod mounts, such as a user's `k8s_secret_password`."""
    with suppress(Invalid):
        named = secrets.named_by(normalising.normalise(installation.manifest, templates))
        return [Rendered({"kind": "Secret", "metadata": {"name": key.name}}, key.namespace, "") for key in named]
    return []
