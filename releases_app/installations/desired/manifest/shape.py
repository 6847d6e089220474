"""Every field of an installation or a template. What is not listed here gets a warning."""

from dataclasses import replace
from typing import Any

from releases_app.installations.desired.manifest import names, settings
from releases_app.installations.desired.manifest.checking import (
    Check,
    Ignored,
    ListOf,
    Place,
    Record,
    flag,
    mapping,
    matching,
    one_of,
    text,
    verbatim,
    whole,
)
from releases_app.installations.desired.manifest.kubernetes_shapes import CLAIM_SPEC, METADATA, POD_SPEC, SERVICE_SPEC

MAX_HOSTS = 1000

CLEANED_KINDS = {
    "statefulSet": "StatefulSet",
    "pvc": "PersistentVolumeClaim",
    "configMap": "ConfigMap",
    "service": "Service",
}
SECTIONS = ("users", "profiles", "quotas", "settings", "files")
# From the field that refers to a template to the list that defines it.
REFERENCES = {
    "hostTemplate": "hostTemplates",
    "podTemplate": "podTemplates",
    "dataVolumeClaimTemplate": "volumeClaimTemplates",
    "logVolumeClaimTemplate": "volumeClaimTemplates",
    "volumeClaimTemplate": "volumeClaimTemplates",
    "replicaServiceTemplate": "serviceTemplates",
    "shardServiceTemplate": "serviceTemplates",
    "clusterServiceTemplate": "serviceTemplates",
    "serviceTemplate": "serviceTemplates",
    "serviceTemplates": "serviceTemplates",
}

_COUNT = whole(0, MAX_HOSTS)
_RECLAIMING = one_of("Retain", "Delete")
_STORAGE = {"provisioner": one_of("StatefulSet", "Operator"), "reclaimPolicy": _RECLAIMING}


def _port(value: Any, place: Place) -> int | None:
    return whole(0, 65535)(value, place) or None


def _references(*too_wide: str) -> Record:
    fields: dict[str, Check] = {**dict.fromkeys(REFERENCES, text), "serviceTemplates": ListOf(text)}
    for key in too_wide:
        fields[key] = Ignored("that Service belongs to a wider part of the installation; name its template there")
    return Record(fields)


def _inherited(*too_wide: str) -> dict[str, Check]:
    references = _references("serviceTemplate", "serviceTemplates", *too_wide)
    return {"settings": settings.host_settings, "files": settings.host_files, "templates": references}


_ZOOKEEPER = Record(
    {
        "nodes": ListOf(
            Record(
                {
                    "host": matching(r"[-\w.:\[\]]{1,253}", "a host name or an address"),
                    "port": _port,
                    "secure": flag,
                    "availabilityZone": text,
                }
            )
        ),
        "session_timeout_ms": whole(),
        "operation_timeout_ms": whole(),
        "root": text,
        "identity": verbatim,
        "use_compression": flag,
        "keeper": mapping,
    }
)

_RUNTIME = Record({"reconcileShardsThreadsNumber": whole(), "reconcileShardsMaxConcurrencyPercent": whole(0, 100)})
_CATCHES_UP = Ignored("every host waits for replication before it gets traffic", flag, True)
_HOST_POLICY = Record(
    {
        "wait": Record(
            {
                "exclude": flag,
                "queries": flag,
                "include": Ignored("a host is always back in its cluster before the next one goes", flag, True),
                "replicas": Record({"all": _CATCHES_UP, "new": _CATCHES_UP, "delay": whole()}),
                "probes": Record({"startup": flag, "readiness": Ignored("a host must always turn ready", flag, True)}),
            }
        ),
        "drop": Record(
            {
                "replicas": Record(
                    {
                        "onDelete": flag,
                        "onLostVolume": flag,
                        "active": Ignored("an active replica is never dropped", flag, False),
                    }
                )
            }
        ),
    }
)
_RECONCILE = Record(
    {
        "policy": one_of("wait", "nowait", "unspecified"),
        "configMapPropagationTimeout": whole(0, 3600),
        "cleanup": Record(
            {
                "unknownObjects": Record(dict.fromkeys(CLEANED_KINDS, _RECLAIMING)),
                "reconcileFailedObjects": Record(
                    dict.fromkeys(CLEANED_KINDS, Ignored("a failure never deletes an object", _RECLAIMING, "Retain"))
                ),
            }
        ),
        "runtime": _RUNTIME,
        "host": _HOST_POLICY,
        "macros": Record({"sections": Record(dict.fromkeys(SECTIONS, Record({"enabled": flag})))}),
    }
)

_BELOW_SHARD = _inherited("clusterServiceTemplate", "shardServiceTemplate")
_HOST = Record(
    {
        "name": names.part_name,
        "secure": flag,
        "insecure": flag,
        **dict.fromkeys(("port", "tcpPort", "tlsPort", "httpPort", "httpsPort", "interserverHTTPPort"), _port),
        **_BELOW_SHARD,
    }
)
_SHARD = Record(
    {
        "name": names.part_name,
        "weight": whole(),
        "internalReplication": flag,
        "replicasCount": _COUNT,
        "replicas": ListOf(_HOST),
        "definitionType": Ignored("the counts and lists decide the layout"),
        **_inherited("clusterServiceTemplate"),
    }
)
_REPLICA = Record({"name": names.part_name, "shardsCount": _COUNT, "shards": ListOf(_HOST), **_BELOW_SHARD})
_CLUSTER = Record(
    {
        "name": names.part_name,
        "zookeeper": _ZOOKEEPER,
        "schemaPolicy": Record(
            {"replica": one_of("All", "None"), "shard": one_of("All", "DistributedTablesOnly", "None")}
        ),
        "secure": flag,
        "insecure": flag,
        "secret": Record({"auto": flag, "value": verbatim, "valueFrom": settings.value_from}),
        "pdbManaged": flag,
        "pdbMaxUnavailable": whole(0, 65535),
        "reconcile": Record(
            {"runtime": _RUNTIME, "host": Ignored("set it for the whole installation, in spec.reconcile", _HOST_POLICY)}
        ),
        "layout": Record(
            {
                "type": Ignored("the counts and lists decide the layout"),
                "shardsCount": _COUNT,
                "replicasCount": _COUNT,
                "shards": ListOf(_SHARD),
                "replicas": ListOf(_REPLICA),
            }
        ),
        **_inherited(),
    }
)

_NOT_FROM_TEMPLATE = Ignored("a host template gives only ports, secure, insecure and templates")
_HOST_TEMPLATE = Record(
    {
        "name": text,
        "portDistribution": ListOf(Record({"type": one_of("Unspecified", "ClusterScopeIndex")})),
        "spec": Record({**_HOST.fields, **dict.fromkeys(("name", "settings", "files"), _NOT_FROM_TEMPLATE)}),
    }
)
_SPREADS = (
    "ClickHouse Shard Replica AnotherNamespace AnotherClickHouseInstallation AnotherCluster",
    "Namespace ClickHouseInstallation Cluster Shard Replica PreviousTail",
)
_DISTRIBUTION = Record(
    {
        "type": one_of(
            *(f"{what}AntiAffinity" for what in _SPREADS[0].split()),
            *(f"{what}Affinity" for what in _SPREADS[1].split()),
            "MaxNumberPerNode",
            "CircularReplication",
            "Unspecified",
        ),
        "scope": one_of("Shard", "Replica", "Cluster", "ClickHouseInstallation", "Namespace", "Global", "Unspecified"),
        "number": whole(0, 65535),
        "topologyKey": names.label_key,
    }
)
_POD_TEMPLATE = Record(
    {
        "name": text,
        "generateName": text,
        "zone": Record({"key": names.label_key, "values": ListOf(names.label_value)}),
        "distribution": Ignored("podDistribution has replaced it"),
        "podDistribution": ListOf(_DISTRIBUTION),
        "metadata": METADATA,
        "spec": POD_SPEC,
    }
)
_CLAIM_TEMPLATE = Record(
    {
        "name": names.dns_label,
        **_STORAGE,
        "metadata": METADATA,
        # They do not belong here, but a Retain that went unheard would cost the data.
        "spec": replace(CLAIM_SPEC, fields={**CLAIM_SPEC.fields, **_STORAGE}),
    }
)
_SERVICE_TEMPLATE = Record({"name": text, "generateName": text, "metadata": METADATA, "spec": SERVICE_SPEC})

SPEC = Record(
    {
        "taskID": text,
        "stop": flag,
        "suspend": flag,
        "troubleshoot": flag,
        "restart": one_of("RollingUpdate"),
        "namespaceDomainPattern": matching(
            r"(?=.{1,200}\Z)[-a-zA-Z0-9.]*(%s[-a-zA-Z0-9.]*)?", "a domain with at most one %s, such as %s.svc.my.test"
        ),
        "templating": Record({"policy": one_of("auto", "manual"), "chiSelector": names.final_labels}),
        "useTemplates": ListOf(
            Record({"name": names.dns_name, "namespace": names.dns_label, "useType": one_of("merge")})
        ),
        "reconcile": _RECONCILE,
        "reconciling": _RECONCILE,
        "defaults": Record(
            {
                "replicasUseFQDN": flag,
                "distributedDDL": Record({"profile": text}),
                "storageManagement": Record(_STORAGE),
                "templates": _references(),
            }
        ),
        "configuration": Record(
            {
                "zookeeper": _ZOOKEEPER,
                "users": settings.users,
                "profiles": settings.settings,
                "quotas": settings.settings,
                "settings": settings.settings,
                "files": settings.files,
                "clusters": ListOf(_CLUSTER),
            }
        ),
        "templates": Record(
            {
                "hostTemplates": ListOf(_HOST_TEMPLATE),
                "podTemplates": ListOf(_POD_TEMPLATE),
                "volumeClaimTemplates": ListOf(_CLAIM_TEMPLATE),
                "serviceTemplates": ListOf(_SERVICE_TEMPLATE),
            }
        ),
    }
)
OBJECT_METADATA = Record(
    {
        "name": names.dns_name,
        "namespace": names.dns_label,
        "uid": text,
        "labels": names.final_labels,
        "annotations": names.final_annotations,
    },
    warns=False,
)
RESOURCE = Record(
    {"apiVersion": text, "kind": text, "metadata": OBJECT_METADATA, "spec": SPEC, "status": lambda value, place: None}
)
