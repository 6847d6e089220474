"""The service account that stands in for limited people in one namespace."""

import time

from project.accounts import audit
from project.accounts.roles import Actor
from project.common.errors import Forbidden, OnlyObserving
from project.common.trees import at
from project.kube import writes
from project.kube.client import JSON, METADATA_LIST, KubeClient, resource_path
from project.kube.errors import ApiError

NAME = "quarterdeck-deployer"
CLUSTER_ROLE = "admin"
# The API server takes a moment to honour a new binding.
PATIENCE_SECONDS = 5.0

_RBAC = "rbac.authorization.k8s.io"


class NoDeployer(Forbidden):
    code = "no-deployer"
    title = "The namespace has no account for limited people"

    def __init__(self, namespace: str, why: str) -> None:
        super().__init__(
            f"Changes by limited people run as the service account {NAME} in {namespace}, which cannot be used. {why} "
            f"An admin can provide it: `kubectl -n {namespace} create serviceaccount {NAME}`, then `kubectl -n "
            f"{namespace} create rolebinding {NAME} --clusterrole={CLUSTER_ROLE} --serviceaccount={namespace}:{NAME}`. "
            "Quarterdeck's own credentials must be allowed to impersonate it."
        )


def user(namespace: str) -> str:
    return f"system:serviceaccount:{namespace}:{NAME}"


def provide(client: KubeClient, actor: Actor, cluster: str, namespace: str) -> None:
    """Makes the account and its binding unless it works already. What exists is never changed."""
    if client.impersonates and not _may_impersonate(client, namespace):
        raise NoDeployer(namespace, "The user that the kubeconfig names in `as` may not impersonate it.")
    if not (refusal := _refusal(client, namespace)):
        return
    if not actor.is_operator:
        raise NoDeployer(namespace, "A planner's preview does not make it; a limited operator's first preview does.")
    try:
        is_new = _make(client, namespace)
    except OnlyObserving:
        raise NoDeployer(namespace, "Under --observe, Quarterdeck does not make it.") from None
    except ApiError as error:
        if error.transient:
            raise
        if error.http_status == 404 and "namespaces" in str(error):
            raise Forbidden(
                f"There is no namespace {namespace}, and limited people cannot create one. Ask an admin for it."
            ) from None
        raise NoDeployer(namespace, str(error)) from None
    if is_new:
        audit.record(actor, "namespace.deployer", f"{cluster}/{namespace}", f"{NAME} is bound to {CLUSTER_ROLE}")
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while refusal := _refusal(client, namespace):
        if time.monotonic() > give_up_at:
            raise NoDeployer(namespace, refusal)
        time.sleep(0.1)


def _may_impersonate(client: KubeClient, namespace: str) -> bool:
    """Impersonation does not nest, so the server would only ask this of the credentials behind `as`."""
    wish = {"verb": "impersonate", "resource": "serviceaccounts", "namespace": namespace, "name": NAME}
    path = resource_path("authorization.k8s.io/v1", "selfsubjectaccessreviews")
    review = client.send("POST", path, {"spec": {"resourceAttributes": wish}}, JSON, {"dryRun": "All"})
    return bool(at(review, "status", "allowed"))


def _refusal(client: KubeClient, namespace: str) -> str:
    """Helm can do nothing without its records."""
    try:
        client.restricted(as_user=user(namespace)).get(
            resource_path("v1", "secrets", namespace), {"limit": 1}, METADATA_LIST
        )
    except ApiError as error:
        if error.http_status != 403:
            raise
        return str(error)
    return ""


def _make(client: KubeClient, namespace: str) -> bool:
    """Whether the binding is new."""
    metadata = {"name": NAME, "labels": {"app.kubernetes.io/managed-by": "quarterdeck"}}
    account = {"metadata": metadata, "automountServiceAccountToken": False}
    binding = {
        "metadata": metadata,
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": CLUSTER_ROLE},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    }
    writes.create_if_absent(client, resource_path("v1", "serviceaccounts", namespace), account)
    return writes.create_if_absent(client, resource_path(f"{_RBAC}/v1", "rolebindings", namespace), binding)
