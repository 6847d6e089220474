"""Container images built from a folder, as archives that containerd imports."""

import hashlib
import io
import json
import platform
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

SEARCH_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def architecture() -> str:
    """This machine's, as Kubernetes and image manifests spell it."""
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def write_archive(archive: Path, rootfs: Path, entrypoints: Mapping[str, list[str]]) -> None:
    """One image for each name, all with the folder as their only layer."""
    with tempfile.TemporaryFile(dir=archive.parent) as layer, tarfile.open(archive, "w") as bundle:
        with tarfile.open(fileobj=layer, mode="w") as files:
            for entry in sorted(rootfs.iterdir()):
                files.add(entry, entry.name, filter=_without_time)
        member = tarfile.TarInfo("layer.tar")
        member.size = layer.tell()
        layer.seek(0)
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
        layer.seek(0)
        bundle.addfile(member, layer)

        manifest = []
        for index, (name, entrypoint) in enumerate(entrypoints.items()):
            configuration = {
                "os": "linux",
                "architecture": architecture(),
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
                "config": {"Env": [SEARCH_PATH], "Entrypoint": entrypoint},
            }
            _add_json(bundle, f"image-{index}.json", configuration)
            manifest.append({"RepoTags": [name], "Config": f"image-{index}.json", "Layers": [member.name]})
        _add_json(bundle, "manifest.json", manifest)


def _without_time(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """The same files then make the same image, which containerd stores once."""
    member.mtime = 0
    return member


def _add_json(bundle: tarfile.TarFile, name: str, document: object) -> None:
    content = json.dumps(document).encode()
    member = tarfile.TarInfo(name)
    member.size = len(content)
    bundle.addfile(member, io.BytesIO(content))
