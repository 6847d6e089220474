"""An init container that holds a pod back if its host should have data, but its volume is empty."""

import copy
from pathlib import PurePosixPath

from project.common.trees import Tree, at, mappings_at
from releases_app.installations.desired.config import xml_files
from releases_app.installations.desired.manifest.model import Host, Installation, SecretKey, main_container
from releases_app.installations.desired.objects import pods, storage

NAME = "quarterdeck-check-volume"
SWITCH = "quarterdeck.io/check-volume"  # an annotation of the pod template
# In the host's ConfigMap, for as long as Quarterdeck takes the host to have its data.
MARK = {"has-data": "This host has joined its shard, and does not start on an empty volume.\n"}

_EMPTY = 3  # as an exit code
_SCRIPT = (
    f'[ -d "$1/metadata" ] || [ ! -e {pods.CONFIG_FOLDER}/conf.d/has-data ] || '
    f'{{ echo "The volume is empty. This host waits for Quarterdeck to rebuild it."; exit {_EMPTY}; }}'
)


def container(installation: Installation, host: Host, pod: Tree) -> Tree | None:
    """For that pod template. None where it could not run, or would not know where to look."""
    main = main_container(pod["spec"])
    has_no_shell = "distroless" in main["image"] or at(pod, "metadata", "annotations", SWITCH) == "no"
    if has_no_shell or _hides_folder(installation, host) or not storage.is_durable(installation, host):
        return None
    folder = storage.data_folder(installation, host)
    above = (folder / "metadata", folder, *folder.parents)
    mounts = [
        each
        for each in main["volumeMounts"]
        if PurePosixPath(each.get("mountPath", "")) in above or each.get("name") == host.config_map
    ]
    # Quotas and security policies ask the same of it as of the server.
    shared = ["image", "imagePullPolicy", "resources", "securityContext"]
    shared += ["env", "envFrom"] * any("subPathExpr" in each for each in mounts)
    own = {"name": NAME, "command": ["sh", "-c", _SCRIPT, NAME, str(folder)], "volumeMounts": mounts}
    return copy.deepcopy(own | {field: main[field] for field in shared if field in main})


def is_in(pod: Tree | None) -> bool:
    """In a pod or a pod template."""
    return any(each.get("name") == NAME for each in mappings_at(pod, "spec", "initContainers"))


def is_holding(pod: Tree | None) -> bool:
    for status in mappings_at(pod, "status", "initContainerStatuses"):
        if status.get("name") == NAME:
            ended = at(status, "state", "terminated") or at(status, "lastState", "terminated")
            return bool(at(ended, "exitCode") == _EMPTY)
    return False


def _hides_folder(installation: Installation, host: Host) -> bool:
    """Whether a Secret or a file says where the data lies."""
    texts = (text for files in (installation.files, host.files) for text in files.values() if isinstance(text, str))
    roots = (xml_files.parsed(text) for text in texts if "<path" in text)
    is_secret = isinstance(installation.settings.get("path", host.settings.get("path")), SecretKey)
    return is_secret or any(root is not None and root.find("path") is not None for root in roots)
