"""A chart repository and a real OCI registry on loopback, both filled by the Helm CLI."""

import base64
import json
import re
import shutil
import ssl
import subprocess
import tempfile
import threading
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.cluster import helm_binary
from tests.support.files import write_files
from tests.support.waiting import eventually

USERNAME, PASSWORD = LOGIN = ("reader", "open-sesame-42")
CREDENTIALS = {"username": USERNAME, "password": PASSWORD}
_BCRYPT_OF_PASSWORD = "$2b$04$QuarterdeckTestSaltAAeJXlAS9M4dShMGst6.6EF4KDbVgyyyOG"


def basic(login):
    return f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"


def helm(*arguments, major=4):
    result = subprocess.run([helm_binary(major), *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def package(files, destination, version=None, major=4):
    """`helm package` of `{path: text}`, with `version` in place of that in Chart.yaml. Returns the archive's path."""
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--destination={destination}", *([f"--version={version}"] if version else [])]
        printed = helm("package", write_files(Path(folder), files), *options, major=major)
    return Path(printed.rpartition(": ")[2].strip())


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server.site, self.path.partition("?")[0]
        site.requests.append((path, self.headers["Authorization"]))
        if site.is_down:
            self.close_connection = True
        elif site.login and self.headers["Authorization"] != basic(site.login):
            self.answer(401, {"WWW-Authenticate": 'Basic realm="charts"'})
        elif path in site.routes:
            self.answer(*site.routes[path](self))
        else:
            super().do_GET()

    def answer(self, status, headers, body=b""):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class ChartRepository:
    """Serves `folder` while it is entered. With `login` it wants Basic auth; `tls` is (certificate, key) files."""

    def __init__(self, folder, login=None, tls=None, major=4):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.login, self.major = folder, login, major
        self.requests = []  # (path, Authorization header)
        self.routes = {}  # path: a function from the request to (status, headers, body)
        self.is_down = False  # if set, it hangs up on every request
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), lambda *request: _Handler(*request, directory=folder))
        self._http.site = self
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def settings(self):
        """For `POST /api/v1/repositories`, besides a name."""
        return {"url": self.url, **(dict(zip(CREDENTIALS, self.login, strict=True)) if self.login else {})}

    def publish(self, files, *versions):
        """Packages the chart at each version, or at its own, and returns the last archive's URL."""
        archives = [package(files, self.folder, version, self.major) for version in versions or [None]]
        self.index()
        return f"{self.url}/{archives[-1].name}"

    def index(self, *options):
        helm("repo", "index", self.folder, *options, major=self.major)


class OciRegistry:
    """Debian's docker-registry over plain HTTP while it is entered. `auth` replaces the need for LOGIN."""

    def __init__(self, folder, auth="htpasswd", major=4, **configuration):
        if not shutil.which("docker-registry"):
            pytest.skip("docker-registry is not installed.")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.major, self._auth, self._configuration = folder, major, auth, configuration
        self.host = "127.0.0.1:0"

    def __enter__(self):
        """Entering it again brings it back at the same address."""
        users, log = self.folder / "htpasswd", self.folder / "registry.log"
        users.write_text(f"{USERNAME}:{_BCRYPT_OF_PASSWORD}\n")
        auth = {"htpasswd": {"realm": "charts", "path": str(users)}} if self._auth == "htpasswd" else self._auth
        configuration = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "storage")}},
            "http": {"addr": self.host, "secret": "test"},
            **({"auth": auth} if auth else {}),
            **self._configuration,
        }
        (path := self.folder / "registry.yaml").write_text(json.dumps(configuration))
        with log.open("w") as output:
            self._process = subprocess.Popen(["docker-registry", "serve", path], stdout=output, stderr=output)
        try:
            self.host = eventually(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()), 30)[1]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    @property
    def url(self):
        return f"oci://{self.host}/charts"

    @property
    def settings(self):
        """For `POST /api/v1/repositories`, besides a name."""
        return {"url": self.url, "plain_http": True, **(CREDENTIALS if self._auth else {})}

    def publish(self, files, *versions, major=None):
        """Pushes the chart at each version, or at its own, below `url`."""
        logins = self.folder / "logins.json"
        logins.write_text(json.dumps({"auths": {self.host: {"auth": basic(LOGIN).split()[1]}}}))
        for version in versions or [None]:
            archive = package(files, self.folder, version, major or self.major)
            helm("push", archive, self.url, "--plain-http", f"--registry-config={logins}", major=major or self.major)
