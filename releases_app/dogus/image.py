"""What a dogu's image holds: its ports, from its registry, and its files, through a temporary pod."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime

from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.errors import Conflict, Invalid, NotFound, Problem, TooLarge
from project.common.trees import Tree, at, mapping_at, mappings_at
from project.kube import exec, health, writes
from project.kube.client import KubeClient, resource_path
from project.kube.status_fields import is_going
from project.operations.kinds import Wait
from project.operations.run import Run
from project.sandbox.containerd import BUSYBOX_IMAGE
from releases_app.dogus import image_config
from releases_app.dogus.desired import objects, routes
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.objects import ImageFacts
from releases_app.dogus.desired.pod import requirements, security_context
from releases_app.dogus.observed.configuration import Store
from releases_app.registries import pull_secrets
from releases_app.registries.models import Registry

# Not `dogu.name`, or the dogu's Service would send requests to the pod.
POD_LABEL = "quarterdeck.io/image-of"
POD_SECONDS = 3600  # after which it ends by itself
PULL_SECONDS = 1800
MAX_FILE_BYTES = exec.KEPT_BYTES - 1
MAX_MANIFEST_FILES = 100
NOTIFICATION_SECONDS = 30
MAX_NOTIFICATION_CHARACTERS = 4000
LOOK_SECONDS = 1

_IMAGE_ANNOTATION = "quarterdeck.io/image"  # an admission webhook may point the container at a mirror
_SANDBOX_HOST = BUSYBOX_IMAGE.partition("/")[0]
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_NAMESPACE_ACTION = re.compile(rb"(?:(?<!\s)\s*\{\{-\s|\{\{)\s*\.Namespace\s*(?:\}\}|-\}\}\s*)")
_LIST_MANIFESTS = r'for file in /k8s/*; do if [ -f "$file" ]; then printf "%s\0" "$file"; fi; done'


class CannotOpen(Problem):
    code = "image-unusable"
    title = "The dogu's image cannot be used"


def facts(descriptor: Descriptor, client: KubeClient, resource: Tree) -> ImageFacts:
    """Only reads, so a preview may call it."""
    namespace, name = resource["metadata"]["namespace"], resource["metadata"]["name"]
    registry = _registry_of(descriptor, namespace)
    service = client.find(resource_path("v1", "services", namespace, name))
    known = replace(facts_from_cluster(client, resource, descriptor), web_routes=routes.of(service)[routes.WEB] or "")
    if descriptor.image.startswith(f"{_SANDBOX_HOST}/"):
        reason = "The sandbox's images are in no registry."
    else:
        login: image_config.Login | None
        if registry:
            login = (registry.username, registry.password)
        else:
            platform = client.find(resource_path("v1", "secrets", namespace, objects.PLATFORM_PULL_SECRET))
            login = image_config.login_in(platform, descriptor.image)
        try:
            config = image_config.read(descriptor.image, descriptor.version, login)
        except Problem as problem:
            reason = str(problem)
        else:
            ports = image_config.exposed_ports(config)
            web_routes = routes.web(name, ports, config) or known.web_routes
            return replace(known, ports=tuple(sorted(ports)), web_routes=web_routes)
    # A registry that is down for a moment must not cost a running dogu its ports.
    ports = {(each["port"], each["protocol"]) for each in mappings_at(service, "spec", "ports")}
    ports |= {(each.container, each.type.upper()) for each in descriptor.exposed_ports}
    ports |= {(check.port, "TCP") for check in descriptor.checks if check.port}
    note = f"The ports of {descriptor.tagged_image} are taken from its descriptor, not from the image, "
    note += f"and its web routes stay as they are. {reason}"
    return replace(known, ports=tuple(sorted(ports)), note=note)


def facts_from_cluster(client: KubeClient, resource: Tree, descriptor: Descriptor) -> ImageFacts:
    """All but the ports and the routes, which take a look at the image."""
    secrets = _pull_secrets(_registry_of(descriptor, resource["metadata"]["namespace"]))
    return ImageFacts((), secrets, requirements(descriptor, Store(client, resource).settings()))


def opened(run: Run, client: KubeClient, resource: Tree, descriptor: Descriptor) -> Tree | Wait:
    """A running pod of the image that does nothing. Call it again in each step that needs one."""
    run.check()
    if not (pod := client.find(_pod_path(resource))):
        pod = _create(run, client, resource, descriptor)
    elif at(pod, "metadata", "labels", POD_LABEL) != resource["metadata"]["name"]:
        raise Conflict(f"The pod {pod['metadata']['name']} was not made by Quarterdeck, which needs its name.")
    elif _is_spent(pod, descriptor):
        close(client, resource)
        return _waiting("An earlier temporary pod is being removed.")
    state = mapping_at(next(iter(mappings_at(pod, "status", "containerStatuses")), {}), "state")
    if "running" in state:
        return pod
    found = health.of(pod)
    if at(state, "waiting", "reason") in _PULL_FAILURES:
        failure = f"cannot be pulled: {at(state, 'waiting', 'message') or at(state, 'waiting', 'reason')}"
    elif "terminated" in state or (state and found.state == health.UNHEALTHY) or at(pod, "status", "phase") == "Failed":
        failure = f"cannot be started: {at(state, 'terminated', 'message') or found.reason}"
    else:
        return _waiting(f"A temporary pod of {descriptor.tagged_image} is starting. {found.reason}")
    close(client, resource)  # so that a retry does not sit out the kubelet's back-off
    raise CannotOpen(f"The image {descriptor.tagged_image} {failure}")


def close(client: KubeClient, resource: Tree) -> None:
    pod = client.find(_pod_path(resource))
    if pod and at(pod, "metadata", "labels", POD_LABEL) == resource["metadata"]["name"]:
        # It holds no data, so its name may be free before the node has stopped it.
        writes.delete_exactly(client, _pod_path(resource), pod["metadata"]["uid"], gracePeriodSeconds=0)


def read_file(client: KubeClient, pod: Tree, path: str) -> bytes:
    """A bare name is also looked for on the image's PATH, as a command would be."""
    script = f'file=$1; [ -f "$file" ] || file=$(command -v "$1") || file=$1; head -c {MAX_FILE_BYTES + 1} < "$file"'
    result = exec.run(client, pod, ["sh", "-c", script, "sh", path])
    if result.exit_code:
        raise NotFound(f"{path} cannot be read from the image {_image(pod)}: {_text(result.stderr)[-300:]}")
    if len(result.stdout) > MAX_FILE_BYTES:
        raise TooLarge(f"{path} in the image {_image(pod)} is larger than the limit of 1 MiB.")
    return result.stdout


def manifests(client: KubeClient, pod: Tree) -> list[Tree]:
    """The objects in the files directly under /k8s/, in the order of the files' names."""
    listing = exec.run(client, pod, ["sh", "-c", _LIST_MANIFESTS])
    if listing.exit_code:
        raise CannotOpen(f"/k8s/ cannot be listed in the image {_image(pod)}: {_text(listing.stderr)[-300:]}")
    paths = sorted(filter(None, listing.stdout.decode(errors="replace").split("\0")))
    if len(paths) > MAX_MANIFEST_FILES:
        raise TooLarge(f"The image {_image(pod)} has more than the limit of {MAX_MANIFEST_FILES} files under /k8s/.")
    namespace = pod["metadata"]["namespace"]
    return [
        manifest
        for path in paths
        for manifest in parse_manifests(read_file(client, pod, path), namespace, f"{path} in the image {_image(pod)}")
    ]


def parse_manifests(template: bytes, namespace: str, source: str) -> list[Tree]:
    """The files are Go templates that are given nothing but the namespace."""
    # YAML would read a namespace such as `no` or `123` as something else, so the name goes in afterwards.
    mark = "quarterdeck-namespace-mark"
    text = _NAMESPACE_ACTION.sub(mark.encode(), template)
    if (position := text.find(b"{{")) >= 0:
        line = text.count(b"\n", 0, position) + 1
        raise Invalid(f"{source}, line {line}: the only template action that can be used is {{{{ .Namespace }}}}.")
    documents = json.loads(json.dumps(yaml.load_all(text, source)).replace(mark, namespace))
    found = [item for each in documents for item in _unlisted(each)]
    for number, manifest in enumerate(found, 1):
        for path in ("apiVersion", "kind", "metadata.name"):
            if not (isinstance(value := at(manifest, *path.split(".")), str) and value):
                raise Invalid(f"{source}: object {number} has no {path}.")
    return found


def notification(client: KubeClient, pod: Tree, descriptor: Descriptor, old: str, new: str) -> str:
    """What the new version wants a person to know before the upgrade. Empty if there is nothing."""
    if not (command := descriptor.command("upgrade-notification")):
        return ""
    result = exec.run(client, pod, [command, old, new], timeout=NOTIFICATION_SECONDS)
    text = _text(result.stdout)
    if len(text) > MAX_NOTIFICATION_CHARACTERS:
        text = f"{text[:MAX_NOTIFICATION_CHARACTERS]}…"
    if result.exit_code:
        # It runs without the dogu's configuration. That it fails there is worth a look, but must not bar the upgrade.
        text += f"\n{command} ended with exit code {result.exit_code}. {_text(result.stderr)[-500:]}"
    return text.strip()


def _unlisted(document: Tree) -> list[Tree]:
    return mappings_at(document, "items") if at(document, "kind") == "List" else [document]


def _registry_of(descriptor: Descriptor, namespace: str) -> Registry | None:
    covering = (each for each in Registry.objects.all() if each.covers(DEFAULT, namespace))
    matching = (each for each in covering if image_config.is_below(descriptor.image, each.address))
    return max(matching, key=lambda each: len(each.address), default=None)


def _pull_secrets(registry: Registry | None) -> tuple[str, ...]:
    return (objects.PLATFORM_PULL_SECRET, *([registry.secret_name] if registry else []))


def _pod_name(resource: Tree) -> str:
    return f"{resource['metadata']['name']}-image"


def _pod_path(resource: Tree) -> str:
    return resource_path("v1", "pods", resource["metadata"]["namespace"], _pod_name(resource))


def _create(run: Run, client: KubeClient, resource: Tree, descriptor: Descriptor) -> Tree:
    namespace, name = resource["metadata"]["namespace"], resource["metadata"]["name"]
    if registry := _registry_of(descriptor, namespace):
        pull_secrets.ensure(DEFAULT, [(namespace, registry.secret_name)], run.log)
    # A dogu that was taken over may pull with a Secret of another name.
    deployment = client.find(resource_path("apps/v1", "deployments", namespace, name))
    inherited = (each["name"] for each in mappings_at(deployment, "spec", "template", "spec", "imagePullSecrets"))
    container = {
        "name": "image",
        "image": descriptor.tagged_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sleep", str(POD_SECONDS)],
        "securityContext": security_context(resource, descriptor),
    }
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": POD_SECONDS,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": secret} for secret in dict.fromkeys([*_pull_secrets(registry), *inherited])],
        "containers": [container],
    }
    metadata = {"name": _pod_name(resource), "labels": {POD_LABEL: name}, "ownerReferences": objects.owners(resource)}
    metadata["annotations"] = {_IMAGE_ANNOTATION: descriptor.tagged_image}
    return client.create(resource_path("v1", "pods", namespace), {"metadata": metadata, "spec": spec})


def _is_spent(pod: Tree, descriptor: Descriptor) -> bool:
    """One that is about to end counts too."""
    age = datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    is_old = age.total_seconds() > POD_SECONDS - 600 or at(pod, "status", "phase") == "Succeeded"
    return is_old or is_going(pod) or _image(pod) != descriptor.tagged_image


def _waiting(reason: str) -> Wait:
    return Wait(reason, LOOK_SECONDS, keep_lanes=True, give_up_after=PULL_SECONDS)


def _image(pod: Tree) -> str:
    return str(at(pod, "metadata", "annotations", _IMAGE_ANNOTATION))


def _text(output: bytes) -> str:
    return output.decode(errors="replace").replace("\0", "").strip()
