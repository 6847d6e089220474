"""The annotations of a dogu's Service, from which Cloudogu's service discovery makes routes and opens ports."""

import json
from collections.abc import Iterable, Iterator

from project.common.errors import Invalid
from project.common.trees import Tree, at, mapping_at
from releases_app.dogus.desired.descriptor import Descriptor

WEB, PORTS = (f"k8s-dogu-operator.cloudogu.com/{name}" for name in ("ces-services", "ces-exposed-ports"))

_PREFIX = "SERVICE_"


def web(name: str, ports: Iterable[tuple[int, str]], config: Tree) -> str:
    """Empty if it serves no pages. `config` is the image's, whose labels win over its variables."""
    variables = dict(str(each).partition("=")[::2] for each in config.get("Env") or ()) | mapping_at(config, "Labels")
    settings = {key.removeprefix(_PREFIX): str(text) for key, text in variables.items() if key.startswith(_PREFIX)}
    numbers = sorted(port for port, protocol in ports if protocol == "TCP")
    tagged = [port for port in numbers if _is_web(settings.get(f"{port}_TAGS", ""))]
    by_name: dict[str, Tree] = {}
    # A name makes one route. Jenkins tags all its ports, and then once more the one that has its pages.
    for port in (*tagged, *(numbers if _is_web(settings.get("TAGS", "")) else ())):
        route = _route(name, port, settings)
        by_name.setdefault(route["name"], route)
    found = [*by_name.values(), *_additional(settings.get("ADDITIONAL_SERVICES", "[]"), next(iter(numbers), 0))]
    return _text(found)


def exposed_ports(descriptor: Descriptor) -> str:
    ports = ((each.type, each.container, each.host or each.container) for each in descriptor.exposed_ports)
    return _text([{"protocol": protocol, "port": port, "targetPort": outside} for protocol, port, outside in ports])


def of(service: Tree | None) -> dict[str, str | None]:
    return {key: at(service, "metadata", "annotations", key) for key in (WEB, PORTS)}


def _is_web(tags: str) -> bool:
    return "webapp" in tags.lower().split(",")


def _route(dogu: str, port: int, settings: dict[str, str]) -> Tree:
    name, location, target, rewrite = (
        settings.get(f"{port}_{key}", settings.get(key)) for key in ("NAME", "LOCATION", "PASS", "REWRITE")
    )
    name = name or dogu
    return _entry(name, port, location or name, target or name, rewrite)


def _additional(text: str, default_port: int) -> Iterator[Tree]:
    try:
        listed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{_PREFIX}ADDITIONAL_SERVICES in the image is not JSON: {error}") from None
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise Invalid(f"{_PREFIX}ADDITIONAL_SERVICES in the image must be a list of objects.")
    for each in listed:
        given = {key.lower(): value for key, value in each.items()}
        name, location, target, rewrite = (str(given.get(key) or "") for key in ("name", "location", "pass", "rewrite"))
        yield _entry(name, given.get("port") or default_port, location, target, rewrite)


def _entry(name: str, port: int, location: str, target: str, rewrite: str | None) -> Tree:
    paths = {"location": f"/{location.removeprefix('/')}", "pass": f"/{target.removeprefix('/')}"}
    return {"name": name, "port": port, **paths, **({"rewrite": rewrite} if rewrite else {})}


def _text(entries: list[Tree]) -> str:
    return json.dumps(entries, separators=(",", ":")) if entries else ""
