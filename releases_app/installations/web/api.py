from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from project.accounts import scopes
from project.accounts.roles import Actor
from project.common.trees import Tree
from project.controls.changes import Change
from project.web.api import ApiRequest, Paging
from releases_app.installations.models import Host, Installation
from releases_app.installations.server_metrics import history
from releases_app.installations.service import changes, queries
from releases_app.installations.service.live_host import LiveHost
from releases_app.installations.web import schemas
from releases_app.installations.web.schemas import CHANGE_RESPONSES, InstallationChangeIn
from releases_app.live_objects import pods
from releases_app.live_objects.schemas import PodLogOut

router = Router(tags=["installations"])

ONE = "/installations/{namespace}/{name}"


def _answer(change: Change, body: InstallationChangeIn, dry_run: bool) -> Status[Any]:
    return (change if dry_run else change.naming(body.plan, asks_about_losses=body.ask_about_losses)).answer(dry_run)


@router.get("/installations", response=list[schemas.InstallationOut])
@paginate(Paging)
@scopes.aware
def list_installations(
    request: ApiRequest, namespace: str = "", state: str = "", q: str = ""
) -> QuerySet[Installation]:
    """Empty while the `installations` controller is off."""
    return scopes.narrow(queries.search(namespace=namespace, state=state, q=q), request.auth, cluster=None)


@router.post("/installations", response=CHANGE_RESPONSES)
def apply_installation(request: ApiRequest, body: schemas.ManifestIn, dry_run: bool = False) -> Status[Any]:
    """Creates the installation and templates in the manifest, or replaces those that exist."""
    manifest = changes.planned_manifest(request.auth, body.plan) if body.manifest is None else body.manifest
    return _answer(changes.applying(request.auth, manifest, body.namespace.strip()), body, dry_run)


@router.get("/installation-templates", response=list[dict[str, Any]])
@paginate(Paging)
@scopes.aware
def list_installation_templates(request: ApiRequest) -> list[Tree]:
    """The ClickHouseInstallationTemplates in the cluster now, with secrets masked."""
    return queries.templates()


@router.get(ONE, response=schemas.InstallationDetailOut)
@scopes.aware
def get_installation(request: ApiRequest, namespace: str, name: str) -> Installation:
    return queries.get(namespace, name)


@router.get(f"{ONE}/hosts", response=list[schemas.HostOut])
@paginate(Paging)
@scopes.aware
def list_hosts(request: ApiRequest, namespace: str, name: str) -> QuerySet[Host]:
    """In the manifest's order. Those that are to be removed come last."""
    return queries.get(namespace, name).hosts.all()


@router.get(f"{ONE}/hosts/{{stateful_set}}", response=schemas.HostDetailOut)
@scopes.aware
def get_host(request: ApiRequest, namespace: str, name: str, stateful_set: str) -> Tree:
    """With its objects and their events, as the cluster has them now."""
    host = queries.host(namespace, name, stateful_set)
    return {**schemas.HostOut.from_orm(host).model_dump(), **LiveHost(host).describe()}


@router.get(f"{ONE}/hosts/{{stateful_set}}/metrics", response=schemas.HostMetricsOut)
@scopes.aware
def get_host_metrics(
    request: ApiRequest, namespace: str, name: str, stateful_set: str, span: str = history.DEFAULT_SPAN
) -> history.History:
    """What the host's page draws. `span` is 15m, 1h or 6h. All of a server's series are at `/metrics/clickhouse`."""
    return history.of(queries.host(namespace, name, stateful_set), span)


@router.get(f"{ONE}/hosts/{{stateful_set}}/logs", response=PodLogOut)
@scopes.aware
def get_host_log(
    request: ApiRequest,
    namespace: str,
    name: str,
    stateful_set: str,
    container: str = "",
    previous: bool = False,
    tail: int = pods.DEFAULT_TAIL,
) -> Tree:
    return LiveHost(queries.host(namespace, name, stateful_set)).log(container, previous=previous, tail=tail)


def _add_change(action: str, change: Callable[[Actor, str, str], Change], description: str) -> None:
    def route(
        request: ApiRequest,
        namespace: str,
        name: str,
        body: InstallationChangeIn = InstallationChangeIn(),
        dry_run: bool = False,
    ) -> Status[Any]:
        return _answer(change(request.auth, namespace, name), body, dry_run)

    route.__name__ = f"{action.replace('-', '_')}_installation"  # its id in OpenAPI
    router.post(f"{ONE}/{action}", response=CHANGE_RESPONSES, description=description)(route)


_add_change("reconcile", changes.reconciling, "Rolls its manifest out again, with its templates as they are now.")
_add_change("restart", changes.restarting, "Restarts every host, one of a shard at a time.")
_add_change("stop", changes.stopping, "Ends its pods and keeps its volumes.")
_add_change("start", changes.starting, "Starts a stopped installation.")
_add_change("go-back", changes.going_back, "Puts the last completed spec back.")
_add_change("delete", changes.deleting, "A loss that no named plan showed waits for `approve` or `skip`.")
