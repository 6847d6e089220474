"""Versions in an OCI registry: what `oras push` and `flux push artifact` make, or an image of nothing but files."""

import gzip
import re
from pathlib import Path

from modules_app.folders import packed
from modules_app.sources import remote, setting
from modules_app.sources.remote import BRANCH, REVISION, TAG, Fetched, Version
from modules_app.sources.setting import Source
from project.common import downloads, tarballs
from project.common.errors import Invalid, TooLarge
from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.charts import oci
from releases_app.charts.endpoints import Endpoint

MAX_LAYERS = 500

_ACCEPTED = (
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json"
)
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_TITLE, _IS_A_FOLDER = "org.opencontainers.image.title", "io.deis.oras.content.unpack"


def _connect(source: Source) -> tuple[oci.Registry, str]:
    ca = Path(source.ca_file).read_text(errors="replace") if source.ca_file else ""
    registry = oci.Registry(Endpoint(source.url, source.login, ca, source.plain_http))
    registry.without_tls = f"{setting.variable(source.name, 'PLAIN_HTTP')}=true"
    registry.other_host = "A module source's credentials go only to its own host."
    return registry, source.url.removeprefix("oci://").partition("/")[2]


def _kind(name: str) -> str:
    """`latest` is meant to move."""
    return REVISION if oci.DIGEST.fullmatch(name) else BRANCH if name == "latest" else TAG


def versions(source: Source) -> list[Version]:
    registry, path = _connect(source)
    return [Version(tag, _kind(tag)) for tag in registry.tags(path)]


def resolve(source: Source, name: str) -> Version:
    registry, path = _connect(source)
    try:
        if _TAG.fullmatch(name) or oci.DIGEST.fullmatch(name):
            return Version(name, _kind(name), registry.any_manifest(path, name, _ACCEPTED)[0])
    except downloads.Refused as refusal:
        if refusal.answer.status != 404:
            raise
    raise remote.unknown(source, name, versions(source))


def fetch(source: Source, version: Version) -> Fetched:
    (registry, path), what = _connect(source), f"{version.name} of {source.name}"
    manifest = registry.any_manifest(path, version.revision, _ACCEPTED)[1]
    if "manifests" in manifest:  # Docker puts even one image in an index, beside its attestation
        images = [each for each in mappings_at(manifest, "manifests") if at(each, "platform", "os") != "unknown"]
        if len(images) != 1:
            raise Invalid(f"{what} is an index of {len(images)} images. Name the digest of one.")
        manifest = registry.any_manifest(path, _digest(images[0], what), _ACCEPTED)[1]
    if len(layers := mappings_at(manifest, "layers")) > MAX_LAYERS:
        raise TooLarge(f"{what} has more than {MAX_LAYERS} layers.")
    budget, left, entries = tarballs.Budget(what), remote.MAX_ARCHIVE_BYTES, dict[str, packed.Entry]()
    for layer in layers:
        content = registry.blob(path, _digest(layer, what), remote.MAX_ARCHIVE_BYTES)
        if (left := left - len(content)) < 0:
            raise TooLarge(f"{what} is larger than the limit of {remote.MAX_ARCHIVE_BYTES >> 20} MiB.")
        entries |= _files(mapping_at(layer, "annotations"), content, budget)
    if any(name.rpartition("/")[2].startswith(".wh.") for name in entries):
        raise Invalid(f"{what} has a layer that deletes files. Build the image `FROM scratch`, and only copy into it.")
    if flaw := tarballs.unwritable(entries):
        raise Invalid(f"{what} holds {flaw.replace('outside the chart', 'outside its tree')}.")
    tree = remote.folder_of_tree(source, entries)
    return Fetched(version, packed.below(entries, tree), remote.has_global_hooks(entries, tree))


def _digest(descriptor: Tree, what: str) -> str:
    if not oci.DIGEST.fullmatch(digest := str(descriptor.get("digest"))):
        raise Invalid(f"The manifest of {what} names a part without a SHA-256 digest.")
    return digest


def _files(annotations: Tree, content: bytes, budget: tarballs.Budget) -> packed.Entries:
    """ORAS makes a layer of each file that it is given, with the media type of an archive and without its mode."""
    title = str(annotations.get(_TITLE, ""))
    is_archive = title.endswith((".tar", ".tgz", ".tar.gz")) and "/charts/" not in title
    if title and not is_archive and annotations.get(_IS_A_FOLDER) != "true":
        budget.spend(len(content), members=1)
        kind = packed.PROGRAM if content.startswith((b"#!", b"\x7fELF")) else packed.FILE
        return {packed.tidy(title): packed.Entry(kind, content)}
    return packed.unpack(gzip.compress(content, 0) if content[257:262] == b"ustar" else content, budget)
