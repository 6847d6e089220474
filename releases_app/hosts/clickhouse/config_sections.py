"""A manifest's users, profiles, quotas, settings and files, with macros expanded where it asks for that."""

from collections.abc import Mapping

from releases_app.hosts.manifest.macros import expand
from releases_app.hosts.manifest.model import Host, Installation, Settings


def shared(installation: Installation, name: str, macros: Mapping[str, str] | None = None) -> Settings:
    return _expanded(installation, name, getattr(installation, name), macros or installation.macros)


def of_host(installation: Installation, host: Host, name: str) -> Settings:
    return _expanded(installation, name, getattr(host, name), host.macros)


def _expanded(installation: Installation, name: str, settings: Settings, macros: Mapping[str, str]) -> Settings:
    return expand(settings, macros) if name in installation.policy.macro_sections else settings
