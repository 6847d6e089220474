"""What the Cloudogu platform sets for all dogus of a namespace: host aliases, the time zone and network policies."""

import ipaddress
import re
import zoneinfo
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from project.common.errors import Invalid
from project.common.trees import Tree, at
from releases_app.dogus.desired.descriptor_fields import OPERATOR

GLOBAL_CONFIG, MANAGER_CONFIG, HEALTH_MAP = "global-config", f"{OPERATOR}-manager-config", f"{OPERATOR}-dogu-health"
RECORD_PREFIX = "dogu-spec-"  # of the ConfigMap that holds a dogu's descriptors

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_HOST = re.compile(rf"(?=.{{1,253}}$){_LABEL}(?:\.{_LABEL})*")  # as Kubernetes checks a host alias
_HOSTS = "containers/additional_hosts"
_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}  # as Go reads them


@dataclass(frozen=True)
class Ecosystem:
    host_aliases: tuple[tuple[str, str], ...] = ()  # each a name and its address
    time_zone: str = ""
    closes_dogus: bool | None = None  # whether a new dogu gets a policy that denies all. None if nothing says
    has_global_config: bool = True


def of(global_config: Tree | None, manager_config: Tree) -> Ecosystem:
    """The entries of `config.yaml` in the one ConfigMap, and the data of the other."""
    key = "network_policies_enabled"
    return Ecosystem(
        tuple(_host_aliases(global_config or {})),
        str(manager_config.get("timezone") or "").strip(),
        _flag(manager_config.get(key), f"{key} in the ConfigMap {MANAGER_CONFIG}"),
        global_config is not None,
    )


def notes(platform: Ecosystem) -> Iterator[str]:
    if not platform.has_global_config:
        yield f"There is no ConfigMap {GLOBAL_CONFIG} with a config.yaml, from which dogus read settings such as fqdn."
    if platform.time_zone and not _is_zone(platform.time_zone):
        yield (
            f"The time zone {platform.time_zone[:80]!r} is not in Quarterdeck's list of zones. Check its spelling: "
            "a program that does not know it uses UTC."
        )


def _is_zone(name: str) -> bool:
    with suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return bool(zoneinfo.ZoneInfo(name))
    return False


def _host_aliases(config: Tree) -> Iterator[tuple[str, str]]:
    if _flag(at(config, "k8s", "use_internal_ip"), _setting("k8s/use_internal_ip")):
        yield _host(config.get("fqdn"), "fqdn"), _address(at(config, "k8s", "internal_ip"), "k8s/internal_ip")
    hosts = at(config, *_HOSTS.split("/"))
    if isinstance(hosts, dict):
        for name, address in sorted(hosts.items()):
            yield _host(name, _HOSTS), _address(address, f"{_HOSTS}/{name}")
    elif hosts and hosts not in ("null", "~"):  # every value is read as text
        raise Invalid(f"{_setting(_HOSTS)} must map names to addresses, such as {{mail.example: 192.0.2.25}}.")


def _setting(key: str) -> str:
    return f"{key} in the ConfigMap {GLOBAL_CONFIG}"


def _flag(value: object, source: str) -> bool | None:
    if (text := str(value or "").strip()) and text.lower() not in _FLAGS:
        raise Invalid(f"{source} must be true or false, not {text[:80]!r}.")
    return _FLAGS.get(text.lower())


def _host(value: object, key: str) -> str:
    if not _HOST.fullmatch(text := str(value or "").strip().lower()):
        raise Invalid(f"{_setting(key)} must name a host, such as ces.example, not {text[:80]!r}.")
    return text


def _address(value: object, key: str) -> str:
    text = str(value or "").strip()
    with suppress(ValueError):
        if "%" not in text:  # Kubernetes refuses the name of an interface after an address
            return str(ipaddress.ip_address(text))
    raise Invalid(f"{_setting(key)} must be an IP address, not {text[:80]!r}.")
