"""The kubelet, kube-proxy and CoreDNS. They run only inside `isolation.private_machine`."""

import http.client
from contextlib import closing
from pathlib import Path

import yaml

from project.sandbox import credentials, layout
from project.sandbox.control_plane import ControlPlane
from project.sandbox.directory import write_private
from project.sandbox.isolation import HOME
from project.sandbox.supervisor import Supervisor

PROXY_HEALTH_PORT = 10256
DNS_HEALTH_PORT = 8181
NODE_FLAGS = (f"--kubeconfig={HOME / layout.COMPONENT_KUBECONFIG}", f"--hostname-override={layout.NODE_NAME}")


def start(supervisor: Supervisor, tools: Path, control_plane: ControlPlane) -> None:
    supervisor.start("kubelet", [tools / "kubelet", *_kubelet_flags()])
    supervisor.start("coredns", [tools / "coredns", "-conf", _write_corefile()])
    supervisor.wait_until("kubelet", control_plane.node)  # kube-proxy would back off for seconds without it
    supervisor.start("kube-proxy", [tools / "kube-proxy", *_proxy_flags()])
    supervisor.wait_until("kube-proxy", lambda: _answers(PROXY_HEALTH_PORT, "/livez"))
    supervisor.wait_until("coredns", lambda: _answers(DNS_HEALTH_PORT, "/ready"))


def _kubelet_flags() -> list[str]:
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": False},
            "x509": {"clientCAFile": str(HOME / credentials.AUTHORITY)},
        },
        "authorization": {"mode": "AlwaysAllow"},  # only the API server holds a certificate
        "tlsCertFile": str(HOME / credentials.SERVER_CERTIFICATE),
        "tlsPrivateKeyFile": str(HOME / credentials.SERVER_KEY),
        "clusterDNS": [layout.NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "podLogsDir": str(HOME / layout.LOGS / "pods"),
        "volumePluginDir": str(HOME / layout.SCRATCH / "volume-plugins"),
        "maxPods": 250,
        "syncFrequency": "10s",
        # The node is a guest on this machine, and does not manage its resources.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": _own_oom_score(),
        # A full disk must not cost images, since none can be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "50Mi"},
        "featureGates": {"KubeletInUserNamespace": True},  # tolerates a missing /dev/kmsg and fixed resource limits
    }
    return [
        *NODE_FLAGS,
        f"--config={write_private(layout.CONFIG / 'kubelet.yaml', yaml.safe_dump(configuration))}",
        f"--root-dir={HOME / 'kubelet'}",
        f"--node-ip={layout.NODE_ADDRESS}",
    ]


def _proxy_flags() -> list[str]:
    return [
        *NODE_FLAGS,
        f"--cluster-cidr={layout.POD_NETWORK}",
        f"--oom-score-adj={_own_oom_score()}",
        # Zero leaves connection tracking as it is; the table's size belongs to the whole machine.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    ]


def _write_corefile() -> Path:
    corefile = f"""\
cluster.local in-addr.arpa {{
    bind {layout.NODE_ADDRESS}
    ready 127.0.0.1:{DNS_HEALTH_PORT}
    errors
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {layout.COMPONENT_KUBECONFIG} {credentials.CONTEXT}
        pods insecure
        ttl 1
    }}
}}
"""
    return write_private(layout.CONFIG / "Corefile", corefile)


def _own_oom_score() -> int:
    return int(Path("/proc/self/oom_score_adj").read_text())


def _answers(port: int, path: str) -> bool:
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
