"""etcd, the API server, the controller manager and the scheduler."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from project.common.errors import Problem
from project.kube.status_fields import condition
from project.sandbox import credentials, layout
from project.sandbox.directory import write_private
from project.sandbox.supervisor import Supervisor

if TYPE_CHECKING:
    from project.kube.client import KubeClient

# Sockets in the private directory, out of other users' reach. etcd insists that their names look like host:port.
ETCD_SOCKET = Path("etcd:2379")
ETCD_PEER_SOCKET = Path("etcd:2380")
PROBE_TIMEOUT_SECONDS = 2


class ControlPlane:
    def __init__(self, supervisor: Supervisor, tools: Path, port: int, real_pods: bool) -> None:
        self._supervisor = supervisor
        self._tools = tools
        self._port = port
        self._real_pods = real_pods
        self._earlier_heartbeat: str | None = None

    def start(self) -> None:
        write_private(layout.COMPONENT_KUBECONFIG, credentials.kubeconfig(self._port))
        self._supervisor.start("etcd", [self._tools / "etcd", *_etcd_flags()], socket=ETCD_SOCKET)
        self._supervisor.wait_until("etcd", ETCD_SOCKET.exists)
        self._supervisor.start("kube-apiserver", [self._tools / "kube-apiserver", *self._api_server_flags()])
        self._wait_for_api_server()
        self._earlier_heartbeat = condition(self.node(), "Ready").get("lastHeartbeatTime")
        self._start_controller("kube-controller-manager", self._controller_manager_flags())
        self._start_controller("kube-scheduler", [])
        self._add_storage_class("sandbox", is_default=True, can_grow=True)
        self._add_storage_class("sandbox-fixed", is_default=False, can_grow=False)

    def restart_api_server(self) -> None:
        self._supervisor.restart("kube-apiserver")
        self._wait_for_api_server()

    def wait_until_usable(self, node_agent: str) -> None:
        self._supervisor.wait_until(node_agent, self._node_is_ready)
        self._supervisor.wait_until("kube-controller-manager", self._controllers_have_run)

    def node(self) -> dict[str, Any]:
        """Empty until the node has registered."""
        node: dict[str, Any] = json.loads(self._read(f"/api/v1/nodes/{layout.NODE_NAME}") or "{}")
        return node

    def _add_storage_class(self, name: str, *, is_default: bool, can_grow: bool) -> None:
        if not self._client.find(f"{layout.STORAGE_CLASSES}/{name}"):
            annotations = {"storageclass.kubernetes.io/is-default-class": str(is_default).lower()}
            behaviour = {"provisioner": layout.PROVISIONER, "allowVolumeExpansion": can_grow}
            self._client.create(
                layout.STORAGE_CLASSES, {"metadata": {"name": name, "annotations": annotations}, **behaviour}
            )

    def _node_is_ready(self) -> bool:
        # etcd still says Ready from the last run, so only a new report counts.
        ready = condition(self.node(), "Ready", "True")
        return bool(ready) and ready.get("lastHeartbeatTime") != self._earlier_heartbeat

    def _controllers_have_run(self) -> bool:
        taints = {taint["key"] for taint in self.node().get("spec", {}).get("taints", [])}
        account = self._read("/api/v1/namespaces/default/serviceaccounts/default")
        return bool(account) and "node.kubernetes.io/not-ready" not in taints

    def _wait_for_api_server(self) -> None:
        self._supervisor.wait_until("kube-apiserver", lambda: self._read("/readyz"))

    def _read(self, path: str) -> bytes:
        try:
            with self._client.translating_errors():
                return self._client.open("GET", path, read_timeout=PROBE_TIMEOUT_SECONDS).data
        except Problem:
            return b""

    @cached_property
    def _client(self) -> "KubeClient":
        # Imported late, so that the slow import overlaps with the API server's start.
        from project.kube.client import KubeClient

        return KubeClient(str(layout.COMPONENT_KUBECONFIG))

    def _start_controller(self, name: str, flags: list[str]) -> None:
        shared = [
            f"--kubeconfig={layout.COMPONENT_KUBECONFIG}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]
        self._supervisor.start(name, [self._tools / name, *shared, *flags])

    def _api_server_flags(self) -> list[str]:
        flags = [
            f"--etcd-servers=unix://{ETCD_SOCKET}",
            f"--secure-port={self._port}",
            "--permit-address-sharing",
            # Without this the server looks for the host's default route.
            f"--advertise-address={layout.NODE_ADDRESS}",
            f"--service-cluster-ip-range={layout.SERVICE_NETWORK}",
            f"--tls-cert-file={credentials.SERVER_CERTIFICATE}",
            f"--tls-private-key-file={credentials.SERVER_KEY}",
            f"--token-auth-file={credentials.TOKENS}",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={credentials.SERVICE_ACCOUNT_KEY}",
            f"--service-account-signing-key-file={credentials.SERVICE_ACCOUNT_KEY}",
            "--allow-privileged",
            "--profiling=false",
        ]
        if self._real_pods:
            return [
                *flags,
                "--bind-address=0.0.0.0",  # of the node's own network namespace
                "--kubelet-preferred-address-types=InternalIP",
                f"--kubelet-client-certificate={credentials.SERVER_CERTIFICATE}",
                f"--kubelet-client-key={credentials.SERVER_KEY}",
            ]
        return [
            *flags,
            "--bind-address=127.0.0.1",
            "--disable-admission-plugins=TaintNodesByCondition",
            f"--egress-selector-config-file={_dead_end_egress()}",
        ]

    def _controller_manager_flags(self) -> list[str]:
        # A simulated node cannot fail, so nothing should judge it by its heartbeat, not even after a laptop's sleep.
        controllers = "*" if self._real_pods else "*,-node-lifecycle-controller"
        return [
            f"--controllers={controllers}",
            f"--service-account-private-key-file={credentials.SERVICE_ACCOUNT_KEY}",
            f"--root-ca-file={credentials.AUTHORITY}",
            # The default is under /usr, and is created if it is missing.
            f"--flex-volume-plugin-dir={layout.SCRATCH / 'volume-plugins'}",
        ]


def _etcd_flags() -> list[str]:
    return [
        "--data-dir=etcd",
        "--logger=zap",
        f"--listen-client-urls=unix://{ETCD_SOCKET}",
        f"--advertise-client-urls=unix://{ETCD_SOCKET}",
        f"--listen-peer-urls=unix://{ETCD_PEER_SOCKET}",
        f"--initial-advertise-peer-urls=unix://{ETCD_PEER_SOCKET}",
        f"--initial-cluster=default=unix://{ETCD_PEER_SOCKET}",
        "--enable-grpc-gateway=false",  # it would take the socket's name for a host and dial it
        # A lone member waits out one election before it serves.
        "--heartbeat-interval=50",
        "--election-timeout=250",
    ]


def _dead_end_egress() -> Path:
    """Simulated pods have made-up addresses. This keeps proxy and webhook calls to them off the host's network."""
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "simulated-pods-have-no-network"}}}
    configuration = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }
    return write_private(layout.CONFIG / "egress.yaml", yaml.safe_dump(configuration))
