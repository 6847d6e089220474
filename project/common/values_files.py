"""Files that people mistake for values."""

from collections.abc import Iterator
from typing import Any

from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree, at, escape_pointer

_ENCRYPTED = "ENC[AES256_GCM,"
# By API group: what such a manifest is, and where it has the values.
_WRAPPERS = {
    "helm.toolkit.fluxcd.io": ("a Flux HelmRelease", "spec.values"),
    "source.toolkit.fluxcd.io": ("a Flux manifest", "spec.values of its HelmRelease"),
    "argoproj.io": ("an Argo CD Application", "spec.source.helm"),
    "helm.cattle.io": ("a HelmChart resource", "spec.valuesContent"),
}


def require_plain(values: Tree, source: str) -> None:
    if values.get("kind") and (wrapper := _WRAPPERS.get(str(values.get("apiVersion")).partition("/")[0])):
        raise Invalid(f"{source}: this is {wrapper[0]}, not values. Give only what it has under {wrapper[1]}.")
    if at(values, "sops", "mac") or any(_encrypted(values, "")):
        where = next(_encrypted({**values, "sops": None}, ""), "the file")
        raise Invalid(f"{source}: {where} is encrypted with SOPS. Decrypt it first, as with `sops --decrypt`.")


def require_content(text: str | bytes, source: str) -> None:
    """Most likely the command that was to write them has failed."""
    if not yaml.load_all(text, source):
        raise Invalid(f"There are no values in {source}. To remove all values, write `{{}}`.")


def _encrypted(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, str) and value.startswith(_ENCRYPTED):
        yield path
    # A resource with its own `sops` key is for an operator in the cluster to decrypt.
    elif isinstance(value, list) or (isinstance(value, dict) and not value.get("sops")):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _encrypted(item, f"{path}/{escape_pointer(str(key))}")
