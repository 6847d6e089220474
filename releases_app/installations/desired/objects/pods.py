"""A host's pod template. It equals the Altinity operator's, down to the order of lists, as a difference restarts it."""

import copy
from collections.abc import Iterable

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.installations.desired.config import from_secrets
from releases_app.installations.desired.manifest.macros import expand
from releases_app.installations.desired.manifest.model import (
    MAIN_CONTAINER,
    ClaimTemplate,
    Host,
    Installation,
    main_container,
)
from releases_app.installations.desired.objects import labels, placement

CONFIG_FOLDER = "/etc/clickhouse-server"
DATA_FOLDER = "/var/lib/clickhouse"
LOG_FOLDER = "/var/log/clickhouse-server"
PORT_ORDER = ("tcp", "secureclient", "http", "https", "interserver")

_FILE_MODE = 0o644
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_LOG_CONTAINER = "clickhouse-log"
_LOG_IMAGE = "registry.access.redhat.com/ubi8/ubi-minimal:latest"


def shared_config_map_names(installation: Installation) -> list[str]:
    return [expand(f"chi-{{chi}}-common-{part}", installation.macros) for part in ("configd", "usersd")]


def claim_name(claim: ClaimTemplate, host: Host) -> str:
    return f"{claim.name}-{host.pod}"


def placeholders(installation: Installation, host: Host) -> list[str]:
    """Volumes that only repeat a claim template's name, also as their `claimName`. The template takes their place."""
    return [
        name
        for volume in mappings_at(host.pod_template, "spec", "volumes")
        if (name := volume.get("name", "")) in installation.claim_templates
        and at(volume, "persistentVolumeClaim", "claimName") == name
        and name not in host.own_claims
    ]


def carried_labels(host: Host, live: Tree) -> labels.Labels:
    """What the Altinity operator wrote in an older version, or with `appendScope` on."""
    found = mapping_at(live, "metadata", "labels")
    names = ("zookeeper-version", "settings-version", *placement.INDEX_LABELS)
    return {
        labels.key(name): host.macros.get(f"{{{name}}}", found[labels.key(name)])
        for name in names
        if labels.key(name) in found
    }


def build(installation: Installation, host: Host, live: Tree) -> tuple[Tree, list[ClaimTemplate]]:
    """The pod template, and the claim templates that it mounts. `live` is the running pod template, or empty."""
    template = copy.deepcopy(host.pod_template)
    spec, live_spec = template.setdefault("spec", {}), mapping_at(live, "spec")
    spec["containers"] = spec.get("containers") or [{"name": MAIN_CONTAINER}]
    main_container(spec)["image"] = host.image
    if affinity := placement.affinity(template, host):
        spec["affinity"] = affinity
    if spec.get("hostNetwork"):
        spec["dnsPolicy"] = "ClusterFirstWithHostNet"
    if spec.get("terminationGracePeriodSeconds") is None:
        spec["terminationGracePeriodSeconds"] = 30
    spec["hostAliases"] = [{"ip": "127.0.0.1", "hostnames": [host.service.service]}, *spec.get("hostAliases", [])]

    main = main_container(spec)
    _add_probes(main, installation, host)
    _add_ports(main, host)
    _add_variables(main, installation, host, main_container(live_spec))
    if installation.troubleshoots:
        _outlive_failure(main)
    if host.log_claim and all(each.get("name") != _LOG_CONTAINER for each in spec["containers"]):
        idle = {"command": ["/bin/sh", "-c", "--"], "args": ["while true; do sleep 30; done;"]}
        spec["containers"].append({"name": _LOG_CONTAINER, "image": _LOG_IMAGE, **idle})

    _add_configuration(spec, installation, host)
    _add_secret_files(spec, installation, live_spec)
    claims = _add_claims(spec, installation, host)
    return {"metadata": _metadata(installation, host, template, live), "spec": spec}, claims


def _metadata(installation: Installation, host: Host, template: Tree, live: Tree) -> Tree:
    own = labels.of_host(installation, host) | labels.keyed(ready="yes")
    marks = labels.marks(installation, host.macros, template.get("metadata", {}), own=own)
    marks["labels"] = carried_labels(host, live) | marks["labels"]
    if restarted_at := mapping_at(live, "metadata", "annotations").get(_RESTARTED_AT):
        marks.setdefault("annotations", {}).setdefault(_RESTARTED_AT, restarted_at)
    return {"name": template.get("name") or host.stateful_set, **marks}


def _add_probes(main: Tree, installation: Installation, host: Host) -> None:
    port = next((name for name in ("http", "https") if name in host.ports), None)
    if port is None:
        return
    liveness = {"initialDelaySeconds": 60, "periodSeconds": 3, "failureThreshold": 10}
    timings = {"livenessProbe": liveness, "readinessProbe": {"initialDelaySeconds": 10, "periodSeconds": 3}}
    if installation.policy.has_startup_probe:
        timings["startupProbe"] = liveness
    for name, timing in timings.items():
        if main.get(name) is None:
            main[name] = {"httpGet": {"path": "/ping", "port": port, "scheme": port.upper()}, **timing}


def _add_ports(main: Tree, host: Host) -> None:
    ports = main.setdefault("ports", [])
    for name in (name for name in PORT_ORDER if name in host.ports):
        if declared := next((port for port in ports if port.get("name") == name), None):
            declared.pop("hostPort", None)
            declared["containerPort"] = host.ports[name]
        else:
            ports.append({"name": name, "containerPort": host.ports[name]})


def _add_variables(main: Tree, installation: Installation, host: Host, live: Tree) -> None:
    added: dict[str, Tree] = {
        name: {"valueFrom": {"secretKeyRef": {"name": source.name, "key": source.key}}}
        for name, source in from_secrets.variables(installation, host).items()
    }
    if not main.get("command"):
        # The image's entrypoint would otherwise shut out a `default` user that has no password.
        added["CLICKHOUSE_SKIP_USER_SETUP"] = {"value": "1"}
    declared = {each.get("name") for each in main.get("env", [])}
    for name in _in_live_order(added, mappings_at(live, "env")):
        if name not in declared:
            main.setdefault("env", []).append({"name": name, **added[name]})


def _outlive_failure(main: Tree) -> None:
    *start, last = main.get("command") or ["/bin/sh", "-c", "/entrypoint.sh"]
    main["command"] = [*start, f"{last} || sleep 1800"]
    for name in ("livenessProbe", "readinessProbe"):
        main.pop(name, None)


def _add_configuration(spec: Tree, installation: Installation, host: Host) -> None:
    names = [*shared_config_map_names(installation), host.config_map]
    for name, folder in zip(names, ("config.d", "users.d", "conf.d"), strict=True):
        if len(name) > labels.MAX_LENGTH:
            raise Invalid(
                f"metadata.name: the volume {name} would have a name of more than {labels.MAX_LENGTH} characters. "
                "Shorten the name of the installation, its cluster or its host."
            )
        spec.setdefault("volumes", []).append({"name": name, "configMap": {"name": name, "defaultMode": _FILE_MODE}})
        _mount(spec, name, f"{CONFIG_FOLDER}/{folder}/")


def _add_secret_files(spec: Tree, installation: Installation, live: Tree) -> None:
    files = from_secrets.mounted_files(installation)
    for name in _in_live_order(files, mappings_at(live, "volumes")):
        folder, source = files[name]
        items = [{"key": source.key, "path": source.key}]
        secret = {"secretName": source.name, "items": items, "defaultMode": _FILE_MODE}
        spec["volumes"].append({"name": name, "secret": secret})
        _mount(spec, name, f"{CONFIG_FOLDER}/{folder}", readOnly=True)


def _add_claims(spec: Tree, installation: Installation, host: Host) -> list[ClaimTemplate]:
    for name, folder in ((host.data_claim, DATA_FOLDER), (host.log_claim, LOG_FOLDER)):
        if name:
            _mount(spec, name, folder)
    containers = spec["containers"] + spec.get("initContainers", [])
    mounted = dict.fromkeys(mount.get("name") for each in containers for mount in each.get("volumeMounts", []))
    volumes = {volume.get("name") for volume in spec["volumes"]} - set(placeholders(installation, host))
    known = installation.claim_templates
    claims = [known[name] for name in mounted if name in known and name not in volumes]
    # Kubernetes itself replaces the other placeholders, and pods that run with them would restart without.
    ours = {claim.name: claim_name(claim, host) for claim in claims if claim.is_ours_to_create}
    spec["volumes"] = [volume for volume in spec["volumes"] if volume.get("name") not in ours]
    spec["volumes"] += [{"name": name, "persistentVolumeClaim": {"claimName": claim}} for name, claim in ours.items()]
    return claims


def _mount(spec: Tree, name: str, path: str, **options: bool) -> None:
    for container in spec["containers"]:
        mounts = container.setdefault("volumeMounts", [])
        if not any(each.get("name") == name or each.get("mountPath") == path for each in mounts):
            mounts.append({"name": name, "mountPath": path, **options})


def _in_live_order(names: Iterable[str], live: list[Tree]) -> list[str]:
    """The Altinity operator listed these in no fixed order. New ones go last."""
    places = {entry.get("name"): place for place, entry in enumerate(live)}
    return sorted(names, key=lambda name: places.get(name, len(live)))
