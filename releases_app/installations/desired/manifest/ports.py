"""Which ports a host listens on."""

from collections.abc import Sequence
from typing import NamedTuple

from releases_app.installations.desired.manifest.checking import Node, Place, whole


class _Port(NamedTuple):
    name: str
    field: str
    setting: str
    default: int
    flag: str  # which opens it; empty if it is always open


_PORTS = (
    _Port("tcp", "tcpPort", "tcp_port", 9000, "insecure"),
    _Port("secureclient", "tlsPort", "tcp_port_secure", 9440, "secure"),
    _Port("http", "httpPort", "http_port", 8123, "insecure"),
    _Port("https", "httpsPort", "https_port", 8443, "secure"),
    _Port("interserver", "interserverHTTPPort", "interserver_http_port", 9009, ""),
)


def of_host(
    host: Node, template: Node, settings: Sequence[Node], *, secure: bool, insecure: bool, offset: int | None
) -> dict[str, int]:
    """`template` is the host template's spec, and `settings` come nearest first. A port that is named is open."""
    is_open = {"secure": secure, "insecure": insecure, "": True}
    ports: dict[str, int] = {}
    for port in _PORTS:
        own, shared = _field(host, port), _field(template, port)
        configured = _setting(settings, port)
        named = own or shared or configured
        if named is None and not is_open[port.flag]:
            continue
        number, place = named or (port.default, host.place)
        if not number:
            continue
        if offset is not None and not own:
            number = (shared[0] if shared else port.default) + offset
            if configured and configured[0] != number:
                configured[1].warn("this has no effect: ports are numbered by host here, from the host template's")
        if port.flag == "insecure" and not insecure:
            place.warn("this opens a port without TLS although insecure is off")
        _require_free(number, port, ports, place)
        ports[port.name] = number
    if "http" not in ports and "https" not in ports:
        raise host.place.refusal("a host needs an HTTP or HTTPS port; turn on secure or insecure")
    return ports


def _field(host: Node, port: _Port) -> tuple[int, Place] | None:
    fields = (port.field, "port") if port.name == "tcp" else (port.field,)
    return next(((host[field], host.place_of(field)) for field in fields if field in host), None)


def _setting(sections: Sequence[Node], port: _Port) -> tuple[int, Place] | None:
    for section in sections:
        if port.setting in section:
            value, place = section[port.setting], section.place_of(port.setting)
            return 0 if value in ("", "_remove_", "_removed_") else whole(0, 65535)(value, place), place
    return None


def _require_free(number: int, port: _Port, taken: dict[str, int], place: Place) -> None:
    if number > 65535:
        raise place.refusal(f"with the host's index added, the {port.name} port would be {number}")
    for name, other in taken.items():
        if other == number:
            raise place.refusal(f"the {name} and {port.name} ports of a host would both be {number}")
