"""Writing a dogu's objects to the cluster."""

from project.common.errors import Conflict
from project.common.trees import Tree, at, mapping_at, mappings_at, merge
from project.kube import discovery
from project.kube.client import APPLY_PATCH, JSON, KubeClient, resource_path
from releases_app.dogus.desired import objects, routes, support
from releases_app.dogus.desired.spec import Spec

CLAIM, SERVICE, DEPLOYMENT = "PersistentVolumeClaim", "Service", "Deployment"

_LOCAL_TIME = "/etc/localtime"
_API_VERSIONS = {CLAIM: "v1", SERVICE: "v1", DEPLOYMENT: "apps/v1"}


def path(kind: str, namespace: str, name: str = "") -> str:
    return resource_path(_API_VERSIONS[kind], f"{kind.lower()}s", namespace, name)


def find(client: KubeClient, spec: Spec, kind: str) -> Tree | None:
    return client.find(path(kind, spec.namespace, spec.name))


def is_its(spec: Spec, found: Tree) -> bool:
    return at(found, "metadata", "labels", objects.NAME_LABEL) == spec.name or spec.owns(found)


def require_free_names(client: KubeClient, spec: Spec) -> None:
    for kind in _API_VERSIONS:
        if (found := find(client, spec, kind)) and not is_its(spec, found):
            raise Conflict(
                f"The {kind} {spec.name} exists and is not this dogu's. "
                f"If the dogu is to have it, give it the label {objects.NAME_LABEL}={spec.name}."
            )


def snapshot(client: KubeClient, spec: Spec) -> list[Tree]:
    """What `put` needs to bring the Service and the Deployment back as they are now."""
    found = filter(None, (find(client, spec, kind) for kind in (SERVICE, DEPLOYMENT)))
    metadata = {"name": spec.name, "labels": objects.labels(spec.resource)}
    return [
        {key: each[key] for key in ("apiVersion", "kind", "spec")}
        | {"metadata": metadata | ({"annotations": routes.of(each)} if each["kind"] == SERVICE else {})}
        for each in found
    ]


def put(client: KubeClient, spec: Spec, wanted: Tree) -> None:
    """Replaces the whole spec, so that nothing of another version stays. A claim that exists is left alone."""
    kind = wanted["kind"]
    if not (live := find(client, spec, kind)):
        client.create(path(kind, spec.namespace), _without_removed(wanted))
    elif kind != CLAIM:
        client.replace(path(kind, spec.namespace, spec.name), replacement(live, wanted))


def rehearse_creation(client: KubeClient, spec: Spec, wanted: Tree) -> None:
    client.send("POST", path(wanted["kind"], spec.namespace), _without_removed(wanted), JSON, {"dryRun": "All"})


def replacement(live: Tree, wanted: Tree) -> Tree:
    body = _without_removed({**wanted, "metadata": merge(live["metadata"], wanted["metadata"])})
    if wanted["kind"] == DEPLOYMENT:
        del body["metadata"]["resourceVersion"]  # its status changes all the time while pods come and go
        body = merge(body, {"spec": _inherited(live, wanted)})
        _keep_local_time(live, body)
    return body


def apply_manifest(client: KubeClient, spec: Spec, manifest: Tree) -> None:
    """What lies in the dogu's namespace goes when the dogu does, unless it holds data."""
    resource = discovery.resolve(client, manifest["kind"], manifest["apiVersion"])
    namespace = str(at(manifest, "metadata", "namespace") or spec.namespace)
    if resource.namespaced and namespace == spec.namespace and resource.kind != CLAIM:
        owner = {key: value for key, value in spec.reference.items() if key != "namespace"}
        manifest = merge(manifest, {"metadata": {"ownerReferences": [owner]}})
    query = {"fieldManager": f"quarterdeck-dogu-{spec.name}"[:128], "force": "true"}
    target = resource.path(namespace, manifest["metadata"]["name"])
    client.open("PATCH", target, query=query, body=manifest, content_type=APPLY_PATCH).read()


def disown(client: KubeClient, spec: Spec, found: Tree, plural: str = "persistentvolumeclaims") -> None:
    """Cloudogu's operator makes the Dogu own its claim, so Kubernetes would delete the data along with it."""
    if spec.owns(found):
        others = [each for each in found["metadata"]["ownerReferences"] if each.get("uid") != spec.uid]
        metadata = {"ownerReferences": others, "resourceVersion": found["metadata"]["resourceVersion"]}
        client.patch(resource_path("v1", plural, spec.namespace, found["metadata"]["name"]), {"metadata": metadata})


def disown_data(client: KubeClient, spec: Spec) -> None:
    """So that its configuration and all its claims outlive it, whoever made it their owner."""
    for claim in client.items(path(CLAIM, spec.namespace)):
        disown(client, spec, claim)
    for plural in ("secrets", "configmaps"):
        if found := client.find(resource_path("v1", plural, spec.namespace, f"{spec.name}-config")):
            disown(client, spec, found, plural)


def _without_removed(body: Tree) -> Tree:
    """An annotation that is None is to go."""
    kept = {key: text for key, text in mapping_at(body, "metadata", "annotations").items() if text is not None}
    return {**body, "metadata": {**body["metadata"], "annotations": kept}}


def _keep_local_time(live: Tree, body: Tree) -> None:
    """The operator's 3.20 and 3.21 mount the node's time zone. That stays until a zone is named."""
    was, pod = (each["spec"]["template"]["spec"] for each in (live, body))
    own = support.containers(body)[0]
    if any(each["mountPath"] in (_LOCAL_TIME, "/etc/timezone") for each in mappings_at(own, "volumeMounts")):
        return
    volumes = {each["name"]: each for each in mappings_at(was, "volumes")}
    for mount in mappings_at(support.containers(live)[0], "volumeMounts"):
        if mount["mountPath"] == at(volumes.get(mount["name"]), "hostPath", "path") == _LOCAL_TIME:
            own.setdefault("volumeMounts", []).append(mount)
            pod.setdefault("volumes", []).append(volumes[mount["name"]])


def _inherited(live: Tree, wanted: Tree) -> Tree:
    """A selector cannot change, and a dogu that was taken over may pull with a Secret of another name."""
    secrets = (mappings_at(each, "spec", "template", "spec", "imagePullSecrets") for each in (wanted, live))
    names = dict.fromkeys(secret["name"] for listed in secrets for secret in listed)
    template = {
        "metadata": {"labels": at(live, "spec", "selector", "matchLabels") or {}},
        "spec": {"imagePullSecrets": [{"name": name} for name in names]},
    }
    return {"selector": live["spec"]["selector"], "template": template}
