import json
import shlex
from contextlib import ExitStack

import pytest

from project.kube import credentials, logins
from tests.project.kube import authorities
from tests.project.kube.gateways import Front

EXEC_VERSION = "client.authentication.k8s.io/v1"


class Site:
    """A folder with a kubeconfig that leads through a front to the real API server."""

    def __init__(self, cluster, folder, stack):
        self.cluster, self.folder, self.stack = cluster, folder, stack
        self.token = credentials.load(str(cluster.kubeconfig)).user["token"]
        self.kubeconfig = folder / "kubeconfig"

    def open(self, shape="usual"):
        authority, pair = authorities.shapes()[shape] if shape else (authorities.ROOT, None)
        self.front = self.stack.enter_context(Front(self.cluster, self.token, self.folder, pair))
        self.authority = authority.pem
        return self

    def write(self, user=None, cluster=()):
        """A field whose value is None is left out."""
        cluster = {
            "server": self.front.url,
            "certificate-authority-data": authorities.inline(self.authority),
            **dict(cluster),
        }
        given = {key: value for key, value in cluster.items() if value is not None}
        context = credentials.Context("", given, {"token": self.token} if user is None else user)
        self.kubeconfig.write_text(json.dumps(context.as_kubeconfig()))
        return str(self.kubeconfig)

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def plugin(self, script, **fields):
        """A user whose plugin counts its runs. It lies beside the kubeconfig, and not in the working directory."""
        self.file("login", f"#!/bin/sh\ncd {shlex.quote(str(self.folder))}\necho $$ >> runs\n{script}\n")
        (self.folder / "login").chmod(0o755)
        return {"exec": {"apiVersion": EXEC_VERSION, "command": "./login", "interactiveMode": "Never", **fields}}

    def prints(self, version=EXEC_VERSION, **status):
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        return f"printf %s {shlex.quote(json.dumps(answer))}"

    @property
    def runs(self):
        return path.read_text().split() if (path := self.folder / "runs").exists() else []


@pytest.fixture
def site(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(logins, "_plugins", {})
    for name in ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with ExitStack() as stack:
        yield Site(cluster, tmp_path, stack)
