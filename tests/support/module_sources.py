"""Module trees published to a real Git repository or a real OCI registry."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import httpx

from tests.support.chart_servers import LOGIN
from tests.support.files import write_files

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


def _lay_out(folder, files):
    """A `Path` stands for a link."""
    write_files(folder, {name: content for name, content in files.items() if not isinstance(content, Path)})
    for name, target in files.items():
        if isinstance(target, Path):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)


class GitSource:
    def __init__(self, folder):
        folder.mkdir(parents=True)
        self.folder, self.url = folder, f"file://{folder}"
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout.strip()

    def publish(self, tag, files):
        self.git("rm", "-rf", "--ignore-unmatch", ".")
        _lay_out(self.folder, files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", tag)
        self.git("tag", "--force", "--annotate", "--message", tag, tag)
        return self.git("rev-parse", "HEAD")

    def go_away(self):
        shutil.move(self.folder, self.folder.with_suffix(".away"))

    def come_back(self):
        shutil.move(self.folder.with_suffix(".away"), self.folder)


def archive(files, top=".", mode="w:gz"):
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as tar:
        _lay_out(Path(folder), files)
        tar.add(folder, top)
    return packed.getvalue()


class OciSource:
    def __init__(self, registry, name="modules"):
        self._registry, self._base = registry, f"http://{registry.host}/v2/{name}"
        self.url = f"oci://{registry.host}/{name}"

    def publish(self, tag, files):
        return self.push(tag, [self.blob(archive(files))])["digest"]

    def blob(self, content, kind=LAYER, annotations=None):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        place = self._send("POST", f"{self._base}/blobs/uploads/").headers["Location"]
        self._send("PUT", f"{place}&digest={digest}", content=content)
        return {"mediaType": kind, "digest": digest, "size": len(content), "annotations": annotations or {}}

    def push(self, tag, layers, kind=MANIFEST):
        config = self.blob(b"{}", "application/vnd.oci.image.config.v1+json")
        return self.manifest(tag, kind, config=config, layers=layers)

    def manifest(self, tag, kind, **fields):
        body = json.dumps({"schemaVersion": 2, "mediaType": kind, **fields})
        answer = self._send("PUT", f"{self._base}/manifests/{tag}", content=body, headers={"Content-Type": kind})
        return {"mediaType": kind, "digest": answer.headers["Docker-Content-Digest"], "size": len(body)}

    def go_away(self):
        self._registry.__exit__()

    def come_back(self):
        self._registry.__enter__()

    def _send(self, method, url, **options):
        return httpx.request(method, url, auth=LOGIN, trust_env=False, verify=False, **options).raise_for_status()
