"""What refreshing a large index costs, beside loading it whole with PyYAML: `python -m benchmarks.chart_index`."""

import hashlib
import os
import resource
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import django
import yaml
from django.core.management import call_command

CHARTS, VERSIONS = 150, 190
ENTRY = """\
  - annotations: {{category: Database, licenses: Apache-2.0, images: "{padding}"}}
    apiVersion: v2
    appVersion: {version}
    created: "2024-05-06T10:11:12.123456789Z"
    dependencies: [{{name: common, repository: "oci://registry.example.com/charts", tags: [common], version: 2.x.x}}]
    description: {padding}
    digest: {digest}
    keywords: [cache, database]
    maintainers: [{{name: Example, url: "https://example.com"}}]
    name: {name}
    urls: ["https://charts.example.com/{name}-{version}.tgz"]
    version: {version}
"""


def write_index(path: Path) -> None:
    with path.open("w") as file:
        file.write("apiVersion: v1\nentries:\n")
        for name in (f"chart-{number}" for number in range(CHARTS)):
            file.write(f"  {name}:\n")
            for version in (f"1.{minor}.0" for minor in range(VERSIONS)):
                digest = hashlib.sha256(f"{name}{version}".encode()).hexdigest()
                file.write(ENTRY.format(name=name, version=version, digest=digest, padding="some words " * 27))


def report(what: str, who: int, before: resource.struct_rusage) -> None:
    now = resource.getrusage(who)
    seconds = now.ru_utime + now.ru_stime - before.ru_utime - before.ru_stime
    print(f"{what}: {seconds:.1f} s of processor time, peak memory +{(now.ru_maxrss - before.ru_maxrss) >> 10} MiB")


def main(folder: Path) -> None:
    os.environ.pop("DATABASE_URL", None)
    os.environ |= {"DJANGO_SETTINGS_MODULE": "project.settings", "QUARTERDECK_DATA_DIR": str(folder / "data")}
    django.setup()
    call_command("migrate", verbosity=0)
    from project.accounts.roles import COMMAND_LINE
    from releases_app.charts import repositories

    write_index(index := folder / "index.yaml")
    print(f"{index.stat().st_size >> 20} MiB, {CHARTS * VERSIONS:,} versions")
    http = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=http.serve_forever, daemon=True).start()

    own, child = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    started = time.monotonic()
    repository = repositories.create(COMMAND_LINE, "large", {"url": f"http://127.0.0.1:{http.server_port}"})
    print(f"{repository.listings.count()} charts after {time.monotonic() - started:.1f} s")
    report("The process that refreshes", resource.RUSAGE_SELF, own)
    report("Its reader", resource.RUSAGE_CHILDREN, child)

    own = resource.getrusage(resource.RUSAGE_SELF)
    yaml.load(index.read_bytes(), yaml.CSafeLoader)
    report("yaml.load with libyaml", resource.RUSAGE_SELF, own)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
