"""Names and addresses that the sandbox's parts agree on.

Paths are relative: every process runs in the sandbox's directory, which keeps socket paths short however deep it is.
"""

from ipaddress import IPv4Network
from pathlib import Path

KUBECONFIG = Path("kubeconfig")
CONFIG = Path("config")
COMPONENT_KUBECONFIG = CONFIG / "kubeconfig"
CREDENTIALS = Path("credentials")
LOGS = Path("logs")
SCRATCH = Path("tmp")
VOLUMES = Path("volumes")

PROVISIONER = "sandbox.quarterdeck.io/folders"
STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"

NODE_NAME = "sandbox"
# These exist only in the node's own network namespace, so they cannot clash with the host's or another sandbox's.
NODE_ADDRESS = "10.243.0.1"
POD_NETWORK = IPv4Network("10.244.0.0/16")
POD_GATEWAY = str(POD_NETWORK[1])
SERVICE_NETWORK = IPv4Network("10.96.0.0/16")
ISOLATED_API_PORT = 6443
