"""A dogu's pod: its probes, its privileges, its limits, and the folders in which `doguctl` looks."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.descriptor_fields import OPERATOR, Volume
from releases_app.dogus.desired.ecosystem import GLOBAL_CONFIG, HEALTH_MAP, RECORD_PREFIX, Ecosystem

# A migration may take this long. The allowance always holds, because lowering it afterwards would restart the pod.
STARTUP_SECONDS = 3 * 3600
STARTUP_PERIOD = 2
TIME_ZONE = "quarterdeck.io/time-zone"

_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID")
_PROFILES = ("seLinuxOptions", "seccompProfile", "appArmorProfile")
_RESOURCES = {"memory": "memory", "cpu_core": "cpu", "storage": "ephemeral-storage"}
_SUFFIXES = {"": "", "b": "", "k": "Ki", "m": "Mi", "g": "Gi"}
_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)([bkmg]?)")
_CORES = re.compile(r"[0-9]{0,6}\.?[0-9]{1,9}m?")
_IDLE = ["sh", "-c", "trap exit TERM; while true; do sleep 3600 & wait; done"]
_COPY = (
    'mkdir -p "$1" && for file in /source/* /source/.[!.]*; do [ ! -f "$file" ] || cp -Lf "$file" "$1" || exit; done'
)
_SOURCES = {"ConfigMap": ("configMap", "name"), "Secret": ("secret", "secretName")}


@dataclass(frozen=True)
class Mount:
    """One of `spec.additionalMounts`: files of a ConfigMap or Secret, copied into a volume as the dogu starts."""

    source: Tree  # a volume of the pod
    volume: Volume
    folder: str


def spec(
    resource: Tree, descriptor: Descriptor, pull_secrets: Iterable[str], limits: Tree, platform: Ecosystem
) -> Tree:
    name = resource["metadata"]["name"]
    mounted = [*_mounted(name, descriptor), *([_zone_file()] if platform.time_zone else [])]
    is_supported = bool(at(resource, "spec", "supportMode"))
    container = {
        "name": name,
        "image": descriptor.tagged_image,
        "imagePullPolicy": "IfNotPresent",
        "env": [
            {"name": "POD_NAMESPACE", "value": resource["metadata"]["namespace"]},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}},
            {"name": "ECOSYSTEM_MULTINODE", "value": "true"},
            *([{"name": "TZ", "value": platform.time_zone}] if platform.time_zone else []),
            *([{"name": "SUPPORT_MODE", "value": "true"}] if is_supported else []),
        ],
        "resources": limits,
        "volumeMounts": [mount for _, mount in mounted],
        "securityContext": security_context(resource, descriptor),
        **({"command": list(_IDLE)} if is_supported else _probes(descriptor)),
    }
    # The Kubernetes account of this name comes with the manifests in the image.
    uses_api = any((each.kind, each.type) == ("k8s", OPERATOR) for each in descriptor.service_accounts)
    group = next((volume.group for volume in descriptor.volumes if volume.group is not None), None)
    copied = list(additional_mounts(resource, descriptor))
    first = [*filter(None, [_handover(name, descriptor)]), *(_copier(name, container, each) for each in copied)]
    aliases = [{"ip": address, "hostnames": [host]} for host, address in platform.host_aliases]
    return {
        "hostname": name,
        **({"hostAliases": aliases} if aliases else {}),
        "enableServiceLinks": False,  # variables such as LDAP_PORT would replace the dogu's own
        "automountServiceAccountToken": uses_api,
        **({"serviceAccountName": name} if uses_api else {}),
        **({"securityContext": {"fsGroup": group, "fsGroupChangePolicy": "OnRootMismatch"}} if group else {}),
        "imagePullSecrets": [{"name": secret} for secret in pull_secrets],
        **({"initContainers": [{**each, "resources": limits} for each in first]} if first else {}),
        "containers": [container],
        "volumes": [*{volume["name"]: volume for volume, _ in mounted}.values(), *(each.source for each in copied)],
    }


def keeps_data(descriptor: Descriptor) -> bool:
    return any(volume.needs_backup and not volume.config_map for volume in descriptor.volumes)


def security_context(resource: Tree, descriptor: Descriptor) -> Tree:
    """The descriptor changes the defaults, and the resource has the last word."""
    own, asked = descriptor.security, mapping_at(resource, "spec", "security")
    granted = set(_CAPABILITIES)
    for dropped, added in (
        (own.capabilities.drop, own.capabilities.add),
        (at(asked, "capabilities", "drop") or (), at(asked, "capabilities", "add") or ()),
    ):
        granted = (set() if "ALL" in dropped else granted - set(dropped)) | set(added)
        withheld = ["ALL"] if "ALL" not in granted else sorted(set(dropped) - set(added) - {"ALL"})
    return {
        "capabilities": {"drop": withheld, "add": sorted(granted)},
        "privileged": False,
        "runAsNonRoot": asked.get("runAsNonRoot", own.run_as_non_root),
        "readOnlyRootFilesystem": asked.get("readOnlyRootFileSystem", own.read_only_root_file_system),
        **{profile: asked[profile] for profile in _PROFILES if asked.get(profile)},
    }


def requirements(descriptor: Descriptor, settings: Tree) -> Tree:
    """From the settings under `container_config`. One that is present replaces the default, also if it is empty."""
    defaults = {each.name: each.default for each in descriptor.configuration}
    found: Tree = {}
    for bound in ("request", "limit"):
        for name, resource in _RESOURCES.items():
            key = f"container_config/{name}_{bound}"
            setting = at(settings, *key.split("/"))
            if text := str(defaults.get(key, "") if setting is None else setting).strip():
                source = f"The default of {key} in the descriptor" if setting is None else f"The setting {key}"
                found.setdefault(f"{bound}s", {})[resource] = _quantity(text, resource, source)
    return found


def _quantity(text: str, resource: str, source: str) -> str:
    if resource == "cpu" and _CORES.fullmatch(text):
        return text
    if resource != "cpu" and (size := _SIZE.fullmatch(text.lower())):
        return size[1] + _SUFFIXES[size[2]]
    form = "a number of cores, such as 0.5" if resource == "cpu" else "a number with b, k, m or g, such as 512m"
    raise Invalid(f"{source} must be {form}, not {text[:80]!r}.")


def additional_mounts(resource: Tree, descriptor: Descriptor) -> Iterator[Mount]:
    writable = {each.name: each for each in descriptor.volumes if not each.config_map}
    for index, each in enumerate(mappings_at(resource, "spec", "additionalMounts")):
        field = f"spec.additionalMounts[{index}]"
        kind, name, volume, folder = (str(each.get(key) or "") for key in ("sourceType", "name", "volume", "subfolder"))
        if kind not in _SOURCES or not name:
            raise Invalid(f"{field} needs a name, and the sourceType ConfigMap or Secret.")
        if volume not in writable:
            known = ", ".join(writable) or "none"
            raise Invalid(f"{field}.volume: {descriptor.name} has no volume {volume[:80]!r}. It has {known}.")
        if ".." in folder.split("/"):
            raise Invalid(f"{field}.subfolder must lie inside the volume, which {folder[:80]!r} does not.")
        form, key = _SOURCES[kind]
        path = posixpath.normpath(f"{writable[volume].path}/{folder}")
        yield Mount({"name": f"additional-mount-{index}", form: {key: name}}, writable[volume], path)


def lacks_a_mount(resource: Tree, descriptor: Descriptor, deployment: Tree) -> bool:
    """Whether the resource asks for a copy that the pod does not make. Cloudogu's init container counts too."""
    pod = at(deployment, "spec", "template", "spec")
    words = {
        str(word).removeprefix("-target=/dogumount")
        for container in mappings_at(pod, "initContainers")
        for word in container.get("args") or ()
    }
    sources = [_source(volume) for volume in mappings_at(pod, "volumes")]
    return any(
        _source(each.source) not in sources or each.folder.replace("$", "$$") not in words
        for each in additional_mounts(resource, descriptor)
    )


def _source(volume: Tree) -> list[str | None]:
    return [at(volume, *path) for path in _SOURCES.values()]


def _probes(descriptor: Descriptor) -> Tree:
    first = {check.type: check for check in reversed(descriptor.checks)}
    startup = {"periodSeconds": STARTUP_PERIOD, "failureThreshold": STARTUP_SECONDS // STARTUP_PERIOD}
    probes: Tree = {}
    if tcp := first.get("tcp"):
        probes["livenessProbe"] = {"tcpSocket": {"port": tcp.port}, "periodSeconds": 10, "failureThreshold": 180}
        # Without any, a dogu that never listens would pass for ready.
        probes["startupProbe"] = {"tcpSocket": {"port": tcp.port}, **startup}
    if state := first.get("state"):
        command = ["sh", "-c", f'test "$(doguctl state)" = {_word(state.state)}']
        probes["startupProbe"] = {"exec": {"command": command}, "timeoutSeconds": 10, **startup}
    return probes


def _mounted(name: str, descriptor: Descriptor) -> Iterator[tuple[Tree, Tree]]:
    """Volumes with their mounts. The platform's are optional, so that a dogu also starts without it."""
    described = dict.fromkeys([*(need.name for need in descriptor.needs), name])
    platform = {
        "/etc/ces/health": _config_map("dogu-health", HEALTH_MAP),
        "/etc/ces/config/global": _config_map("global-config", GLOBAL_CONFIG),
        "/etc/ces/config/normal": _config_map("normal-config", f"{name}-config"),
        "/etc/ces/config/sensitive": {
            "name": "sensitive-config",
            "secret": {"secretName": f"{name}-config", "optional": True},
        },
        **{f"/etc/ces/dogu_json/{each}": _config_map(f"{each}-dogu-json", RECORD_PREFIX + each) for each in described},
    }
    taken = {volume.path.rstrip("/") for volume in descriptor.volumes}
    for path, source in platform.items():
        if path not in taken:
            yield source, {"name": source["name"], "mountPath": path, "readOnly": True}
    if "/var/ces/state" not in taken:
        yield _own(name, Volume.model_validate({"Name": "state", "Path": "/var/ces/state", "NeedsBackup": False}))
    yield from (_own(name, volume) for volume in descriptor.volumes)


def _zone_file() -> tuple[Tree, Tree]:
    """From the pod's own annotation, so that it still starts once the operator's ConfigMap is uninstalled."""
    field = {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{TIME_ZONE}']"}
    source = {"name": "timezone-volume", "downwardAPI": {"items": [{"path": "timezone", "fieldRef": field}]}}
    return source, {"name": source["name"], "mountPath": "/etc/timezone", "subPath": "timezone", "readOnly": True}


def _config_map(volume: str, name: str) -> Tree:
    return {"name": volume, "configMap": {"name": name, "optional": True}}


def _own(name: str, volume: Volume) -> tuple[Tree, Tree]:
    source: Tree
    if volume.config_map:
        source = {"name": volume.name, "configMap": {"name": volume.config_map}}
        return source, {"name": volume.name, "mountPath": volume.path}
    if volume.needs_backup:
        source = {"name": f"{name}-data", "persistentVolumeClaim": {"claimName": name}}
    else:
        source = {"name": f"{name}-ephemeral", "emptyDir": {}}
    return source, {"name": source["name"], "mountPath": volume.path, "subPath": volume.name}


def _handover(name: str, descriptor: Descriptor) -> Tree | None:
    """Gives the volumes to their owners. It runs the dogu's own image, so that no other has to be pulled."""
    owned = [each for each in descriptor.volumes if not each.config_map and (each.owner, each.group) != (None, None)]
    if not owned:
        return None
    commands = (
        f"chown -hR {'' if each.owner is None else each.owner}{'' if each.group is None else f':{each.group}'} "
        + _word(each.path)
        for each in owned
    )
    return {
        "name": "dogu-volume-chown-init",
        "image": descriptor.tagged_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", " && ".join(commands)],
        "volumeMounts": [_own(name, volume)[1] for volume in owned],
        "securityContext": {
            "runAsUser": 0,
            "runAsNonRoot": False,
            "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE"]},
        },
    }


def _copier(name: str, container: Tree, mount: Mount) -> Tree:
    """It runs as the volume's owner, to whom the files then belong."""
    ids = {"runAsUser": mount.volume.owner, "runAsGroup": mount.volume.group}
    return {
        "name": mount.source["name"],
        "image": container["image"],
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", _COPY, "sh"],
        "args": [mount.folder.replace("$", "$$")],
        "volumeMounts": [{"name": mount.source["name"], "mountPath": "/source"}, _own(name, mount.volume)[1]],
        "securityContext": {
            **container["securityContext"],
            **{key: value for key, value in ids.items() if value is not None},
        },
    }


def _word(text: str) -> str:
    """Safe from the shell, and from the kubelet's `$(NAME)`."""
    return shlex.quote(text).replace("$", "$$")
