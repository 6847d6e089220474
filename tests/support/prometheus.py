"""A real Prometheus on loopback."""

import socket
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import yaml

from project.processes import tools


@contextmanager
def running(folder, rules, jobs):
    """Yields a client of its API."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    every = {"scrape_interval": "1s", "evaluation_interval": "200ms"}
    config = {"global": every, "rule_files": [str(rules)], "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [tools.ensure("prometheus") / "prometheus", f"--web.listen-address={address}"]

    def ask(path, **query):
        assert process.poll() is None
        try:
            response = httpx.get(f"http://{address}/api/v1/{path}", params=query, trust_env=False, timeout=60)
        except httpx.TransportError as error:
            raise AssertionError from error
        assert response.status_code == 200, response.text
        return response.json()["data"]

    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield ask
        finally:
            process.kill()


@contextmanager
def scraping_files(folder, rules, names):
    """Each of these files in the folder is a job."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as files:
        threading.Thread(target=files.serve_forever, args=[0.05], daemon=True).start()
        target = [{"targets": [f"127.0.0.1:{files.server_port}"]}]
        jobs = [{"job_name": name, "metrics_path": f"/{name}", "static_configs": target} for name in names]
        try:
            with running(folder, rules, jobs) as ask:
                yield ask
        finally:
            files.shutdown()


def offer(file, text):
    """Whole or not at all."""
    file.with_name("draft").write_bytes(text)
    file.with_name("draft").rename(file)
