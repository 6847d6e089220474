"""A dogu registry on loopback, descriptors, and small dogus that really run."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from project.common.trees import digest
from project.sandbox.requirements import find_program
from tests.support.chart_servers import LOGIN, ChartRepository
from tests.support.files import write_files

COMMANDS = ("pre-upgrade", "post-upgrade", "upgrade-notification", "service-account-create", "service-account-remove")
DATA = {"Name": "data", "Path": "/data", "Owner": "1000", "Group": "1000"}

# `doguctl state [NEW]`, `doguctl config -e sa-PRODUCER/KEY`, and `doguctl healthy --wait --timeout SECONDS DOGU`.
DOGUCTL = """
    #!/bin/sh
    case "$1 $2" in
      "state ") cat /var/ces/state/state 2>/dev/null ;;
      state*) echo "$2" > /var/ces/state/state ;;
      "config -e") sed -n "/^${3%/*}:/,/^[^ ]/s/^ *${3#*/}: //p" /etc/ces/config/sensitive/config.yaml | grep . ;;
      "healthy --wait") timeout "$4" sh -c "until grep -qsx ready /etc/ces/health/$5; do sleep 0.2; done" ;;
      *) echo "doguctl cannot $*" >&2; exit 2 ;;
    esac
"""
STARTUP = """
    #!/bin/sh
    trap exit TERM
    httpd -p 8080 -h /www
    doguctl state ready
    sleep 86400 & wait
"""


def descriptor(name="official/shop", version="1.0.0-1", **fields):
    """A `dogu.json` as a tree. `fields` are spelt as in it."""
    return {"Name": name, "Version": version, "Image": f"sandbox.test/{name}", **fields}


def resource(described, namespace, api_version="v2", **spec):
    """The Dogu that asks for this descriptor."""
    return {
        "apiVersion": f"k8s.cloudogu.com/{api_version}",
        "kind": "Dogu",
        "metadata": {"name": described["Name"].partition("/")[2], "namespace": namespace},
        "spec": {"name": described["Name"], "version": described["Version"], **spec},
    }


def build(cluster, name="official/shop", version="1.0.0-1", scripts=None, files=None, **fields):
    """Loads an image into a cluster with real pods, and returns its descriptor.

    `scripts` is `{exposed command: lines of shell}`; each lands in /scripts. `files` is `{path in the image: text}`,
    where "startup.sh" replaces STARTUP and "k8s/..." are manifests. The dogu serves its version at :8080/version, and
    has it in /www/version.
    """
    scripts = scripts or {}
    assert set(scripts) <= set(COMMANDS)
    files = {
        "bin/doguctl": DOGUCTL,
        "startup.sh": STARTUP,
        "www/version": version,
        **{f"scripts/{command}.sh": f"#!/bin/sh\n{lines}\n" for command, lines in scripts.items()},
        **(files or {}),
    }
    # Tests share a node, so images that differ must not share a name.
    image = f"sandbox.test/{digest(repr(files))[:12]}/{name}"
    with tempfile.TemporaryDirectory() as folder:
        cluster.sandbox.load_image(f"{image}:{version}", write_files(_busybox(Path(folder)), files), ["/startup.sh"])
    defaults = {
        "Image": image,
        "HealthChecks": [{"Type": "tcp", "Port": 8080}, {"Type": "state"}],
        "ExposedCommands": [{"Name": command, "Command": f"/scripts/{command}.sh"} for command in scripts],
    }
    return descriptor(name, version, **{**defaults, **fields})


def _busybox(rootfs):
    for folder in ("bin", "tmp"):
        (rootfs / folder).mkdir()
    (rootfs / "tmp").chmod(0o1777)
    busybox = shutil.copy(find_program("busybox"), rootfs / "bin/busybox")
    for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (rootfs / "bin" / applet).symlink_to("busybox")
    return rootfs


def provide_volume(cluster, namespace, name, folder, size="10Gi"):
    """A PersistentVolume in `folder` for this dogu's claim. Its volume "data" is then `folder / "data"`."""
    folder.mkdir(parents=True, exist_ok=True)
    spec = {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": os.fspath(folder)},
        "claimRef": {"namespace": namespace, "name": name},
    }
    cluster.api.create(
        "/api/v1/persistentvolumes", {"metadata": {"generateName": f"{namespace}-{name}-"}, "spec": spec}
    )
    return folder


class DoguRegistry(ChartRepository):
    """Serves descriptors under one URL schema while it is entered. `is_down`, `requests` and `routes` are inherited."""

    def __init__(self, folder, schema="default", login=LOGIN):
        super().__init__(folder, login)
        self.schema = schema
        self._versions = {}

    @property
    def settings(self):
        """For `settings.DOGU_REGISTRY`."""
        username, password = self.login or ("", "")
        endpoint = f"{self.url}/api/v2/dogus" if self.schema == "default" else f"{self.url}/mirror"
        return {"ENDPOINT": endpoint, "USERNAME": username, "PASSWORD": password, "URLSCHEMA": self.schema}

    @property
    def environment(self):
        """For `serve`."""
        return {f"DOGU_REGISTRY_{name}": value for name, value in self.settings.items()}

    def publish(self, *descriptors):
        """Returns the last one."""
        for each in descriptors:
            self.publish_text(each["Name"], each["Version"], json.dumps(each))
        return descriptors[-1]

    def publish_text(self, name, version, text):
        listed = self._versions.setdefault(name, {})
        listed[version] = None
        if self.schema == "default":
            one, every = f"api/v2/dogus/{name}/{version}", f"api/v2/dogus/{name}/_versions"
        else:
            one, every = f"mirror/{name}/{version}/index.json", f"mirror/{name}/_versions.json"
        write_files(self.folder, {one: text, every: json.dumps([*listed])})
