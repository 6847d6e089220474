"""Values that a release takes from Secrets of its namespace, read with the rights of whoever asks."""

import base64
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from project.clusters import access
from project.common import yaml
from project.common.errors import Invalid, TooLarge
from project.common.trees import Path, Tree, mapping_at, merge
from project.kube.client import resource_path
from releases_app.helm.store import ReleaseRef
from releases_app.releases.desired import SecretValue


class MissingSecret(Invalid):
    code = "missing-secret"
    title = "A value cannot be read from its Secret"

    def __init__(self, message: str, source: SecretValue, part: str) -> None:
        super().__init__(message)
        self.source, self.part = source, part  # which of its fields is at fault


def read(release: ReleaseRef, sources: Sequence[SecretValue]) -> dict[Path, str]:
    @cache
    def secret(name: str) -> Tree | None:
        return access.client(release.cluster).find(resource_path("v1", "secrets", release.namespace, name))

    def value(source: SecretValue) -> str:
        where = f"Secret {release.namespace}/{source.secret} in the cluster {release.cluster}"
        if (found := secret(source.secret)) is None:
            raise MissingSecret(f"There is no {where}.", source, "secret")
        if source.key not in (data := mapping_at(found, "data")):
            raise MissingSecret(f"The {where} has no key {source.key}.", source, "key")
        try:
            return base64.b64decode(data[source.key]).decode()
        except UnicodeDecodeError:
            flaw = f"The key {source.key} of the {where} is not text, as a value has to be."
            raise MissingSecret(flaw, source, "key") from None

    found, size = {}, 0
    for source in sources:
        found[source.keys] = text = value(source)
        if (size := size + len(text)) > yaml.MAX_BYTES:
            raise TooLarge(f"The values from Secrets are larger than the limit of {yaml.MAX_BYTES >> 20} MiB.")
    return found


def as_values(by_path: Mapping[Path, str]) -> Tree:
    def nested(path: Path, text: str) -> Any:
        return {path[0]: nested(path[1:], text)} if path else text

    return merge(*(nested(path, text) for path, text in by_path.items()))
