"""An image's configuration, read from its registry."""

import base64
import json
import re
from contextlib import suppress

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.charts import oci
from releases_app.charts.endpoints import Endpoint
from releases_app.helm.postrender import images

Login = tuple[str, str]

_MANIFESTS = ", ".join(
    (
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
    )
)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_PORT = re.compile(r"([0-9]{1,5})(?:/(tcp|udp|sctp))?", re.IGNORECASE)


class _ImageRegistry(oci.Registry):
    def configuration(self, path: str, tag: str) -> Tree:
        manifest = self._image_manifest(path, tag)
        # An index also lists attestations. Its images for Linux differ in their processor, not in their ports.
        linux = [each for each in mappings_at(manifest, "manifests") if at(each, "platform", "os") == "linux"]
        if linux:
            manifest = self._image_manifest(path, _digest(linux[0], f"{path}:{tag}"))
        digest = _digest(mapping_at(manifest, "config"), f"{path}:{tag}")
        return self._document(self.blob(path, digest, oci.MAX_DOCUMENT_BYTES))

    def _image_manifest(self, path: str, reference: str) -> Tree:
        return self._document(self._get(f"{path}/manifests/{reference}", accept=_MANIFESTS).body)


def read(image: str, tag: str, login: Login | None) -> Tree:
    host, _, path = images.repository(image).partition("/")
    return mapping_at(_ImageRegistry(Endpoint(f"oci://{host}", login)).configuration(path, tag), "config")


def exposed_ports(config: Tree) -> set[tuple[int, str]]:
    found = filter(None, map(_PORT.fullmatch, mapping_at(config, "ExposedPorts")))
    return {(int(each[1]), (each[2] or "tcp").upper()) for each in found if 0 < int(each[1]) < 65536}


def is_below(image: str, address: str) -> bool:
    return f"{images.repository(image)}/".startswith(f"{images.prefix(address)}/")


def login_in(pull_secret: Tree | None, image: str) -> Login | None:
    with suppress(ValueError):
        logins = mapping_at(json.loads(base64.b64decode(at(pull_secret, "data", ".dockerconfigjson") or "")), "auths")
        if address := max((each for each in logins if is_below(image, each)), key=len, default=""):
            entry = mapping_at(logins, address)
            username, _, password = base64.b64decode(str(entry.get("auth") or "")).decode().partition(":")
            return username or str(entry.get("username") or ""), password or str(entry.get("password") or "")
    return None


def _digest(entry: Tree, image: str) -> str:
    if not _DIGEST.fullmatch(digest := str(entry.get("digest"))):
        raise Invalid(f"{image} is not an image for Linux.")
    return digest
