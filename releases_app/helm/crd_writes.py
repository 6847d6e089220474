"""Writes CustomResourceDefinitions. None is ever deleted, since its objects would go with it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from project.common.errors import Conflict, Unavailable
from project.common.trees import Tree
from project.kube import discovery, writes
from project.kube.client import JSON, KubeClient, resource_path
from project.kube.errors import ApiError
from project.kube.status_fields import condition
from releases_app.helm import crd_specs
from releases_app.helm.crd_specs import API_VERSION

MANAGER = "quarterdeck"
ESTABLISH_SECONDS = 30.0

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Marks:
    labels: Mapping[str, str] = field(default_factory=dict)  # that every definition must have
    annotations: Mapping[str, str] = field(default_factory=dict)  # added only where one is written anyway


def read(client: KubeClient, definition: Tree) -> Tree | None:
    return client.find(_path(_name(definition)))


def due(definition: Tree, marks: Marks, live: Tree | None) -> Tree | None:
    """What has to be written, if anything."""
    body = crd_specs.wanted(definition, marks.labels, live)
    if live and crd_specs.matches(body, live):
        return None
    body["metadata"]["annotations"] |= marks.annotations
    return body


def rehearse(client: KubeClient, body: Tree, live: Tree | None) -> Tree:
    def reread() -> None:  # the server writes its status, and so changes its version
        nonlocal body, live
        if not (live := read(client, body)):
            raise ApiError(409, f"The CRD {_name(body)} was deleted meanwhile.")
        body = {**body, "metadata": {**body["metadata"], "resourceVersion": live["metadata"]["resourceVersion"]}}

    return writes.despite_conflicts(lambda: _send(client, body, live, dryRun="All"), reread)()


def install(
    client: KubeClient,
    definitions: Sequence[Tree],
    marks: Marks,
    *,
    check: Callable[[], None],
    log: Callable[[str], None],
) -> list[str]:
    """The names that changed. On return every kind can be used."""
    changed, awaited = [], []
    for definition in definitions:
        before, after = _write(client, definition, marks, check)
        is_changed = not before or before["metadata"]["resourceVersion"] != after["metadata"]["resourceVersion"]
        if is_changed:
            changed.append(_name(definition))
            log(f"{'Updated' if before else 'Created'} the CRD {_name(definition)}.")
            for version in crd_specs.dropped(definition, after):
                log(f"Its version {version['name']} is kept, unserved, because `status.storedVersions` lists it.")
        if is_changed or not is_served(after):
            awaited.append((_name(definition), bool(before) and is_changed))
    deadline = time.monotonic() + ESTABLISH_SECONDS
    for name, was_updated in awaited:
        _wait(client, name, deadline, check, was_updated=was_updated)
    return changed


def is_served(live: Tree) -> bool:
    return not _obstacle(live)


@writes.despite_conflicts
def _write(client: KubeClient, definition: Tree, marks: Marks, check: Callable[[], None]) -> tuple[Tree | None, Tree]:
    """The live one before and after."""
    name, live = _name(definition), read(client, definition)
    if live and live["metadata"].get("deletionTimestamp"):
        raise Unavailable(f"The CRD {name} is being deleted. It can be installed again once it is gone.")
    if not (body := due(definition, marks, live)):
        return live, live or {}
    check()
    try:
        return live, _send(client, body, live)
    except ApiError as error:
        raise ApiError(error.http_status, f"The CRD {name} was not installed. {str(error)[:2000]}") from error


def _send(client: KubeClient, body: Tree, live: Tree | None, **query: str) -> Tree:
    method, path = ("PUT", _path(_name(body))) if live else ("POST", _path())
    # Charts ship keywords that the server drops, and each would be a warning in a header.
    return client.send(method, path, body, JSON, {"fieldManager": MANAGER, "fieldValidation": "Ignore", **query})


def _wait(client: KubeClient, name: str, deadline: float, check: Callable[[], None], *, was_updated: bool) -> None:
    while True:
        check()
        live = client.get(_path(name))
        if not (obstacle := _obstacle(live) or _undiscovered(client, live)):
            return
        # Just after an update, the condition may still be about the names that it had before.
        if not was_updated and condition(live, "NamesAccepted").get("status") == "False":
            raise Conflict(f"The CRD {name} cannot be served: {obstacle}.")
        if time.monotonic() > deadline:
            raise Unavailable(f"The CRD {name} was not ready within {ESTABLISH_SECONDS:g} s: {obstacle}.")
        time.sleep(_POLL_SECONDS)


def _obstacle(live: Tree) -> str:
    if (names := condition(live, "NamesAccepted")).get("status") == "False":
        return str(names.get("message") or "its names are not accepted")
    return "" if condition(live, "Established").get("status") == "True" else "it is not established"


def _undiscovered(client: KubeClient, live: Tree) -> str:
    """Discovery follows a moment later, and the module's first hook may need it."""
    discovery.forget(client)
    spec = live["spec"]
    try:
        for version in spec["versions"]:
            if version.get("served"):
                discovery.resolve(client, spec["names"]["kind"], f"{spec['group']}/{version['name']}")
    except discovery.UnknownKind:
        return "the server does not list it yet"
    return ""


def _name(definition: Tree) -> str:
    return str(definition["metadata"]["name"])


def _path(name: str = "") -> str:
    return resource_path(API_VERSION, "customresourcedefinitions", name=name)
