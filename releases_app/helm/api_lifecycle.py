"""Which APIs each version of Kubernetes serves.

The facts are those of the prerelease lifecycle tags and the types in each release branch of k8s.io/api, and of the
Deprecated API Migration Guide. An alpha kind counts as removed once its type is, even if its tag names a later version.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from releases_app.helm import patches

# Minor versions, as are all numbers here. Later removals in the table are only announced, and others may join them.
KNOWN_UP_TO = 37

Api = tuple[str, str]  # an apiVersion and a kind

_WEBHOOKS = "MutatingWebhookConfiguration ValidatingWebhookConfiguration"
_VALIDATING = "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"
_MUTATING = "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"
_FLOWS = "FlowSchema PriorityLevelConfiguration"
_DEVICES = "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"
_CLAIMS = "ResourceClaim ResourceClaimTemplate ResourceClass"
_REMOVALS = {
    16: {
        "apps/v1beta1": "ControllerRevision Deployment StatefulSet",
        "apps/v1beta2": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "extensions/v1beta1": "DaemonSet Deployment NetworkPolicy PodSecurityPolicy ReplicaSet",
    },
    19: {"auditregistration.k8s.io/v1alpha1": "AuditSink"},
    20: {"settings.k8s.io/v1alpha1": "PodPreset"},
    21: {
        "batch/v2alpha1": "CronJob",
        "discovery.k8s.io/v1alpha1": "EndpointSlice",
        "flowcontrol.apiserver.k8s.io/v1alpha1": _FLOWS,
    },
    22: {
        "admissionregistration.k8s.io/v1beta1": _WEBHOOKS,
        "apiextensions.k8s.io/v1beta1": "CustomResourceDefinition",
        "apiregistration.k8s.io/v1beta1": "APIService",
        "authentication.k8s.io/v1beta1": "TokenReview",
        "authorization.k8s.io/v1beta1": (
            "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview"
        ),
        "certificates.k8s.io/v1beta1": "CertificateSigningRequest",
        "coordination.k8s.io/v1beta1": "Lease",
        "extensions/v1beta1": "Ingress",
        "networking.k8s.io/v1beta1": "Ingress IngressClass",
        "rbac.authorization.k8s.io/v1beta1": "ClusterRole ClusterRoleBinding Role RoleBinding",
        "scheduling.k8s.io/v1beta1": "PriorityClass",
        "storage.k8s.io/v1beta1": "CSIDriver CSINode StorageClass VolumeAttachment",
    },
    24: {"storage.k8s.io/v1alpha1": "CSIStorageCapacity VolumeAttachment"},
    25: {
        "autoscaling/v2beta1": "HorizontalPodAutoscaler",
        "batch/v1beta1": "CronJob",
        "discovery.k8s.io/v1beta1": "EndpointSlice",
        "events.k8s.io/v1beta1": "Event",
        "node.k8s.io/v1beta1": "RuntimeClass",
        "policy/v1beta1": "PodDisruptionBudget PodSecurityPolicy",
    },
    26: {"autoscaling/v2beta2": "HorizontalPodAutoscaler", "flowcontrol.apiserver.k8s.io/v1beta1": _FLOWS},
    27: {"resource.k8s.io/v1alpha1": f"{_CLAIMS} PodScheduling", "storage.k8s.io/v1beta1": "CSIStorageCapacity"},
    29: {"flowcontrol.apiserver.k8s.io/v1beta2": _FLOWS, "networking.k8s.io/v1alpha1": "ClusterCIDR"},
    31: {
        "resource.k8s.io/v1alpha2": (
            f"{_CLAIMS} PodSchedulingContext ResourceClaimParameters ResourceClassParameters ResourceSlice"
        )
    },
    32: {
        "admissionregistration.k8s.io/v1alpha1": _VALIDATING,
        "authentication.k8s.io/v1alpha1": "SelfSubjectReview",
        "coordination.k8s.io/v1alpha1": "LeaseCandidate",
        "flowcontrol.apiserver.k8s.io/v1beta3": _FLOWS,
        "resource.k8s.io/v1alpha3": "PodSchedulingContext",
    },
    33: {"authentication.k8s.io/v1beta1": "SelfSubjectReview", "networking.k8s.io/v1alpha1": "IPAddress ServiceCIDR"},
    34: {"admissionregistration.k8s.io/v1beta1": _VALIDATING, "resource.k8s.io/v1alpha3": _DEVICES},
    35: {
        "certificates.k8s.io/v1alpha1": "PodCertificateRequest",
        "storage.k8s.io/v1alpha1": "VolumeAttributesClass",
        "storagemigration.k8s.io/v1alpha1": "StorageVersionMigration",
    },
    36: {"scheduling.k8s.io/v1alpha1": "Workload"},
    37: {
        "certificates.k8s.io/v1alpha1": "ClusterTrustBundle",
        "networking.k8s.io/v1beta1": "IPAddress ServiceCIDR",
        "scheduling.k8s.io/v1alpha2": "PodGroup Workload",
        "storage.k8s.io/v1beta1": "VolumeAttributesClass",
    },
    38: {
        "admissionregistration.k8s.io/v1alpha1": _MUTATING,
        "coordination.k8s.io/v1alpha2": "LeaseCandidate",
        "resource.k8s.io/v1beta1": _DEVICES,
    },
    39: {
        "coordination.k8s.io/v1beta1": "LeaseCandidate",
        "resource.k8s.io/v1alpha3": "DeviceTaintRule",
        "resource.k8s.io/v1beta2": _DEVICES,
    },
    40: {
        "admissionregistration.k8s.io/v1beta1": _MUTATING,
        "certificates.k8s.io/v1beta1": "ClusterTrustBundle PodCertificateRequest",
        "storagemigration.k8s.io/v1beta1": "StorageVersionMigration",
    },
    42: {"resource.k8s.io/v1alpha3": "ResourcePoolStatusRequest", "resource.k8s.io/v1beta2": "DeviceTaintRule"},
    43: {"lifecycle.k8s.io/v1alpha1": "Eviction EvictionRequest", "scheduling.k8s.io/v1beta1": "PodGroup Workload"},
}
# Only stable ones, since a new alpha or beta API is off unless someone turns it on.
_ARRIVALS = {
    19: {
        "certificates.k8s.io/v1": "CertificateSigningRequest",
        "events.k8s.io/v1": "Event",
        "networking.k8s.io/v1": "Ingress IngressClass",
    },
    20: {"node.k8s.io/v1": "RuntimeClass"},
    21: {"batch/v1": "CronJob", "discovery.k8s.io/v1": "EndpointSlice", "policy/v1": "PodDisruptionBudget"},
    23: {"autoscaling/v2": "HorizontalPodAutoscaler"},
    24: {"storage.k8s.io/v1": "CSIStorageCapacity"},
    28: {"authentication.k8s.io/v1": "SelfSubjectReview"},
    29: {"flowcontrol.apiserver.k8s.io/v1": _FLOWS},
    30: {"admissionregistration.k8s.io/v1": _VALIDATING},
    33: {"networking.k8s.io/v1": "IPAddress ServiceCIDR"},
    34: {"resource.k8s.io/v1": _DEVICES, "storage.k8s.io/v1": "VolumeAttributesClass"},
    36: {"admissionregistration.k8s.io/v1": _MUTATING},
    37: {
        "certificates.k8s.io/v1": "ClusterTrustBundle PodCertificateRequest",
        "resource.k8s.io/v1": "DeviceTaintRule",
        "storagemigration.k8s.io/v1": "StorageVersionMigration",
    },
}
_LEFT_EXTENSIONS = {
    **dict.fromkeys(("DaemonSet", "Deployment", "ReplicaSet"), "apps"),
    **dict.fromkeys(("Ingress", "NetworkPolicy"), "networking.k8s.io"),
    "PodSecurityPolicy": "policy",
}
_VERSION = re.compile(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?")


def _by_api(table: dict[int, dict[str, str]]) -> dict[Api, int]:
    rows = ((minor, *row) for minor, apis in table.items() for row in apis.items())
    return {(api_version, kind): minor for minor, api_version, kinds in rows for kind in kinds.split()}


REMOVED_IN, ADDED_IN = _by_api(_REMOVALS), _by_api(_ARRIVALS)


@dataclass(frozen=True)
class Served:
    apis: frozenset[Api]
    unread: frozenset[str] = frozenset()  # versions whose kinds are not known, as of an aggregated API that is down

    @classmethod
    def of(cls, capabilities: Iterable[str]) -> "Served":
        """From what `.Capabilities.APIVersions` holds."""
        names = set(capabilities)
        apis = frozenset((version, kind) for version, _, kind in (n.rpartition("/") for n in names) if version in names)
        return cls(apis, frozenset(names - cls(apis).capabilities))

    @cached_property
    def capabilities(self) -> set[str]:
        return {*self.unread, *(version for version, _ in self.apis), *("/".join(api) for api in self.apis)}

    def after(self, now: int, then: int) -> "Served":
        """What the same cluster serves once it has gone from one minor version to another."""
        # Also what a vendor or a flag has kept alive so far, since nothing says that this lasts.
        gone = {api for api, minor in REMOVED_IN.items() if minor <= then and now < then}
        new = {api for api, minor in ADDED_IN.items() if now < minor <= then}
        return Served(self.apis - gone | new, self.unread)

    def lacks(self, api: Api) -> bool:
        return api not in self.apis and api[0] not in self.unread

    def successor(self, api: Api) -> str:
        """The most stable version that has the kind. Empty if none has."""
        group, kind = api[0].rpartition("/")[0], api[1]
        groups = {group, _LEFT_EXTENSIONS.get(kind)} if group == "extensions" else {group}
        versions = (version for version, other in self.apis if other == kind and version.rpartition("/")[0] in groups)
        return max(versions, key=_stability, default="")


def is_unforeseeable(api: Api) -> bool:
    """Kubernetes may drop an alpha API in any version."""
    return "alpha" in api[0] and patches.is_built_in(api[0]) and api not in REMOVED_IN


def _stability(api_version: str) -> tuple[int, int, int, str]:
    if not (found := _VERSION.fullmatch(api_version.rpartition("/")[2])):
        return -1, 0, 0, api_version
    return {"alpha": 0, "beta": 1, None: 2}[found[2]], int(found[1]), int(found[3] or 0), api_version
