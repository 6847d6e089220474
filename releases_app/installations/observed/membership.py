"""Whether a host holds its shard's data, and so may serve."""

from project.common.trees import Tree, at, mappings_at
from releases_app.installations.desired.manifest.model import Host, Installation
from releases_app.installations.desired.objects import storage, volume_check
from releases_app.installations.observed.ledger import HostRecord
from releases_app.installations.observed.objects import CLAIM, STATEFUL_SET, Observed

# A volume is `NAME/UID` for a claim, `/UID` for a pod's own disk, and empty for one that cannot be told apart.
_POD_DISK = "/"


def record_of(seen: Observed, stateful_set: str) -> HostRecord:
    """A host that runs without a record is another operator's work, and has joined."""
    return seen.ledger.host(stateful_set) or HostRecord(has_joined=bool(seen.get(STATEFUL_SET, stateful_set)))


def volume_of(installation: Installation, host: Host, seen: Observed) -> str:
    """Where its data is now."""
    pod, claim = seen.pod(host.stateful_set), storage.data_claim(installation, host)
    if pod and claim and claim not in (mounted := claims_in(pod)):
        claim = next(iter(mounted), "")
    elif not claim and storage.is_durable(installation, host):
        return ""
    if claim:
        found = seen.get(CLAIM, claim)  # one that the pod template mounts by itself is not listed
        return f"{claim}/{found['metadata']['uid']}" if found else ""
    return f"{_POD_DISK}{at(pod, 'metadata', 'uid') or ''}"


def claims_in(pod: Tree | None) -> list[str]:
    volumes = mappings_at(pod, "spec", "volumes")
    return [name for each in volumes if (name := at(each, "persistentVolumeClaim", "claimName"))]


def is_on_pod_disk(volume: str) -> bool:
    return volume.startswith(_POD_DISK)


def claim_of(volume: str) -> str:
    return volume.partition("/")[0]


def loss(seen: Observed, stateful_set: str) -> str:
    """How a host that had joined came to lose its data, if it did."""
    record = record_of(seen, stateful_set)
    if not record.has_joined:
        return ""
    pod = seen.pod(stateful_set)
    return _replacement(seen, record.volume, pod) or ("Its volume is empty." if volume_check.is_holding(pod) else "")


def _replacement(seen: Observed, volume: str, pod: Tree | None) -> str:
    if not volume:
        return ""
    name, _, uid = volume.partition("/")
    if not name:
        return "" if at(pod, "metadata", "uid") == uid else "Its data went with its pod."
    if not (claim := seen.get(CLAIM, name)):
        return f"Its claim {name} is gone."
    if claim["metadata"]["uid"] != uid:
        return f"Its claim {name} was replaced by another."
    return f"The volume of its claim {name} is lost." if at(claim, "status", "phase") == "Lost" else ""


def has_data(seen: Observed, stateful_set: str) -> bool:
    return record_of(seen, stateful_set).has_joined and not loss(seen, stateful_set)


def is_member(seen: Observed, stateful_set: str) -> bool:
    """Whether other servers should know of it."""
    return has_data(seen, stateful_set) or record_of(seen, stateful_set).is_founder


def may_serve(seen: Observed, stateful_set: str) -> bool:
    return is_member(seen, stateful_set) and not record_of(seen, stateful_set).is_out


def config_owner(installation: Installation, host: Host, seen: Observed) -> Tree | None:
    """What the host's ConfigMap is to go with, if not with the installation.

    A pod is born in traffic, but cannot start without that ConfigMap, and Kubernetes deletes it with its owner. So a
    pod that lacks the data waits for Quarterdeck, and one that has it does not.
    """
    name, pod = host.stateful_set, None if installation.is_stopped else seen.pod(host.stateful_set)
    if not is_member(seen, name):
        return pod
    if not has_data(seen, name):
        return None
    volume = record_of(seen, name).volume or volume_of(installation, host, seen)
    return pod if is_on_pod_disk(volume) else seen.get(CLAIM, claim_of(volume))
