"""The Kubernetes types inside templates, as far down as the controller reads them. The API server judges the rest."""

from typing import Any

from releases_app.installations.desired.manifest import names
from releases_app.installations.desired.manifest.checking import (
    Check,
    Ignored,
    ListOf,
    Node,
    Place,
    Record,
    anything,
    require,
    whole,
)

_PORT = whole(1, 65535)


def _passed_on(others: str = "", **fields: Check) -> Record:
    """`others` names the fields that are known but not looked into."""
    return Record({**dict.fromkeys(others.split(), anything), **fields}, keeps_unknown=True)


def _open(**fields: Check) -> Record:
    return Record(fields, keeps_unknown=True, warns=False)


def _astray(fields: str, home: str) -> dict[str, Check]:
    """Altinity's operator drops these, so running installations have them. The API server would refuse the pod."""
    return dict.fromkeys(fields.split(), Ignored(f"it belongs in {home}"))


def _string(value: Any, place: Place) -> str:
    if not isinstance(value, str):
        raise place.wrong_type("text in quotes", value)
    return value


def _boolean(value: Any, place: Place) -> bool:
    if not isinstance(value, bool):
        raise place.wrong_type("true or false without quotes", value)
    return value


def _each(record: Record, *required: str) -> ListOf:
    def check(value: Any, place: Place) -> Node:
        node = record(value, place)
        require(node, *required)
        return node

    return ListOf(check)


def _quantity(value: Any, place: Place) -> Any:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not names.QUANTITY.fullmatch(str(value)):
        raise place.refusal("must be a size such as 10Gi")
    return value


_CONTAINER = _passed_on(
    "workingDir resizePolicy restartPolicy restartPolicyRules volumeDevices terminationMessagePath "
    "terminationMessagePolicy imagePullPolicy stdin stdinOnce tty",
    name=_string,
    image=_string,
    command=ListOf(_string),
    args=ListOf(_string),
    env=_each(_passed_on(name=_string, value=_string, valueFrom=_open()), "name"),
    envFrom=ListOf(_open()),
    ports=_each(_passed_on("hostIP protocol", name=_string, containerPort=_PORT, hostPort=whole(0, 65535))),
    volumeMounts=_each(
        _passed_on("readOnly recursiveReadOnly subPath subPathExpr mountPropagation", name=_string, mountPath=_string),
        "name",
        "mountPath",
    ),
    resources=_passed_on("claims", requests=_open(), limits=_open()),
    livenessProbe=_open(),
    readinessProbe=_open(),
    startupProbe=_open(),
    lifecycle=_open(),
    securityContext=_open(
        **_astray("fsGroup fsGroupChangePolicy supplementalGroups sysctls", "the pod's securityContext")
    ),
    **_astray("affinity imagePullSecrets nodeSelector tolerations volumes", "the pod's spec, beside containers"),
)
_SELECTOR = _passed_on(matchLabels=names.labels, matchExpressions=ListOf(_open()))
_POD_TERM = _open(labelSelector=_SELECTOR)
_POD_AFFINITY = _passed_on(
    requiredDuringSchedulingIgnoredDuringExecution=ListOf(_POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=ListOf(_open(podAffinityTerm=_POD_TERM)),
)
_NODE_TERMS = _open(nodeSelectorTerms=ListOf(_open(matchExpressions=ListOf(_open()))))
_NODE_AFFINITY = _passed_on(
    requiredDuringSchedulingIgnoredDuringExecution=_NODE_TERMS,
    preferredDuringSchedulingIgnoredDuringExecution=ListOf(_open()),
)

METADATA = Record({"labels": names.labels, "annotations": names.annotations})
POD_SPEC = _passed_on(
    "activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers "
    "hostIPC hostPID hostUsers hostname hostnameOverride imagePullSecrets nodeName os overhead preemptionPolicy "
    "priority priorityClassName readinessGates resourceClaims resources restartPolicy runtimeClassName schedulerName "
    "schedulingGates serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain",
    containers=ListOf(_CONTAINER),
    initContainers=ListOf(_CONTAINER),
    volumes=_each(_open(name=_string, persistentVolumeClaim=_open(claimName=_string)), "name"),
    affinity=_passed_on(nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    nodeSelector=names.final_labels,
    hostNetwork=_boolean,
    hostAliases=ListOf(_open()),
    tolerations=ListOf(_open()),
    topologySpreadConstraints=ListOf(_POD_TERM),
    securityContext=_open(
        **_astray(
            "allowPrivilegeEscalation capabilities privileged procMount readOnlyRootFilesystem",
            "a container's securityContext",
        )
    ),
    terminationGracePeriodSeconds=whole(),
)
CLAIM_SPEC = _passed_on(
    "volumeName volumeMode dataSource dataSourceRef volumeAttributesClassName",
    accessModes=ListOf(_string),
    storageClassName=_string,
    selector=_SELECTOR,
    resources=_passed_on(requests=_passed_on(storage=_quantity), limits=_open()),
)
SERVICE_SPEC = _passed_on(
    "allocateLoadBalancerNodePorts clusterIPs externalIPs externalName externalTrafficPolicy healthCheckNodePort "
    "internalTrafficPolicy ipFamilies ipFamilyPolicy loadBalancerClass loadBalancerIP loadBalancerSourceRanges "
    "publishNotReadyAddresses sessionAffinity sessionAffinityConfig trafficDistribution",
    type=_string,
    clusterIP=_string,
    selector=names.final_labels,
    ports=_each(
        _passed_on("protocol appProtocol targetPort", name=_string, port=_PORT, nodePort=whole(0, 65535)), "port"
    ),
)
