"""Installs a module's CustomResourceDefinitions. None is ever deleted, since its objects would go with it."""

import time
from collections.abc import Callable, Mapping, Sequence

from modules_app.folders import crd_specs
from modules_app.folders.crds import API_VERSION
from project.common.errors import Conflict, Unavailable
from project.common.trees import Tree
from project.kube import discovery
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError

ESTABLISH_SECONDS = 30.0
ATTEMPTS = 5  # of a write that meets a conflict

_POLL_SECONDS = 0.1


def pending(client: KubeClient, definitions: Sequence[Tree], labels: Mapping[str, str]) -> list[str]:
    """The names that `install` would change."""
    return [
        _name(definition)
        for definition in definitions
        if not (live := client.find(_path(_name(definition))))
        or not crd_specs.matches(crd_specs.wanted(definition, labels, live), live)
    ]


def install(
    client: KubeClient,
    definitions: Sequence[Tree],
    labels: Mapping[str, str],
    *,
    check: Callable[[], None],
    log: Callable[[str], None],
) -> list[str]:
    """The names that changed. On return every kind can be used."""
    changed, awaited = [], []
    for definition in definitions:
        before, after = _write(client, definition, labels, check)
        is_changed = not before or before["metadata"]["resourceVersion"] != after["metadata"]["resourceVersion"]
        if is_changed:
            changed.append(_name(definition))
            log(f"{'Updated' if before else 'Created'} the CRD {_name(definition)}.")
            for version in crd_specs.dropped(definition, after):
                log(f"Its version {version['name']} is kept, unserved, because `status.storedVersions` lists it.")
        if is_changed or _obstacle(after):
            awaited.append((_name(definition), bool(before) and is_changed))
    deadline = time.monotonic() + ESTABLISH_SECONDS
    for name, was_updated in awaited:
        _wait(client, name, deadline, check, was_updated=was_updated)
    return changed


def _write(
    client: KubeClient, definition: Tree, labels: Mapping[str, str], check: Callable[[], None], attempt: int = 1
) -> tuple[Tree | None, Tree]:
    """The live one before and after."""
    name = _name(definition)
    live = client.find(_path(name))
    if live and live["metadata"].get("deletionTimestamp"):
        raise Unavailable(f"The CRD {name} is being deleted. It can be installed again once it is gone.")
    body = crd_specs.wanted(definition, labels, live)
    if live and crd_specs.matches(body, live):
        return live, live
    check()
    try:
        return live, client.replace(_path(name), body) if live else client.create(_path(), body)
    except ApiError as error:
        if error.http_status == 409 and attempt < ATTEMPTS:
            return _write(client, definition, labels, check, attempt + 1)
        raise ApiError(error.http_status, f"The CRD {name} was not installed. {str(error)[:2000]}") from error


def _wait(client: KubeClient, name: str, deadline: float, check: Callable[[], None], *, was_updated: bool) -> None:
    while True:
        check()
        live = client.get(_path(name))
        if not (obstacle := _obstacle(live) or _undiscovered(client, live)):
            return
        # Just after an update, the condition may still be about the names that it had before.
        if not was_updated and _condition(live, "NamesAccepted").get("status") == "False":
            raise Conflict(f"The CRD {name} cannot be served: {obstacle}.")
        if time.monotonic() > deadline:
            raise Unavailable(f"The CRD {name} was not ready within {ESTABLISH_SECONDS:g} s: {obstacle}.")
        time.sleep(_POLL_SECONDS)


def _obstacle(live: Tree) -> str:
    if (names := _condition(live, "NamesAccepted")).get("status") == "False":
        return str(names.get("message") or "its names are not accepted")
    return "" if _condition(live, "Established").get("status") == "True" else "it is not established"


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


def _condition(live: Tree, name: str) -> Tree:
    return next((item for item in live.get("status", {}).get("conditions") or () if item["type"] == name), {})


def _name(definition: Tree) -> str:
    return str(definition["metadata"]["name"])


def _path(name: str = "") -> str:
    return resource_path(API_VERSION, "customresourcedefinitions", name=name)
